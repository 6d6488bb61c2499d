#pragma once

#include "daemon/engine/quotas.hpp"

namespace allot::engine {

// Records and logs the soft threshold that a quota has reached, once a window.
void announce_threshold(Context& context, const Quotas& quotas, std::uint32_t quota);

// Without a window, a threshold can be announced again once usage has fallen to half of it.
void rearm_threshold(Context& context, const Quotas& quotas, std::uint32_t quota);

}  // namespace allot::engine
