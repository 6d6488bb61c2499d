#include "daemon/gateway/requests.hpp"

#include <fmt/format.h>
#include <allot/name.hpp>

#include <charconv>

#include "base/text/printable.hpp"
#include "base/text/units.hpp"
#include "daemon/config/rules/name.hpp"
#include "daemon/socket/request.hpp"

namespace allot::gateway {
namespace {

using orders::Op;
using server::allow_only;
using server::Json;
using server::Refused;
using Fields = std::initializer_list<std::string_view>;

constexpr std::uint64_t kMaxWaitMs = 60'000;
constexpr std::size_t kMaxIdempotencyKeyBytes = 1024;

Json body_of(const http::Request& request, Fields fields) {
  if (!request.query.empty())
    throw Refused("invalid", "this takes a JSON body, and nothing after ? in the address");
  Json body = server::parse_body(request.body);
  allow_only(body, fields);
  return body;
}

std::int64_t number_in(const Json& object, const char* field, std::uint64_t least, std::uint64_t most) {
  const std::uint64_t value = server::whole_number(object, field);
  if (value < least || value > most)
    throw Refused("invalid", fmt::format("`{}` must be from {} to {}", field, least, most));
  return static_cast<std::int64_t>(value);
}

std::string checked_quota(std::string name) {
  if (const std::optional<std::string> problem = config::name_problem(name))
    throw Refused("invalid", fmt::format("{} cannot name a quota: {}", text::quote(name), *problem));
  return name;
}

// A name, or an array of its parts.
std::string quota_in(const Json& demand) {
  if (!demand.contains("quota") || !demand["quota"].is_array())
    return checked_quota(server::text_of(demand, "quota"));
  std::vector<std::string_view> parts;
  for (const Json& part : demand["quota"]) {
    if (!part.is_string()) throw Refused("invalid", "each part of `quota` must be a string");
    parts.emplace_back(part.get_ref<const std::string&>());
  }
  return checked_quota(quota_name(parts));
}

// `name`, with a part more for each value of `key`.
std::string with_parts(std::string name, const http::Pairs& pairs, std::string_view key) {
  for (const auto& [each, part] : pairs) {
    if (each == key) name += '/' + quota_name({part});
  }
  return checked_quota(std::move(name));
}

std::string quota_in_address(const http::Request& request, Fields parameters) {
  for (const auto& [name, value] : request.query) {
    if (std::ranges::count(parameters, name) == 0)
      throw Refused("invalid", fmt::format("unknown parameter {}; this takes {}", text::quote(name),
                                           fmt::join(parameters, ", ")));
  }
  return with_parts(request.captures.front(), request.query, "part");
}

// Of meters' names to whole numbers, or of dimensions' to strings.
const Json& checked_members(const Json& object, const char* field, bool (Json::*is_right)() const noexcept,
                            const char* what) {
  const Json& members = object[field];
  if (!members.is_object() || members.size() > shm::kMaxItems ||
      !std::all_of(members.begin(), members.end(), std::mem_fn(is_right)))
    throw Refused("invalid",
                  fmt::format("`{}` must be an object of up to {} {}", field, shm::kMaxItems, what));
  return members;
}

void add_usage(orders::Call& call, const Json& object) {
  if (!call.usage.empty()) throw Refused("invalid", "only one quota of a reserve takes `usage`");
  checked_members(object, "usage", &Json::is_number_unsigned, "meters, each with a whole number")
      .get_to(call.usage);
  if (call.usage.empty()) throw Refused("invalid", "`usage` names at least one meter");
}

// The budget goes first.
void add_demand(orders::Call& call, const Json& demand) {
  if (!demand.contains("usage")) {
    if (demand.contains("dimensions")) throw Refused("invalid", "`dimensions` go with `usage`");
    call.names.push_back(quota_in(demand));
    call.amounts.push_back(server::whole_number(demand, "amount"));
    return;
  }
  if (demand.contains("amount")) throw Refused("invalid", "give a budget either `usage` or `amount`");
  add_usage(call, demand);
  if (demand.contains("dimensions"))
    checked_members(demand, "dimensions", &Json::is_string, "strings").get_to(call.dimensions);
  call.names.insert(call.names.begin(), quota_in(demand));
  call.amounts.insert(call.amounts.begin(), 0);
}

// The header's draft standard has it in quotes, and most clients send it bare.
void add_key(Order& order, const http::Request& request) {
  const auto count = std::ranges::count(request.headers, "idempotency-key", &http::Pairs::value_type::first);
  if (count == 0) return;
  std::string_view key = request.header("idempotency-key");
  if (key.size() >= 2 && key.front() == '"' && key.back() == '"') key = key.substr(1, key.size() - 2);
  if (count > 1 || key.empty() || key.size() > kMaxIdempotencyKeyBytes || !text::is_utf8(key))
    throw Refused("invalid", fmt::format("give one Idempotency-Key, of 1 to {} bytes of UTF-8",
                                         kMaxIdempotencyKeyBytes));
  order.key = key;
}

Order spending(Op op, const http::Request& request, const Json& body) {
  Order order{op};
  if (!body.contains("quotas")) {
    add_demand(order.call, body);
  } else if (const Json& demands = body["quotas"]; body.contains("quota") || body.contains("amount") ||
                                                   body.contains("usage") || body.contains("dimensions") ||
                                                   !demands.is_array() || demands.empty() ||
                                                   demands.size() > shm::kMaxItems) {
    throw Refused("invalid",
                  fmt::format("give either `quota` and `amount`, or `quotas`, an array of 1 to {} such pairs",
                              shm::kMaxItems));
  } else {
    for (const Json& demand : demands) {
      allow_only(demand, {"quota", "amount", "usage", "dimensions"});
      add_demand(order.call, demand);
    }
  }
  if (body.contains("ttl_ms")) order.ttl_ms = number_in(body, "ttl_ms", 1, shm::kMaxTtlMs);
  if (body.contains("wait_ms")) order.wait_ms = number_in(body, "wait_ms", 0, kMaxWaitMs);
  if (body.contains("reserve_again")) {
    if (!body["reserve_again"].is_boolean())
      throw Refused("invalid", "`reserve_again` must be true or false");
    order.reserve_again = body["reserve_again"];
  }
  add_key(order, request);
  return order;
}

// `least` if there is none.
std::uint64_t header_number(const http::Request& request, const char* name, std::uint64_t least,
                            std::uint64_t most) {
  const std::string_view written = request.header(name);
  if (written.empty()) return least;
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(written.begin(), written.end(), value);
  if (error != std::errc() || end != written.end() || value < least || value > most)
    throw Refused("invalid",
                  fmt::format("the header {} must be a whole number, from {} to {}", name, least, most));
  return value;
}

Order on_hold(Op op, const http::Request& request) { return {op, request.captures.front()}; }

Order with_amounts(Op op, const http::Request& request) {
  Json body = body_of(request, {"amount", "amounts", "usage"});
  Order order = on_hold(op, request);
  if (body.contains("usage")) add_usage(order.call, body);
  body.erase("usage");
  if (body.empty()) return order;
  const Json amounts = body.contains("amount") ? Json::array({body["amount"]}) : body["amounts"];
  const auto is_amount = [](const Json& amount) { return amount.is_number_unsigned(); };
  if (body.size() > 1 || !amounts.is_array() || amounts.empty() || amounts.size() > shm::kMaxItems ||
      !std::all_of(amounts.begin(), amounts.end(), is_amount))
    throw Refused("invalid",
                  "give `amount`, a whole number, or `amounts`, one for each quota of the reserve");
  amounts.get_to(order.call.amounts);
  return order;
}

}  // namespace

Order reserve_order(const http::Request& request) {
  return spending(Op::reserve, request,
                  body_of(request, {"quota", "amount", "usage", "dimensions", "quotas", "ttl_ms", "wait_ms",
                                    "reserve_again"}));
}

Order consume_order(const http::Request& request) {
  return spending(Op::consume, request,
                  body_of(request, {"quota", "amount", "usage", "dimensions", "wait_ms"}));
}

Order free_order(const http::Request& request) {
  return spending(Op::free, request, body_of(request, {"quota", "amount"}));
}

Order query_order(const http::Request& request) {
  return {.op = Op::query, .call = {{quota_in_address(request, {"part"})}}};
}

RefusalsQuery refusals_query(const http::Request& request) try {
  RefusalsQuery query{quota_in_address(request, {"part", "since"})};
  for (const auto& [name, value] : request.query) {
    if (name == "since") query.since_ms = text::parse_duration(value).count();
  }
  return query;
} catch (const text::BadInput& error) {
  throw Refused("invalid", fmt::format("`since`: {}", error.what()));
}

// It takes no key: a proxy may pass its end user's headers on, and a repeated key would be a free pass.
Order gate_order(const http::Request& request) {
  if (request.header("allot-quota").empty())
    throw Refused("invalid", "name the quota in the header Allot-Quota");
  // One of the two would be the end user's.
  for (const char* name : {"allot-quota", "allot-amount", "allot-wait-ms"}) {
    if (std::ranges::count(request.headers, name, &http::Pairs::value_type::first) > 1)
      throw Refused("invalid", fmt::format("the header {} is there twice", name));
  }
  Order order{Op::gate};
  order.call.names.push_back(
      with_parts(std::string(request.header("allot-quota")), request.headers, "allot-quota-part"));
  order.call.amounts.push_back(header_number(request, "allot-amount", 1, shm::kMaxAmount));
  order.wait_ms = static_cast<std::int64_t>(header_number(request, "allot-wait-ms", 0, kMaxWaitMs));
  // nginx closes a connection on which it has left a body unread.
  order.wants_fields = !request.header("accept").empty() && !prefers_no_body(request);
  return order;
}

bool prefers_no_body(const http::Request& request) {
  return request.header("prefer").find("return=minimal") != std::string_view::npos;
}

Order commit_order(const http::Request& request) { return with_amounts(Op::commit, request); }

Order progress_order(const http::Request& request) {
  Order order = with_amounts(Op::progress, request);
  if (order.call.amounts.empty() && order.call.usage.empty())
    throw Refused("invalid", "give `amount`, `amounts` or `usage`");
  return order;
}

Order release_order(const http::Request& request) {
  body_of(request, {});
  return on_hold(Op::release, request);
}

Order extend_order(const http::Request& request) {
  Order order = on_hold(Op::extend, request);
  order.ttl_ms = number_in(body_of(request, {"ttl_ms"}), "ttl_ms", 1, shm::kMaxTtlMs);
  return order;
}

Order show_order(const http::Request& request) { return on_hold(Op::show, request); }

}  // namespace allot::gateway
