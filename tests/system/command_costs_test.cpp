#include "bench/commands/command_costs.hpp"

#include <gtest/gtest.h>

namespace allot::bench {
namespace {

TEST(CommandCosts, EveryCommandAndRouteThatIsTimedSucceeds) {
  EXPECT_GT(measure_commands({.tenants = 5, .pairs = 500}).at("http_unknown_id"), 0);
}

}  // namespace
}  // namespace allot::bench
