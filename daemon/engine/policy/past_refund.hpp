// When a fleet's budget gets a window that starts later, the refunds from before that start leave it with the
// usage that they were for. Each host answers for the refund that it was making then.
#pragma once

#include "daemon/engine/policy/past_usage.hpp"

namespace allot::engine {

// `past` has reached the new window's start. The tenant's next true-up takes up the result.
void lapse_refund(Context& context, const PastUsage& past, const std::string& budget);

}  // namespace allot::engine
