#include "daemon/gateway/orders.hpp"

#include <fmt/format.h>

#include <charconv>

#include "daemon/config/name.hpp"
#include "ledger/text/printable.hpp"

namespace allot::gateway {
namespace {

using server::Refused;
using Fields = std::initializer_list<std::string_view>;

constexpr std::uint64_t kMaxWaitMs = 60'000;
constexpr std::size_t kMaxIdempotencyKeyBytes = 1024;

// A misspelt "amount" in a commit would otherwise spend the whole hold.
void allow_only(const Json& object, Fields fields) {
  if (!object.is_object()) throw Refused("invalid", "expected a JSON object");
  for (const auto& [name, value] : object.items()) {
    if (std::ranges::count(fields, name) != 0) continue;
    throw Refused("invalid",
                  fmt::format("unknown field {}; this takes {}", text::quote(name),
                              fields.size() == 0 ? "none" : fmt::format("{}", fmt::join(fields, ", "))));
  }
}

Json body_of(const http::Request& request, Fields fields) {
  if (!request.query.empty())
    throw Refused("invalid", "this takes a JSON body, and nothing after ? in the address");
  const auto limit_depth = [](int depth, Json::parse_event_t, const Json&) {
    if (depth > 3) throw Refused("invalid", "the body nests too deep");
    return true;
  };
  Json body =
      text::trim(request.body).empty() ? Json::object() : Json::parse(request.body, limit_depth, false);
  if (body.is_discarded()) throw Refused("invalid", "the body is not JSON");
  allow_only(body, fields);
  return body;
}

std::uint64_t number_in(const Json& object, const char* field, std::uint64_t least, std::uint64_t most) {
  const std::uint64_t value = server::whole_number(object, field);
  if (value < least || value > most)
    throw Refused("invalid", fmt::format("`{}` must be from {} to {}", field, least, most));
  return value;
}

std::string checked_quota(std::string name) {
  if (const std::optional<std::string> problem = config::name_problem(name))
    throw Refused("invalid", fmt::format("{} cannot name a quota: {}", text::quote(name), *problem));
  return name;
}

void add_demand(Json& order, const Json& demand) {
  order["quotas"].push_back(checked_quota(server::text_of(demand, "quota")));
  order["amounts"].push_back(server::whole_number(demand, "amount"));
}

// The header's draft standard has it in quotes, and most clients send it bare.
void add_key(Json& order, const http::Request& request) {
  const auto count = std::ranges::count(request.headers, "idempotency-key", &http::Pairs::value_type::first);
  if (count == 0) return;
  std::string_view key = request.header("idempotency-key");
  if (key.size() >= 2 && key.front() == '"' && key.back() == '"') key = key.substr(1, key.size() - 2);
  if (count > 1 || key.empty() || key.size() > kMaxIdempotencyKeyBytes || !text::is_utf8(key))
    throw Refused("invalid", fmt::format("give one Idempotency-Key, of 1 to {} bytes of UTF-8",
                                         kMaxIdempotencyKeyBytes));
  order["key"] = key;
}

Json spending(const char* op, const http::Request& request, const Json& body) {
  Json order{{"op", op}};
  if (!body.contains("quotas")) {
    add_demand(order, body);
  } else if (const Json& demands = body["quotas"]; body.contains("quota") || body.contains("amount") ||
                                                   !demands.is_array() || demands.empty() ||
                                                   demands.size() > shm::kMaxItems) {
    throw Refused("invalid",
                  fmt::format("give either `quota` and `amount`, or `quotas`, an array of 1 to {} such pairs",
                              shm::kMaxItems));
  }
  for (const Json& demand : body.value("quotas", Json::array())) {
    allow_only(demand, {"quota", "amount"});
    add_demand(order, demand);
  }
  if (body.contains("ttl_ms")) order["ttl_ms"] = number_in(body, "ttl_ms", 1, shm::kMaxTtlMs);
  if (body.contains("wait_ms")) order["wait_ms"] = number_in(body, "wait_ms", 0, kMaxWaitMs);
  add_key(order, request);
  return order;
}

std::uint64_t header_number(const http::Request& request, const char* name, std::uint64_t otherwise,
                            std::uint64_t most) {
  const std::string_view written = request.header(name);
  if (written.empty()) return otherwise;
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(written.begin(), written.end(), value);
  if (error != std::errc() || end != written.end() || value > most)
    throw Refused("invalid", fmt::format("the header {} must be a whole number, from 0 to {}", name, most));
  return value;
}

Json on_hold(const char* op, const http::Request& request) {
  return {{"op", op}, {"id", request.captures.front()}};
}

}  // namespace

Json reserve_order(const http::Request& request) {
  return spending("reserve", request, body_of(request, {"quota", "amount", "quotas", "ttl_ms", "wait_ms"}));
}

Json consume_order(const http::Request& request) {
  return spending("consume", request, body_of(request, {"quota", "amount", "wait_ms"}));
}

Json free_order(const http::Request& request) {
  return spending("free", request, body_of(request, {"quota", "amount"}));
}

Json query_order(const http::Request& request) {
  return {{"op", "query"}, {"quotas", Json::array({checked_quota(request.captures.front())})}};
}

// It takes no key: a proxy may pass its end user's headers on, and a repeated key would be a free pass.
Json gate_order(const http::Request& request) {
  if (request.header("allot-quota").empty())
    throw Refused("invalid", "name the quota in the header Allot-Quota");
  return {{"op", "gate"},
          {"quotas", Json::array({checked_quota(std::string(request.header("allot-quota")))})},
          {"amounts", Json::array({header_number(request, "allot-amount", 1, shm::kMaxAmount)})},
          {"wait_ms", header_number(request, "allot-wait-ms", 0, kMaxWaitMs)}};
}

Json commit_order(const http::Request& request) {
  const Json body = body_of(request, {"amount", "amounts"});
  Json order = on_hold("commit", request);
  if (body.empty()) return order;
  const Json amounts = body.contains("amount") ? Json::array({body["amount"]}) : body["amounts"];
  const auto is_amount = [](const Json& amount) { return amount.is_number_unsigned(); };
  if (body.size() > 1 || !amounts.is_array() || amounts.empty() || amounts.size() > shm::kMaxItems ||
      !std::all_of(amounts.begin(), amounts.end(), is_amount))
    throw Refused("invalid",
                  "give `amount`, a whole number, or `amounts`, one for each quota of the reserve");
  order["amounts"] = amounts;
  return order;
}

Json release_order(const http::Request& request) {
  body_of(request, {});
  return on_hold("release", request);
}

Json extend_order(const http::Request& request) {
  Json order = on_hold("extend", request);
  order["ttl_ms"] = number_in(body_of(request, {"ttl_ms"}), "ttl_ms", 1, shm::kMaxTtlMs);
  return order;
}

Json show_order(const http::Request& request) { return on_hold("show", request); }

}  // namespace allot::gateway
