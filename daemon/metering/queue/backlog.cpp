#include "daemon/metering/queue/backlog.hpp"

#include "daemon/clock/wall_clock.hpp"

namespace allot::metering {

Backlog::Ticket Backlog::enter() {
  const std::lock_guard lock(mutex_);
  return arrivals_ms_.insert(wall_clock::now_ms());
}

void Backlog::leave(Ticket ticket) {
  const std::lock_guard lock(mutex_);
  arrivals_ms_.erase(ticket);
  if (arrivals_ms_.empty()) emptied_.notify_all();
}

std::optional<std::int64_t> Backlog::oldest_ms() const {
  const std::lock_guard lock(mutex_);
  if (arrivals_ms_.empty()) return std::nullopt;
  return *arrivals_ms_.begin();
}

bool Backlog::empties_within(std::chrono::seconds patience) {
  std::unique_lock lock(mutex_);
  return emptied_.wait_for(lock, patience, [this] { return arrivals_ms_.empty(); });
}

}  // namespace allot::metering
