#include "daemon/monitor/sampling/health.hpp"

#include <systemd/sd-daemon.h>

#include "daemon/clock/sleep.hpp"

namespace allot::monitor {
namespace {

constexpr std::chrono::microseconds kBeatEvery = std::chrono::milliseconds(250);
constexpr std::chrono::milliseconds kPausedAfter(shm::kLeaseMs);  // clients refuse from then on
constexpr std::chrono::seconds kStuckAfter(30);
constexpr std::uint64_t kBehindAfterMs = 10'000;

HealthCheck::Health ledger_health(const engine::Context& context) {
  if (context.recorder.writer().health() != log::Health::ok) return HealthCheck::Health::disk_full;
  const auto allowed_ms = kBehindAfterMs + context.config->ledger.sync_interval.count();
  return context.recorder.lag_ms() > allowed_ms ? HealthCheck::Health::ledger_behind
                                                : HealthCheck::Health::ready;
}

}  // namespace

HealthCheck::HealthCheck(const std::vector<core::Core*>& cores,
                         std::optional<std::chrono::microseconds> watchdog) {
  for (core::Core* core : cores) {
    beats_.emplace_back(std::make_shared<Beat>())->core = core;
    ask(beats_.back());
  }
  thread_ = std::jthread([this, watchdog](const std::stop_token& stop) { run(stop, watchdog); });
}

void HealthCheck::ask(const std::shared_ptr<Beat>& beat) {
  beat->asked_at = Clock::now();
  beat->answered = false;
  beat->core->post([beat](engine::Engine& engine) {
    Health health = ledger_health(engine.context);
    // A trust domain can fill its own tables at will, and must not take the host out of service that way.
    if (health == Health::ready && engine.context.config->domain.empty() &&
        beat->core->shortages().refuses_any_quota(engine.context))
      health = Health::table_full;
    beat->health = health;
    beat->answered = true;
  });
}

void HealthCheck::run(const std::stop_token& stop, std::optional<std::chrono::microseconds> watchdog) {
  pthread_setname_np(pthread_self(), "allot-health");
  const std::chrono::microseconds period = watchdog ? std::min(*watchdog / 4, kBeatEvery) : kBeatEvery;
  std::set<const Beat*> heard;
  while (sleep_unless_stopped(stop, period)) {
    for (const std::shared_ptr<Beat>& beat : beats_) {
      if (!beat->answered) continue;
      heard.insert(beat.get());
      ask(beat);
    }
    if (!watchdog || heard.size() < beats_.size()) continue;
    heard.clear();
    sd_notify(0, "WATCHDOG=1");
  }
}

HealthCheck::Health HealthCheck::health(std::size_t core) const {
  const Beat& beat = *beats_[core];
  const Clock::duration silence = beat.answered ? Clock::duration() : Clock::now() - beat.asked_at.load();
  if (silence > kStuckAfter) return Health::stuck;
  return silence > kPausedAfter ? Health::paused : beat.health.load();
}

HealthCheck::Health HealthCheck::worst_health() const {
  Health worst = Health::ready;
  for (std::size_t core = 0; core < beats_.size(); ++core) worst = std::max(worst, health(core));
  return worst;
}

std::string_view describe(HealthCheck::Health health) {
  constexpr std::array<std::string_view, 6> kWords{"granting",
                                                   "max_threads or max_holds is used up",
                                                   "the ledger is not reaching the disk",
                                                   "the ledger's disk is full",
                                                   "the engine has paused",
                                                   "the engine is stuck"};
  return kWords.at(static_cast<std::size_t>(health));
}

std::optional<std::chrono::microseconds> watchdog_period() {
  std::uint64_t period_us = 0;
  if (sd_watchdog_enabled(0, &period_us) <= 0) return std::nullopt;
  return std::chrono::microseconds(period_us);
}

}  // namespace allot::monitor
