#include "tests/system/storm/director.hpp"

#include "client/src/control.hpp"
#include "tests/system/storm/audit.hpp"

#include <allot/status.hpp>

#include <csignal>
#include <sstream>

namespace allot::storm {
namespace {

using namespace std::chrono_literals;
using harness::Json;
using Clock = std::chrono::steady_clock;

double ms_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

// Polls closely, because some of these waits are measured.
void await(const std::function<std::optional<std::string>()>& what_is_missing) {
  const Clock::time_point deadline = Clock::now() + harness::kPatience;
  while (const std::optional<std::string> missing = what_is_missing()) {
    if (Clock::now() > deadline) throw std::runtime_error(*missing);
    std::this_thread::sleep_for(1ms);
  }
}

std::optional<std::string> unless(bool done, const char* missing) {
  return done ? std::nullopt : std::optional<std::string>(missing);
}

}  // namespace

void Director::meddle() {
  dice_.sleep_up_to(40ms);
  const std::uint64_t roll = dice_.below(100);
  if (roll < 15) {
    reload();
  } else if (roll < 35) {
    turn_valve();
  } else if (roll < 45) {
    // Now and then for longer than its lease.
    daemon_.process().signal(SIGSTOP);
    dice_.sleep_up_to(dice_.one_in(50) ? 2s : 60ms);
    daemon_.process().signal(SIGCONT);
    ++record_.pauses;
  } else if (roll < 47) {
    record_.takeovers += ask({{"op", "status"}}).at("takeovers").get<std::uint64_t>();
    end(SIGTERM);
    start();
    ++record_.clean_restarts;
  }
}

void Director::kill_and_restart() {
  const Json status = ask({{"op", "status"}});
  record_.takeovers += status.at("takeovers").get<std::uint64_t>();
  if (status.at("memory_bytes") > std::exchange(memory_bytes_, status.at("memory_bytes"))) ++record_.growths;
  dice_.sleep_up_to(10ms);
  if (record_.kills++ % 4 == 0) return measure_recovery();
  end(SIGKILL);
  if (dice_.one_in(5)) {
    daemon_.launch();
    dice_.sleep_up_to(std::chrono::microseconds(static_cast<int>(record_.start_ms.back() * 1000)));
    end(SIGKILL);
    ++record_.kills_while_starting;
  }
  start();
}

// Counters can be compared only while nobody moves them. So the clients are caught, dead or stopped, wherever
// they are while the daemon is frozen, and all of that is left for the next daemon to find.
void Director::measure_recovery() {
  daemon_.process().signal(SIGSTOP);
  board_.hold_still = true;
  await([&] {
    return unless(std::ranges::all_of(board_.seats, [](const Seat& seat) { return seat.is_still.load(); }),
                  "the clients did not stop");
  });
  end(SIGKILL);
  ledger::History history(ledger_dir());
  history.skip_to(UINT64_MAX);
  start();
  const Clock::time_point ready = Clock::now();
  await([&] { return inexact_counter(history, daemon_.socket()); });
  record_.ready_to_exact_ms.push_back(ms_since(ready));
  board_.hold_still = false;
}

void Director::finish() {
  await([&] { return unless(ask({{"op", "status"}}).at("holds") == 0, "some holds never ended"); });
  ledger::History history(ledger_dir());
  history.skip_to(UINT64_MAX);
  await([&] { return inexact_counter(history, daemon_.socket()); });
  record_.takeovers += ask({{"op", "status"}}).at("takeovers").get<std::uint64_t>();
  end(SIGTERM);
}

Json Director::ask(const Json& request) {
  Json answer = control::call(daemon_.socket(), request);
  if (answer.at("status") != "ok") throw std::runtime_error(request.dump() + " got " + answer.dump());
  return answer;
}

void Director::start() {
  const Clock::time_point launched = Clock::now();
  daemon_.launch();
  await([&] {
    if (!daemon_.process().running()) throw std::runtime_error("allotd did not start");
    return unless(daemon_.log().find("ready on") != std::string::npos, "allotd did not become ready");
  });
  record_.start_ms.push_back(ms_since(launched));
}

void Director::end(int signal) {
  daemon_.process().signal(signal);
  const harness::Finished ended = daemon_.process().wait();
  if (ended.code != (signal == SIGKILL ? 128 + SIGKILL : 0))
    throw std::runtime_error("allotd exited with " + std::to_string(ended.code));
  std::istringstream lines(ended.err);
  for (std::string line; std::getline(lines, line);) {
    for (const char* alarm : {"it is damaged", " error:", " critical:", "Sanitizer"}) {
      if (line.find(alarm) != std::string::npos) board_.fault("allotd logged: " + line);
    }
  }
}

// The guest's absence is brief, because a repeated consume on it must wait for its return.
void Director::reload() {
  variant_.tight = dice_.one_in(2);
  variant_.larger_segment ^= dice_.one_in(8);
  for (const bool has_guest : {!dice_.one_in(4), true}) {
    variant_.has_guest = has_guest;
    daemon_.write_config(config_for(variant_));
    ask({{"op", "reload"}});
    ++record_.reloads;
    if (has_guest) return;
    dice_.sleep_up_to(20ms);
  }
}

void Director::turn_valve() {
  if (board_.valve_turns % 2 == 0) {
    ask({{"op", "limit_set"}, {"quota", "valve"}, {"limit", 0}});
    ++board_.valve_turns;
  } else {
    ++board_.valve_turns;
    ask({{"op", "limit_unset"}, {"quota", "valve"}});
  }
}

}  // namespace allot::storm
