// Asks each engine, a few times a second, whether it still turns; and feeds systemd's watchdog while all do.
//
// One question to an engine is open at a time: this thread clears `answered`, and the engine sets it. Each
// writes its other field first, so whoever reads the flag finds that field up to date.
#pragma once

#include <thread>

#include "daemon/runtime/core.hpp"

namespace allot::monitor {

using Clock = std::chrono::steady_clock;

class HealthCheck {
 public:
  // From best to worst.
  enum class Health : std::uint8_t { ready, table_full, ledger_behind, disk_full, paused, stuck };

  // With a `watchdog` period, each feeding says that every engine has answered since the last.
  HealthCheck(const std::vector<core::Core*>& cores, std::optional<std::chrono::microseconds> watchdog);

  // From any thread.
  [[nodiscard]] Health health(std::size_t core) const;
  [[nodiscard]] Health worst_health() const;

 private:
  // Shared with a task that may run after this object has gone.
  struct Beat {
    core::Core* core = nullptr;
    std::atomic<bool> answered = true;
    std::atomic<Clock::time_point> asked_at;
    std::atomic<Health> health = Health::ready;
  };

  static void ask(const std::shared_ptr<Beat>& beat);
  void run(const std::stop_token& stop, std::optional<std::chrono::microseconds> watchdog);

  std::vector<std::shared_ptr<Beat>> beats_;
  std::jthread thread_;
};

std::string_view describe(HealthCheck::Health health);
// What the service manager expects of this process, if anything.
std::optional<std::chrono::microseconds> watchdog_period();

}  // namespace allot::monitor
