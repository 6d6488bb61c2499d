// HTTP requests, checked and put as orders. Each throws server::Refused.
#pragma once

#include "daemon/http/message.hpp"
#include "daemon/orders/order.hpp"

namespace allot::gateway {

using orders::Order;

// These name quotas.
Order reserve_order(const http::Request& request);
Order consume_order(const http::Request& request);
Order free_order(const http::Request& request);
Order query_order(const http::Request& request);
Order gate_order(const http::Request& request);

// These name a hold.
Order commit_order(const http::Request& request);
Order progress_order(const http::Request& request);
Order release_order(const http::Request& request);
Order extend_order(const http::Request& request);
Order show_order(const http::Request& request);

// The daemon answers this one itself.
struct RefusalsQuery {
  std::string quota;
  std::optional<std::uint64_t> since_ms;
};
RefusalsQuery refusals_query(const http::Request& request);

// RFC 7240.
bool prefers_no_body(const http::Request& request);

}  // namespace allot::gateway
