#include "tests/sim/actor.hpp"

namespace allot::sim {
namespace {

boost::context::pooled_fixedsize_stack& stacks() {
  static boost::context::pooled_fixedsize_stack pool(512 << 10, 8);
  return pool;
}

// The actor keeps its stack, since a fiber that is abandoned would never give it back.
struct LentStack {
  boost::context::stack_context stack;

  [[nodiscard]] boost::context::stack_context allocate() const { return stack; }
  static void deallocate(boost::context::stack_context& /*stack*/) {}
};

}  // namespace

Actor::Actor() : stack_(stacks().allocate()) {}

Actor::~Actor() {
  unwind();
  stacks().deallocate(stack_);
}

void Actor::start(std::function<void()> body) {
  body_ = std::move(body);
  fiber_ = {std::allocator_arg, LentStack{stack_}, [this](boost::context::fiber&& scheduler) {
              scheduler_ = std::move(scheduler);
              body_();
              return std::move(scheduler_);
            }};
}

}  // namespace allot::sim
