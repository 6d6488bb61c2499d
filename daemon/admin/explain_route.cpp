#include <fmt/core.h>

#include <allot/name.hpp>

#include "base/text/printable.hpp"
#include "base/text/units.hpp"
#include "daemon/admin/engine_tasks.hpp"
#include "daemon/admin/figures.hpp"
#include "daemon/admin/routes.hpp"

namespace allot::server {
namespace {

using engine::Engine;

// A lent rate is served as a capacity.
std::string describe_rule(config::Rule rule) {
  rule.kind = kind_shown(rule);
  return rule.describe();
}

std::string describe_override(const engine::Context& context, const ledger::LimitSet& set) {
  const std::string until =
      set.until_ms == 0 ? "" : " until " + text::format_time(context.wall(set.until_ms));
  return fmt::format("an override by {}{}{}{}", set.actor, until, set.reason.empty() ? "" : ": ", set.reason);
}

Json origins_of(const Engine& engine, std::uint32_t quota) {
  const config::Rule& rule = *engine.quotas.rule(quota);
  Json origins = Json::array();
  std::vector<std::string_view> overridden;
  if (const ledger::Override* set =
          engine.quotas.override_for(engine.context.ledger_state.account(quota).name, rule)) {
    if (set->rate_units != 0) overridden.emplace_back("rate");
    overridden.emplace_back(kind_shown(rule) == config::QuotaKind::rate ? "burst" : "limit");
    for (const std::string_view key : overridden)
      origins.push_back(
          {{"key", key}, {"quota", nullptr}, {"place", describe_override(engine.context, *set)}});
  }
  for (const config::Origin& origin : rule.origins) {
    if (std::ranges::count(overridden, origin.key) == 0)
      origins.push_back({{"key", origin.key}, {"quota", origin.quota}, {"place", origin.place}});
  }
  return origins;
}

std::pair<std::string_view, Json> status_and_reason(shm::ResultCode code) {
  switch (code) {
    case shm::ResultCode::never_fits:
      return {"never_fits", "the amount is above the limit"};
    case shm::ResultCode::over_limit:
      return {"exhausted", "too little is left"};
    case shm::ResultCode::queued:
      return {"exhausted", "others are waiting for it"};
    case shm::ResultCode::guaranteed:
      return {"exhausted", "what is left is guaranteed to others"};
    case shm::ResultCode::over_share:
      return {"exhausted", "the next level has its share, and others want theirs"};
    case shm::ResultCode::elsewhere:
      return {"elsewhere", "another host is its home"};
    case shm::ResultCode::cut_off:
      return {"unavailable", "its allowance is spent, and its lender does not answer"};
    case shm::ResultCode::suspended:
      return {"unavailable", "metered usage is too far behind"};
    default:
      return {"ok", nullptr};
  }
}

// Empty unless it is a prepaid tenant's budget.
std::optional<std::uint64_t> credit_left(const Engine& engine, std::uint32_t quota) {
  const std::optional<std::uint64_t> credit = engine.quotas.tenant_terms(quota).credit;
  if (!credit) return std::nullopt;
  const ledger::Account& account = engine.context.ledger_state.account(quota);
  return engine::saturating_sub(*credit, engine.quotas.ever_spent(quota) + account.reserved);
}

std::pair<std::string_view, Json> verdict_at(const Engine& engine, std::uint32_t quota, shm::ResultCode code,
                                             std::uint64_t amount) {
  if (code == shm::ResultCode::suspended && engine.quotas.tenant_terms(quota).inactive)
    return {"forbidden", "the tenant is suspended or has ended, or its plan is not in the config"};
  if (code == shm::ResultCode::over_limit && amount > credit_left(engine, quota).value_or(UINT64_MAX))
    return {"exhausted", "too little of the tenant's credit is left"};
  return status_and_reason(code);
}

void add_levels(Engine& engine, const shm::Item& item, std::uint64_t since_ms, Json& answer) {
  const engine::Context& context = engine.context;
  const auto root = std::ssize(answer["levels"]);
  engine::for_each_level(
      context.ledger_state, item, [&](std::uint32_t quota, unsigned depth, shm::Kind kind) {
        shm::LevelRefusal level_refusal =
            shm::obstacle_at(context.segment, {item, false}, depth, 0, context.now);
        // A reserve would ask the lender again; this goes by what it last said.
        if (level_refusal.code == shm::ResultCode::no_allowance && engine.allowances.lends(quota) &&
            item.amount > level_refusal.available)
          level_refusal.code = shm::ResultCode::over_limit;
        const auto [status, reason] = verdict_at(engine, quota, level_refusal.code, item.amount);
        Json level = quota_row(engine, quota);
        level.update({{"available",
                       shm::standing_of(context.segment, context.segment.records[quota], kind, context.now)
                           .available()},
                      {"rule", describe_rule(*engine.quotas.rule(quota))},
                      {"origins", origins_of(engine, quota)},
                      {"refused", refusal_rows(engine, context.ledger_state.account(quota).name, since_ms)},
                      {"verdict", status},
                      {"reason", reason}});
        if (const std::optional<std::uint64_t> credit = credit_left(engine, quota)) level["credit"] = *credit;
        // From the leaf up, so the highest level that refuses is named, as a reserve would name it.
        if (status == "never_fits" || (status != "ok" && answer["status"] != "never_fits"))
          answer.update({{"status", status}, {"quota", level["quota"]}});
        answer["levels"].insert(answer["levels"].begin() + root, std::move(level));
      });
}

// A tiered price has a shared record that leads to the tenant's.
void require_records(Engine& engine, std::uint32_t budget, const billing::PriceName& name,
                     shm::UnitPrice price) {
  std::string record = '/' + quota_name({name.meter});
  for (const auto& [key, value] : name.dimensions)
    record += '/' + quota_name({fmt::format("{}={}", key, value)});
  const bool has_own_prices = engine.quotas.tenant_terms(budget).own_prices;
  bool has_room = has_own_prices || engine.registry.has_dimension_room(record, budget);
  if (has_own_prices || price.has(shm::UnitPrice::kTiered))
    has_room &=
        engine.registry.has_dimension_room(record.append(shm::kBeforeBudget).append(name.budget), budget);
  if (!has_room)
    throw Refused("table_full", "the bound on dimensions' values that no price names has been reached");
}

// As a client would price it now.
std::uint64_t cost_of_usage(Engine& engine, std::uint32_t quota, const Json& request) {
  billing::PriceName name{.budget = engine.context.ledger_state.account(quota).name};
  if (!engine.quotas.tenant_terms(quota).is_budget)
    throw Refused("invalid", text::quote(name.budget) + " is not a tenant's budget, so it takes no usage");
  const Json dimensions = request.value("dimensions", Json::object());
  for (const auto& [key, value] : dimensions.items()) name.dimensions[key] = text_of(dimensions, key.c_str());
  shm::u128 parts = 0;
  for (const auto& [meter, given] : request.at("usage").items()) {
    const std::uint64_t quantity = whole_number(request.at("usage"), meter.c_str());
    if (quantity > shm::kMaxAmount) throw Refused("invalid", "too much usage of " + text::quote(meter));
    name.meter = meter;
    const engine::ListedPrice price = engine::price_of(engine.context, *engine.context.config, name);
    if (price.unit.has(shm::UnitPrice::kEnded))
      throw Refused("unpriced", "no price covers that usage of " + text::quote(meter));
    require_records(engine, quota, name, price.unit);
    parts += price.parts_for(quantity);
  }
  return shm::cost_of(parts);
}

// What an amount of a prepaid tenant's metered quota also takes of its budget.
std::pair<std::uint32_t, std::uint64_t> cost_on_credit(Engine& engine, std::uint32_t quota,
                                                       std::uint64_t amount) {
  const std::string name = engine.context.ledger_state.account(quota).name;
  const engine::ListedPrice price = engine::price_of_metered(engine.context, *engine.context.config, name);
  if (price.unit.has(shm::UnitPrice::kEnded))
    throw Refused("unpriced", "no price covers the usage of " + text::quote(name));
  return {
      open_quota(engine, billing::quota_for(engine.context.config->metering.catalog->budget, price.tenant)),
      shm::cost_of(price.parts_for(amount))};
}

void answer_explain(Engine& engine, const Json& request, const Reply& reply) {
  const std::uint64_t since_ms =
      request.contains("since_ms") ? whole_number(request, "since_ms") : kDefaultRefusalSpanMs;
  const std::uint32_t quota = open_quota(engine, text_of(request, "quota"));
  const std::uint64_t amount = request.contains("usage")
                                   ? cost_of_usage(engine, quota, request)
                                   : std::min(whole_number(request, "amount"), shm::kMaxAmount + 1);
  std::vector<std::pair<std::uint32_t, std::uint64_t>> asked{{quota, amount}};
  if (engine.quotas.tenant_terms(quota).needs_credit) asked.push_back(cost_on_credit(engine, quota, amount));
  engine.context.recorder.after_write([&engine, asked, since_ms, reply] {
    Json answer = {
        {"status", "ok"}, {"quota", nullptr}, {"amount", asked[0].second}, {"levels", Json::array()}};
    for (const auto& [each, units] : asked) {
      if (engine.quotas.rule(each) == nullptr)
        return reply(failure("unknown_quota", "the quota has just left the config"));
      add_levels(engine, engine.quotas.item(each, units), since_ms, answer);
    }
    reply(answer);
  });
}

}  // namespace

void add_explain_route(Dispatcher& dispatcher, core::Core& core) {
  dispatcher.route("explain", Role::user, [&core](const Json& request, const Peer&, const Reply& reply) {
    after_drain(core, reply, [request, reply](Engine& engine) { answer_explain(engine, request, reply); });
  });
}

}  // namespace allot::server
