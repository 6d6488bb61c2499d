#include <fmt/core.h>

#include "base/text/printable.hpp"
#include "daemon/admin/engine_tasks.hpp"
#include "daemon/admin/figures.hpp"
#include "daemon/clock/wall_clock.hpp"
#include "daemon/tenants/routes.hpp"

namespace allot::tenants {
namespace {

using engine::Engine;

constexpr std::size_t kMaxOverridesPerQuota = 16;
constexpr std::size_t kOverriddenQuotasPerPage = 500;
// So that a large request holds up no round of the engine for long.
constexpr std::size_t kLimitsPerTask = 2000;

// A token with no quotas of its own has those of its tenants.
bool is_in_reach(const config::Principal& caller, const config::Config& config, const std::string& quota) {
  const std::string_view tenant = config.metering.rules ? config.metering.rules->tenant_of(quota) : "";
  if (caller.quotas.empty())
    return caller.has_all_tenants() ? tenant.empty() || caller.has_tenant(tenant)
                                    : !tenant.empty() && caller.has_tenant(tenant);
  return caller.has_quota(quota) && (tenant.empty() || caller.tenants.empty() || caller.has_tenant(tenant));
}

std::string quota_in_reach(const OperatorCall& call, const Json& fields) {
  std::string quota = server::text_of(fields, "quota");
  if (const std::optional<std::string> problem = config::name_problem(quota))
    throw Refused("invalid", fmt::format("{} is not a quota's name: {}", text::quote(quota), *problem));
  if (!is_in_reach(call.caller, *call.hosted.core.config(), quota))
    throw Refused("forbidden", "this token may not use " + text::quote(quota));
  return quota;
}

std::shared_ptr<const config::Rule> present_rule(const OperatorCall& call, const std::string& quota) {
  return call.hosted.core.config()->rule_for(quota, {&call.hosted.core.tenants(), wall_clock::now_ms()});
}

// In quotes, a budget's is money.
std::uint64_t limit_in(const Json& fields, const config::Rule& rule) {
  const bool is_text = fields.contains("limit") && fields["limit"].is_string();
  const std::uint64_t limit = !is_text ? server::whole_number(fields, "limit")
                              : rule.is_budget()
                                  ? text::parse_money(server::text_of(fields, "limit"), rule.money_places)
                                  : text::parse_amount(server::text_of(fields, "limit"));
  if (limit > shm::kMaxAmount)
    throw Refused("invalid", fmt::format("a limit must be from 0 to {}", rule.amount_text(shm::kMaxAmount)));
  return limit;
}

LimitChange unsetting(const OperatorCall& call, const Json& fields) {
  LimitChange change{.quota = quota_in_reach(call, fields),
                     .actor = call.actor,
                     .reason = server::text_of(fields, "reason", "")};
  const std::shared_ptr<const config::Config> config = call.hosted.core.config();
  if (!config->domain.empty() && config->domains->is_pool(change.quota))
    throw Refused("invalid", "this quota is a pool, with one limit for all domains; name no domain");
  return change;
}

LimitChange setting(const OperatorCall& call, const Json& fields) {
  LimitChange change = unsetting(call, fields);
  // It would make a quota whose name has a star in it, and leave the template as it was.
  if (std::ranges::count(config::name_parts(change.quota), "*") != 0)
    throw Refused("invalid",
                  "an override is for one quota; to change a template, edit the config and reload");
  const std::shared_ptr<const config::Rule> rule = present_rule(call, change.quota);
  if (!rule) throw Refused("unknown_quota", "no quota or template matches " + change.quota);
  if (fields.contains("rate")) {
    const config::WrittenRate written = config::parse_rate(server::text_of(fields, "rate"));
    if (rule->rate.units == 0)
      throw Refused("invalid", fmt::format("this quota is a {}, so it takes an amount and not a rate",
                                           to_string(rule->kind)));
    std::tie(change.rate, change.limit) = std::tie(written.rate, written.count);
  }
  if (fields.contains("burst")) {
    if (rule->rate.units == 0 || fields.contains("limit"))
      throw Refused("invalid", "`burst` is a rate's `limit`, so give one of them");
    change.limit = limit_in({{"limit", fields["burst"]}}, *rule);
  }
  if (fields.contains("limit") || !change.limit) change.limit = limit_in(fields, *rule);
  if (fields.contains("ttl_ms")) {
    const std::uint64_t ttl_ms = server::whole_number(fields, "ttl_ms");
    if (ttl_ms == 0 || ttl_ms > 100 * shm::kMaxTtlMs)
      throw Refused("invalid", "an override lasts from 1 ms to 100 years");
    change.until_wall_ms = wall_clock::now_ms() + static_cast<std::int64_t>(ttl_ms);
  }
  return change;
}

// Any other quota is this host's own business.
bool is_fleets(const OperatorCall& call, const std::string& quota) {
  const std::shared_ptr<const config::Config> config = call.hosted.core.config();
  const std::shared_ptr<const config::Rule> rule = present_rule(call, quota);
  return call.fleet != nullptr && ((rule && rule->scope == config::Scope::fleet) ||
                                   (config->metering.rules && config->metering.rules->is_sold(quota)));
}

void check_change(Engine& engine, const LimitChange& change) {
  const ledger::LedgerState& ledger_state = engine.context.ledger_state;
  // An override can be taken off a quota that has since left the config.
  if (!change.limit && !ledger_state.overrides().contains(change.quota) &&
      !engine.context.rule_for(change.quota))
    throw Refused("unknown_quota", "no quota or template matches " + change.quota);
  const std::uint64_t until_ms = as_override(engine.context, change).set.until_ms;
  const auto stays = [&](const ledger::Override& older) { return older.outlasts(until_ms); };
  if (std::cmp_greater_equal(std::ranges::count_if(ledger_state.overrides_of(change.quota), stays),
                             kMaxOverridesPerQuota)) {
    throw Refused("invalid",
                  fmt::format("a quota may have {} overrides that end one after another; unset them first",
                              kMaxOverridesPerQuota));
  }
}

void change_limits(const OperatorCall& call, const std::vector<LimitChange>& changes) {
  change_ledger(call.hosted.core, [changes](Engine& engine) {
    for (const LimitChange& change : changes) check_change(engine, change);
  });
  std::vector<LimitChange> shared;
  std::vector<std::vector<LimitChange>> own;
  for (const LimitChange& change : changes) {
    if (own.empty() || own.back().size() == kLimitsPerTask) own.emplace_back();
    (is_fleets(call, change.quota) ? shared : own.back()).push_back(change);
  }
  if (!shared.empty()) call.fleet->change_limits(shared);
  for (const std::vector<LimitChange>& part : own) {
    change_ledger(call.hosted.core, [part, on_limit = call.hosted.on_limit](Engine& engine) {
      for (const LimitChange& change : part) {
        engine.adjustments.set_limits(std::array{as_override(engine.context, change)});
        engine.context.recorder.end_frame_if_large();
      }
      on_limit(engine);
    });
  }
}

void add_overrides(const engine::Context& context, const std::string& name, Json& rows) {
  const std::shared_ptr<const config::Rule> rule = context.rule_for(name);
  bool in_force = true;
  for (const ledger::Override& set : context.ledger_state.overrides_of(name)) {
    rows.push_back(
        {{"quota", name},
         {"limit", *set.limit},
         {"rate",
          set.rate_units != 0 ? Json(config::RateRule{set.rate_units, set.rate_period_ms}.text()) : Json()},
         {"until", set.until_ms != 0 ? Json(text::format_time(context.wall(set.until_ms))) : Json()},
         {"in_force", std::exchange(in_force, false)},
         {"actor", set.actor},
         {"reason", set.reason}});
    if (rule && rule->is_budget()) rows.back()["money_places"] = rule->money_places;
  }
}

Json limit_now(const OperatorCall& call, const std::string& name) {
  return call.hosted.core.call<Json>([name](Engine& engine, const auto& done) {
    Json answer{{"quota", name}, {"limit", nullptr}, {"overrides", Json::array()}};
    add_overrides(engine.context, name, answer["overrides"]);
    if (const std::shared_ptr<const config::Rule> rule = engine.context.rule_for(name)) {
      const ledger::Override* const set = engine.quotas.override_for(name, *rule);
      const config::RateRule rate =
          set && set->rate_units != 0 ? config::RateRule{set->rate_units, set->rate_period_ms} : rule->rate;
      answer["limit"] = set ? *set->limit : rule->limit;
      if (rate.units != 0) answer["rate"] = rate.text();
      if (rule->is_budget()) answer["money_places"] = rule->money_places;
    }
    done(answer);
  });
}

template <LimitChange (*Read)(const OperatorCall&, const Json&)>
Json change_limit(const OperatorCall& call) {
  const LimitChange change = Read(call, call.request);
  change_limits(call, {change});
  return limit_now(call, change.quota);
}

Json set_limits(const OperatorCall& call) {
  std::vector<LimitChange> changes;
  std::set<std::string> named;
  for (const Json& fields : call.batch("limits")) try {
      server::allow_only(fields, {"quota", "limit", "rate", "burst", "ttl_ms", "reason"});
      if (!named.insert(changes.emplace_back(setting(call, fields)).quota).second)
        throw Refused("invalid", "its quota is named twice");
    } catch (const Refused& error) {
      throw Refused(error.status, fmt::format("limit {} of the request: {}", named.size() + 1, error.what()));
    }
  change_limits(call, changes);
  return {{"changed", changes.size()}};
}

// Its `next` is never a name that is out of reach.
Json page_of_overrides(const OperatorCall& call, const std::string& prefix) {
  return call.hosted.core.call<Json>([prefix, after = server::text_of(call.request, "after", ""),
                                      caller = call.caller](Engine& engine, const auto& done) {
    const ledger::Overrides::ByName& overrides = engine.context.ledger_state.overrides();
    Json page{{"rows", Json::array()}, {"next", nullptr}};
    std::size_t looks = 0;
    for (auto next = after < prefix ? overrides.lower_bound(prefix) : overrides.upper_bound(after);
         next != overrides.end() && next->first.starts_with(prefix) && page["next"].is_null(); ++next) {
      if (!is_in_reach(caller, *engine.context.config, next->first)) continue;
      if (server::is_listed_under(next->first, prefix))
        add_overrides(engine.context, next->first, page["rows"]);
      if (++looks == kOverriddenQuotasPerPage) page["next"] = next->first;
    }
    done(page);
  });
}

Json list_limits(const OperatorCall& call) {
  return page_of_overrides(call, server::text_of(call.request, "prefix", ""));
}

Json show_limit(const OperatorCall& call) {
  const std::string quota = quota_in_reach(call, call.request);
  Json answer = limit_now(call, quota);
  if (answer["limit"].is_null() && answer["overrides"].empty())
    throw Refused("unknown_quota", "no quota or template matches " + quota);
  return answer;
}

}  // namespace

engine::Adjustments::LimitChange as_override(const engine::Context& context, const LimitChange& change) {
  const std::int64_t until_ms =
      std::max<std::int64_t>(change.until_wall_ms - context.ledger_state.wall_less_steady_ms(), 1);
  return {{change.quota, change.limit, change.until_wall_ms == 0 ? 0 : static_cast<std::uint64_t>(until_ms),
           change.actor, change.reason},
          change.rate};
}

std::span<const OperatorRoute> limit_routes() {
  using server::Role;
  static const std::vector<OperatorRoute> kRoutes{
      {"limit_list", "GET", "/v1/limits", nullptr, {"prefix", "after"}, list_limits, Role::user},
      {"limits_set", "POST", "/v1/limits", nullptr, {"limits"}, set_limits, Role::admin},
      {"limit_show", "GET", "/v1/limits/{*}", "quota", {}, show_limit, Role::user},
      {"limit_set",
       "PUT",
       "/v1/limits/{*}",
       "quota",
       {"limit", "rate", "burst", "ttl_ms", "reason"},
       change_limit<setting>,
       Role::admin},
      {"limit_unset", "DELETE", "/v1/limits/{*}", "quota", {"reason"}, change_limit<unsetting>, Role::admin},
  };
  return kRoutes;
}

}  // namespace allot::tenants
