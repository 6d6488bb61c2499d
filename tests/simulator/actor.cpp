#include "tests/simulator/actor.hpp"

#include <boost/context/pooled_fixedsize_stack.hpp>

namespace allot::sim {

void Actor::start(std::function<void()> body) {
  static boost::context::pooled_fixedsize_stack stacks(512 << 10, 8);
  fiber_ = {std::allocator_arg, stacks, [this, body = std::move(body)](boost::context::fiber&& scheduler) {
              scheduler_ = std::move(scheduler);
              body();
              return std::move(scheduler_);
            }};
}

}  // namespace allot::sim
