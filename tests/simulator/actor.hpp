// A simulated process: a fiber that runs only when the scheduler says so.
#pragma once

#include <boost/context/fiber.hpp>
#include <functional>

namespace allot::sim {

class Actor {
 public:
  [[nodiscard]] bool alive() const { return fiber_ || scheduler_; }
  void start(std::function<void()> body);
  // From the scheduler. Returns when the actor suspends or ends.
  void resume() { fiber_ = std::move(fiber_).resume(); }
  // From the actor.
  void suspend() { scheduler_ = std::move(scheduler_).resume(); }
  // Unwinds its stack. Nothing on it touches the segment in a destructor, so this is as abrupt as SIGKILL.
  void kill() { fiber_ = {}; }

 private:
  boost::context::fiber scheduler_;
  boost::context::fiber fiber_;
};

}  // namespace allot::sim
