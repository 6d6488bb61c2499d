#include "client/src/waiting.hpp"

#include <thread>

#include "shm/ops/signals.hpp"

namespace allot::detail {

bool Place::await_turn(ThreadState& thread_state, std::span<const shm::BoundDemand> demands) {
  constexpr std::chrono::microseconds kBetweenLooksAtTheDaemon = std::chrono::milliseconds(250);
  using Clock = std::chrono::steady_clock;
  if (!end_) end_ = Clock::now() + std::min(wait_, kMaxTtl);
  const auto left = [this] { return std::chrono::ceil<std::chrono::microseconds>(*end_ - Clock::now()); };
  if (left().count() <= 0 || stop_.stop_requested()) return false;

  waiter_ = &thread_state.writer->journal().waiter;
  header_ = thread_state.segment->header;
  // The time of arrival, so that it also orders waiters who have moved to a new segment.
  if (ticket_ == 0) ticket_ = thread_state.clock.now(true).us;
  waiter_->ticket.put(ticket_);
  waiter_->position.put(0);
  waiter_->count.put(static_cast<std::uint32_t>(demands.size()));
  for (std::size_t index = 0; index < demands.size(); ++index)
    waiter_->items[index].store(demands[index].item());
  waiter_->turn.store(shm::Turn::waiting);
  shm::ring_doorbell(*header_);
  const std::stop_callback wake(stop_, [&turn = waiter_->turn] {
    if (turn.replace(shm::Turn::waiting, shm::Turn::absent)) shm::futex_wake(&turn);
  });
  while (waiter_->turn.load() == shm::Turn::waiting && left().count() > 0 && header_->retired.load() == 0) {
    shm::futex_wait(&waiter_->turn, static_cast<std::uint32_t>(shm::Turn::waiting),
                    std::min(left(), kBetweenLooksAtTheDaemon));
    if (header_->daemon_died() && thread_state.attachment->is_defunct()) break;
  }
  called_ = waiter_->turn.load() == shm::Turn::called;
  return true;
}

bool Place::await_restart() {
  if (!end_ || std::chrono::steady_clock::now() >= *end_ || stop_.stop_requested()) return false;
  std::this_thread::sleep_for(std::chrono::milliseconds(10));
  return true;
}

void Place::leave() {
  if (waiter_ == nullptr) return;
  std::exchange(waiter_, nullptr)->turn.store(shm::Turn::absent);
  called_ = false;
  shm::ring_doorbell(*header_);
}

}  // namespace allot::detail
