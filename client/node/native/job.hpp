// A call that may sleep, with its own copy of all that it needs, so that it can outlive its JavaScript
// thread.
#pragma once

#include <atomic>
#include <chrono>
#include <memory>

#include "call.hpp"

namespace allot::node {

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

// Patience belongs to a client, so there are two. A hold keeps the patience of the one that made it.
struct Clients {
  Owned<allot_client> impatient{nullptr, allot_disconnect};  // for the event loop
  Owned<allot_client> patient{nullptr, allot_disconnect};
};

constexpr allot_refusal kNoRefusal{.size = sizeof(allot_refusal), .retry_after_ms = -1};

class Job {
 public:
  Job(const Frame& given, Texts texts);
  // Releases a grant that JavaScript never took.
  ~Job();

  void run() noexcept;
  // From any thread: ends a wait, or keeps the job from starting.
  void stop();
  // Whether it may sleep for longer than the client's patience.
  [[nodiscard]] bool is_long() const;

  // The running thread's from `run` until it has reported the end, and otherwise JavaScript's thread's.
  Frame frame;
  std::shared_ptr<Clients> clients;
  std::vector<std::shared_ptr<allot_quota>> quotas;
  allot_status status = ALLOT_UNAVAILABLE;
  allot_refusal refusal = kNoRefusal;
  std::string message;
  bool is_taken = false;

 private:
  allot_status connect();
  allot_status sync() const;
  allot_status use_client(Call& call);
  allot_status use_hold(const Call& call) const;
  [[nodiscard]] bool is_overdue() const;

  const Texts texts_;
  const std::chrono::steady_clock::time_point created_ = std::chrono::steady_clock::now();
  Owned<allot_stop> stop_{nullptr, allot_stop_close};
  std::atomic<bool> is_stopped_ = false;
};

}  // namespace allot::node
