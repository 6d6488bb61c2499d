// An answer as `allot --json` gives it, put as an HTTP response.
#pragma once

#include "daemon/http/message.hpp"
#include "daemon/socket/request.hpp"

namespace allot::gateway {

http::Response api_response(const server::Json& answer);
// nginx's auth_request takes any code but 2xx, 401 and 403 for a failure of the gate, and drops the body.
http::Response gate_response(const server::Json& answer);

}  // namespace allot::gateway
