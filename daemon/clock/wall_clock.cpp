#include "daemon/clock/wall_clock.hpp"

#include <spdlog/spdlog.h>

#include <atomic>
#include <ctime>
#include <mutex>
#include <utility>

#include "base/text/units.hpp"

namespace allot {
namespace {

bool agree(absl::Time one, absl::Time other) {
  return absl::AbsDuration(one - other) <= WallClock::kSmallStep;
}

std::string describe_step(absl::Duration step) {
  const absl::Duration length =
      absl::Trunc(absl::AbsDuration(step) + absl::Milliseconds(500), absl::Seconds(1));
  return text::format_duration(absl::ToChronoMilliseconds(length)) +
         (step > absl::Duration() ? " ahead" : " back");
}

}  // namespace

absl::Time WallClock::read(absl::Time system, absl::Duration uptime) {
  const absl::Time boot = system - uptime;
  if (!boot_) {
    boot_ = boot;
    first_read_at_ = uptime;
  } else if (agree(boot, *boot_)) {
    if (std::exchange(doubt_, std::nullopt))
      spdlog::info("the system's clock is back, and its step had no effect");
    boot_ = boot;
  } else if (boot_before_step_ && agree(boot, *boot_before_step_)) {
    follow(boot, "to where it was before");
  } else if (mends_first_reading(system, uptime)) {
    follow(boot, "to a time that agrees with the ledger");
  } else if (!doubt_ || !agree(boot, doubt_->boot)) {
    doubt_ = {boot, uptime};
    spdlog::warn(
        "the system's clock has stepped {}, which the steady clock does not bear out; it is followed only if "
        "it "
        "stands for {}, or the daemon is restarted",
        describe_step(boot - *boot_), text::format_duration(absl::ToChronoMilliseconds(kProbation)));
  } else if (uptime - doubt_->since >= kProbation) {
    const absl::Time before = *boot_;
    follow(boot, "and has stayed there");
    boot_before_step_ = before;
  }
  return *boot_ + uptime;
}

// A daemon that started while the clock was ahead, or behind the ledger, should not cling to that.
bool WallClock::mends_first_reading(absl::Time system, absl::Duration uptime) const {
  const absl::Time trusted = *boot_ + uptime;
  return uptime - first_read_at_ < kProbation && recorded_ != absl::InfinitePast() && system >= recorded_ &&
         (system < trusted || trusted + kSmallStep < recorded_);
}

void WallClock::follow(absl::Time boot, const char* why) {
  spdlog::warn("the system's clock has stepped {}, {}, so it is followed", describe_step(boot - *boot_), why);
  boot_ = boot;
  boot_before_step_.reset();
  doubt_.reset();
}

namespace wall_clock {
namespace {

std::mutex the_clocks_mutex;
WallClock the_clock;
// While no step is in doubt. A reading that fits it needs no lock, so the engine waits for no other thread.
std::atomic<std::int64_t> steady_boot_ms = INT64_MIN;

absl::Time system_time() { return absl::FromChrono(std::chrono::system_clock::now()); }

// Unlike CLOCK_MONOTONIC it runs on while the machine is suspended, so waking up is no step.
absl::Duration uptime() {
  timespec since_boot{};
  clock_gettime(CLOCK_BOOTTIME, &since_boot);
  return absl::DurationFromTimespec(since_boot);
}

}  // namespace

absl::Time now() {
  const absl::Time system = system_time();
  const absl::Time steady_boot = absl::FromUnixMillis(steady_boot_ms.load());
  if (absl::AbsDuration(system - uptime() - steady_boot) < absl::Seconds(1)) return system;
  const std::scoped_lock lock(the_clocks_mutex);
  for (;;) {
    const absl::Duration before = uptime();
    const absl::Time reading = system_time();
    if (uptime() - before >= absl::Seconds(1)) continue;  // a pause between the readings looks like a step
    const absl::Time time = the_clock.read(reading, before);
    steady_boot_ms =
        the_clock.doubted_step() == absl::Duration() ? absl::ToUnixMillis(time - before) : INT64_MIN;
    return time;
  }
}

void remember(absl::Time recorded) {
  const std::scoped_lock lock(the_clocks_mutex);
  the_clock.remember(recorded);
}

absl::Duration doubted_step() {
  const std::scoped_lock lock(the_clocks_mutex);
  return the_clock.doubted_step();
}

}  // namespace wall_clock
}  // namespace allot
