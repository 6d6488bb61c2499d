// A thread's place in the daemon's queue, for one call to reserve.
#pragma once

#include "client/src/connection.hpp"
#include "shm/ops/admission.hpp"

namespace allot::detail {

class Place {
 public:
  explicit Place(const ReserveOptions& options)
      : wait_(options.wait), stop_(options.stop != nullptr ? *options.stop : std::stop_token()) {}
  Place(const Place&) = delete;
  Place& operator=(const Place&) = delete;
  ~Place() { leave(); }

  // Sleeps until the daemon calls this thread, or something else is worth a look. False once the time is up.
  bool await_turn(ThreadState& thread_state, std::span<const shm::BoundDemand> demands);
  // Sleeps a little, for a waiter whose daemon is away. False if it never waited, or the time is up.
  bool await_restart();
  // Before its thread state may go. It keeps its ticket, and so its place.
  void leave();

  [[nodiscard]] bool called() const { return called_; }
  [[nodiscard]] std::uint32_t position() const { return waiter_ != nullptr ? waiter_->position.load() : 0; }

 private:
  std::chrono::milliseconds wait_;
  std::stop_token stop_;
  std::optional<std::chrono::steady_clock::time_point> end_;
  shm::Waiter* waiter_ = nullptr;
  shm::Header* header_ = nullptr;
  std::uint64_t ticket_ = 0;
  bool called_ = false;
};

}  // namespace allot::detail
