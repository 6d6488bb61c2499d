// A simulated process: a fiber that runs only when the scheduler says so.
#pragma once

#include <boost/context/fiber.hpp>
#include <boost/context/pooled_fixedsize_stack.hpp>
#include <functional>

namespace allot::sim {

class Actor {
 public:
  Actor();
  Actor(const Actor&) = delete;
  Actor& operator=(const Actor&) = delete;
  ~Actor();

  [[nodiscard]] bool alive() const { return fiber_ || scheduler_; }
  void start(std::function<void()> body);
  // From the scheduler. Returns when the actor suspends or ends.
  void resume() { fiber_ = std::move(fiber_).resume(); }
  // From the actor.
  void suspend() { scheduler_ = std::move(scheduler_).resume(); }

  // Two ways to be as abrupt as SIGKILL. The first is for a stack whose destructors leave the segment alone;
  // the second runs none, and leaks whatever the stack owns.
  void unwind() { fiber_ = {}; }
  void abandon() { std::construct_at(&fiber_); }

 private:
  boost::context::stack_context stack_;
  std::function<void()> body_;
  boost::context::fiber scheduler_;
  boost::context::fiber fiber_;
};

}  // namespace allot::sim
