#include "call.hpp"

namespace allot::node {
namespace {

template <class... Numbers>
std::array<double, sizeof...(Numbers)> doubles(Numbers... numbers) {
  return {static_cast<double>(numbers)...};
}

std::uint64_t whole(double number) { return static_cast<std::uint64_t>(static_cast<std::int64_t>(number)); }

struct UsageArguments {
  explicit UsageArguments(const Call& call) : meters(whole(call.frame.request.meter_count)) {
    const std::vector<std::string>& words = call.texts.words;
    for (std::size_t index = 0; index < meters; ++index)
      quantities.at(index) = {words.at(index).c_str(), whole(call.frame.request.quantities[index])};
    for (std::size_t index = meters; index + 1 < words.size(); index += 2)
      dimensions.at(dimension_count++) = {words[index].c_str(), words[index + 1].c_str()};
  }

  [[nodiscard]] allot_priced_usage of(const allot_quota* budget) const {
    return {budget, quantities.data(), meters, dimensions.data(), dimension_count};
  }

  std::size_t meters;
  std::size_t dimension_count = 0;
  std::array<allot_quantity, kMaxItems> quantities;
  std::array<allot_dimension, kMaxItems> dimensions;
};

void describe_state(Reply& reply) {
  reply.state = allot_hold_state(&reply.hold);
  reply.expires_at_ms = static_cast<double>(allot_hold_expires_at_ms(&reply.hold));
  reply.charged = allot_hold_charged(&reply.hold);
}

allot_status describe_hold(allot_status status, Reply& reply) {
  describe_state(reply);
  reply.replayed = allot_hold_replayed(&reply.hold);
  reply.available = static_cast<double>(allot_hold_available(&reply.hold));
  reply.version = static_cast<double>(allot_hold_version(&reply.hold));
  return status;
}

allot_status reserve(const Call& call, const allot_reserve_options& options) {
  auto& [request, reply] = call.frame;
  const std::size_t count = whole(request.count);
  std::array<allot_demand, kMaxItems> demands;
  for (std::size_t index = 0; index < count; ++index)
    demands[index] = {call.quotas[index], whole(request.amounts[index])};
  if (request.meter_count == 0)
    return allot_reserve_many(call.client, demands.data(), count, &options, &reply.hold, &call.refusal);
  const UsageArguments arguments(call);
  const allot_priced_usage usage = arguments.of(call.quotas[0]);
  return allot_reserve_usage(call.client, &usage, &demands[1], count - 1, &options, &reply.hold,
                             &call.refusal);
}

allot_status change_balance(const Call& call, const allot_reserve_options& options) {
  auto& [request, reply] = call.frame;
  allot_balance balance{.size = sizeof balance};
  allot_status status = ALLOT_OK;
  if (request.meter_count == 0) {
    const auto change = call.frame.operation() == Operation::free ? allot_free_units : allot_consume;
    status =
        change(call.client, call.quotas[0], whole(request.amounts[0]), &options, &balance, &call.refusal);
  } else {
    const UsageArguments arguments(call);
    const allot_priced_usage usage = arguments.of(call.quotas[0]);
    status = allot_consume_usage(call.client, &usage, &options, &balance, &call.refusal);
  }
  reply.replayed = static_cast<double>(balance.replayed);
  reply.available = static_cast<double>(balance.available);
  reply.version = static_cast<double>(balance.version);
  return status;
}

allot_status ask_for_units(const Call& call) {
  auto& [request, reply] = call.frame;
  std::array<allot_limit, kMaxItems> limits{};
  const allot_reserve_options options{
      .size = sizeof options,
      .ttl_ms = static_cast<std::int64_t>(request.ttl_ms),
      .wait_ms = call.stop != nullptr ? static_cast<std::int64_t>(request.wait_ms) : 0,
      .key = call.texts.key.empty() ? nullptr : call.texts.key.data(),
      .key_size = call.texts.key.size(),
      .bind_to_process = whole(request.bind_to_process),
      .reserve_again = whole(request.reserve_again),
      .limits = limits.data(),
      .stop = call.stop};
  const allot_status status = call.frame.operation() == Operation::reserve
                                  ? describe_hold(reserve(call, options), reply)
                                  : change_balance(call, options);
  for (std::size_t index = 0; index < whole(request.count); ++index)
    reply.limits[index] = doubles(limits[index].limit, limits[index].remaining, limits[index].resets_at_ms);
  return status;
}

allot_status query(const Call& call) {
  allot_usage usage{.size = sizeof usage};
  const allot_status status = allot_query(call.client, call.quotas[0], &usage, &call.refusal);
  call.frame.reply.usage = doubles(usage.limit, usage.committed, usage.reserved, usage.available,
                                   usage.version, usage.updated_at_ms, usage.resets_at_ms, usage.as_of_ms,
                                   usage.metered_as_of_ms, usage.queue_length, usage.stale);
  return status;
}

allot_status report_use(const Call& call) {
  auto& [request, reply] = call.frame;
  const bool is_final = call.frame.operation() == Operation::commit;
  const std::size_t count = whole(request.count);
  std::array<std::uint64_t, kMaxItems> amounts{};
  for (std::size_t index = 0; index < count; ++index) amounts.at(index) = whole(request.amounts[index]);
  if (request.meter_count != 0) {
    const UsageArguments usage(call);
    return (is_final ? allot_commit_usage : allot_progress_usage)(&reply.hold, usage.quantities.data(),
                                                                  usage.meters, amounts.data(), count);
  }
  if (is_final && count == 0) return allot_commit_all(&reply.hold);
  return (is_final ? allot_commit_many : allot_progress)(&reply.hold, amounts.data(), count);
}

allot_status dispatch(const Call& call) {
  auto& [request, reply] = call.frame;
  const std::string& key = call.texts.key;
  switch (call.frame.operation()) {
    case Operation::reserve:
    case Operation::consume:
    case Operation::free:
      return ask_for_units(call);
    case Operation::query:
      return query(call);
    case Operation::find:
      return describe_hold(allot_find(call.client, key.c_str(), &reply.hold), reply);
    case Operation::find_by_key:
      return describe_hold(
          allot_find_by_key(call.client, call.quotas[0], key.data(), key.size(), &reply.hold), reply);
    case Operation::commit:
    case Operation::progress:
      return report_use(call);
    case Operation::release:
      return allot_release(&reply.hold);
    case Operation::extend:
      return allot_extend(&reply.hold, static_cast<std::int64_t>(request.ttl_ms));
    default:
      return ALLOT_INVALID;
  }
}

}  // namespace

allot_status perform(const Call& call) {
  const allot_status status = dispatch(call);
  if (call.frame.is_on_hold()) describe_state(call.frame.reply);
  return status;
}

}  // namespace allot::node
