#pragma once

#include "daemon/http/message.hpp"
#include "daemon/orders/order.hpp"

namespace allot::gateway {

// With the rate-limit headers, if a level granted or refused.
http::Response api_response(orders::Answer answer);
// nginx's auth_request takes any code but 2xx, 401 and 403 for a failure of its own.
http::Response gate_response(orders::Answer answer);
// The same with no body.
http::Response minimal_gate_response(orders::Answer answer);

}  // namespace allot::gateway
