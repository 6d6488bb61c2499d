#include "daemon/orders/order.hpp"

#include "base/text/printable.hpp"
#include "daemon/orders/replies.hpp"

namespace allot::orders {
namespace {

template <class View>
std::vector<View> views_of(const auto& named) {
  std::vector<View> views;
  views.reserve(named.size());
  for (const auto& [name, value] : named) views.push_back({name, value});
  return views;
}

}  // namespace

Result<Hold> Call::reserve(const Client& client, const ReserveOptions& options) const {
  std::vector<Quota> quotas;
  std::vector<Demand> demands;
  quotas.reserve(names.size());
  demands.reserve(names.size());
  for (std::size_t index = 0; index < names.size(); ++index)
    demands.push_back({quotas.emplace_back(client.quota(names[index])), amounts.at(index)});
  if (usage.empty()) return client.reserve(demands, options);
  return client.reserve_usage(quotas.front(), views_of<Quantity>(usage), views_of<Dimension>(dimensions),
                              std::span<const Demand>(demands).subspan(1), options);
}

Result<Balance> Call::consume(const Client& client, const ReserveOptions& options) const {
  const Quota quota = client.quota(names.front());
  return usage.empty() ? client.consume(quota, amounts.front(), options)
                       : client.consume_usage(quota, views_of<Quantity>(usage),
                                              views_of<Dimension>(dimensions), options);
}

Result<Balance> Call::free(const Client& client, const ReserveOptions& options) const {
  if (!usage.empty()) throw Error(Status::invalid, "free takes an amount; usage is refunded by a correction");
  Result<Balance> balance = client.free(client.quota(names.front()), amounts.front(), options);
  // The name and the key were checked, so it is the quota's kind.
  if (balance.status() == Status::invalid)
    throw Error(
        Status::invalid,
        "cannot free " + text::quote(names.front()) +
            ": only a capacity can be freed, and not a tenant's budget in a fleet that has a prepaid plan");
  return balance;
}

Outcome Call::commit(Hold& hold) const {
  return usage.empty() ? hold.commit(amounts) : hold.commit_usage(views_of<Quantity>(usage), amounts);
}

Outcome Call::progress(Hold& hold) const {
  return usage.empty() ? hold.progress(amounts) : hold.progress_usage(views_of<Quantity>(usage), amounts);
}

std::string to_packet(std::uint64_t ticket, const Order& order) {
  const auto& [op, id, call, key, ttl_ms, wait_ms, reserve_again, wants_fields] = order;
  return to_json_text(Json::array({ticket, op, id, call.names, call.amounts, call.usage, call.dimensions, key,
                                   ttl_ms, wait_ms, reserve_again, wants_fields}));
}

std::pair<std::uint64_t, Order> order_in(std::string_view packet) {
  const Json in = Json::parse(packet);
  return {in.at(0), Order{in.at(1),
                          in.at(2),
                          {in.at(3), in.at(4), in.at(5), in.at(6)},
                          in.at(7),
                          in.at(8),
                          in.at(9),
                          in.at(10),
                          in.at(11)}};
}

std::string to_packet(std::uint64_t ticket, const Answer& answer) {
  const auto& [is_known, limit, remaining, resets_at_ms] = answer.tightest;
  const Json fields = answer.grant.empty() ? answer.fields : Json::parse(answer.grant);
  return to_json_text(Json::array({ticket, fields, is_known, limit, remaining, resets_at_ms}));
}

std::pair<std::uint64_t, Answer> answer_in(std::string_view packet) {
  const Json in = Json::parse(packet);
  Answer answer{in.at(1), {in.at(2), in.at(3), in.at(4), in.at(5)}};
  if (!answer.fields.is_null()) answer.fields["status"] = answer.fields.at("status").get<std::string>();
  return {in.at(0), std::move(answer)};
}

}  // namespace allot::orders
