// HTTP requests, checked and put as orders for `allot relay`. Each throws server::Refused.
#pragma once

#include "daemon/http/message.hpp"
#include "daemon/socket/request.hpp"

namespace allot::gateway {

using server::Json;

// These name "quotas".
Json reserve_order(const http::Request& request);
Json consume_order(const http::Request& request);
Json free_order(const http::Request& request);
Json query_order(const http::Request& request);
// The daemon answers this one itself. It has "since_ms" if that was asked for.
Json refusals_order(const http::Request& request);
Json gate_order(const http::Request& request);

// These name an "id".
Json commit_order(const http::Request& request);
Json progress_order(const http::Request& request);
Json release_order(const http::Request& request);
Json extend_order(const http::Request& request);
Json show_order(const http::Request& request);

}  // namespace allot::gateway
