#include <fmt/core.h>

#include "base/text/units.hpp"
#include "daemon/admin/engine_tasks.hpp"
#include "daemon/admin/figures.hpp"
#include "daemon/admin/routes.hpp"

namespace allot::server {
namespace {

using engine::Engine;
using Freed = engine::Adjustments::Freed;

constexpr std::size_t kMaxOverridesPerQuota = 16;
constexpr std::size_t kOverriddenQuotasPerPage = 500;

void answer_free(Engine& engine, const std::string& name, std::uint64_t amount, const std::string& key,
                 const Peer& peer, const Reply& reply) {
  const std::uint32_t quota = open_quota(engine, name);
  const config::Config& config = *engine.context.config;
  if (!config.domains->may_spend(config.domain, name) && role_of(peer, config.access) != Role::admin)
    throw Refused("forbidden", "a domain frees its own quotas, and not the pools above them");
  if (engine.quotas.kind(quota) != shm::Kind::capacity)
    throw Refused("invalid", "only a capacity can be freed");
  const Freed freed = engine.adjustments.free(quota, amount, key, peer.describe());
  if (freed == Freed::key_conflict) throw Refused("key_conflict", "this key has freed another amount");
  if (freed == Freed::keys_full)
    throw Refused("table_full", "no room for another key; raise `capacity` in [keys]");
  engine.after_effect([&engine, item = engine.quotas.item(quota, 0), freed, reply] {
    const shm::Segment& segment = engine.context.segment;
    reply({{"status", freed == Freed::exceeds_usage ? "exceeds_usage" : "ok"},
           {"available", shm::available_along(segment, item, engine.context.now)},
           {"version", segment.records[item.quota].version()},
           {"replayed", freed == Freed::replayed}});
  });
}

void check_override(const config::Config& config, const ledger::LimitSet& change) {
  // It would make a quota whose name has a star in it, and leave the template as it was.
  if (change.limit && std::ranges::count(config::name_parts(change.name), "*") != 0)
    throw Refused("invalid",
                  "an override is for one quota; to change a template, edit the config and reload");
  if (!config.domain.empty() && config.domains->is_pool(change.name))
    throw Refused("invalid", "this quota is a pool, with one limit for all domains; name no domain");
  if (const auto rule = config.rule_for(change.name);
      change.limit && rule && rule->scope == config::Scope::fleet)
    throw Refused("invalid", "this limit is the fleet's; change the config, and run `allot fleet apply`");
}

Json rate_or_null(config::RateRule rate) { return rate.units != 0 ? Json(rate.text()) : Json(); }

void check_room_for(const Engine& engine, const ledger::LimitSet& change) {
  const auto stays = [&](const ledger::Override& older) { return older.outlasts(change.until_ms); };
  const auto staying = std::ranges::count_if(engine.context.ledger_state.overrides_of(change.name), stays);
  if (static_cast<std::size_t>(staying) >= kMaxOverridesPerQuota)
    throw Refused("invalid",
                  fmt::format("a quota may have {} overrides that end one after another; unset them first",
                              kMaxOverridesPerQuota));
}

Json limit_answer(const Engine& engine, const std::string& name) {
  Json answer{{"status", "ok"}, {"quota", name}, {"limit", nullptr}};
  const std::shared_ptr<const config::Rule> configured = engine.context.config->rule_for(name);
  const std::optional<std::uint32_t> quota = engine.context.ledger_state.find(name);
  const config::Rule* rule = quota ? engine.quotas.rule(*quota) : configured.get();
  if (rule != nullptr) answer["limit"] = rule->limit;
  if (rule != nullptr && rule->rate.units != 0) answer["rate"] = rule->rate.text();
  return answer;
}

// A `ttl_ms` of zero is for ever, and a rate of no units is none.
void change_limit(core::Core& core, ledger::LimitSet change, config::RateRule rate, std::uint64_t ttl_ms,
                  const Reply& reply, const core::Core::Task& on_limit) {
  check_override(*core.config(), change);
  after_drain(
      core, reply, [change = std::move(change), rate, ttl_ms, reply, on_limit](Engine& engine) mutable {
        // An override can be taken off a quota that has since left the config.
        if (change.limit || !engine.context.ledger_state.overrides().contains(change.name)) {
          const config::QuotaKind kind = kind_shown(*engine.quotas.rule(open_quota(engine, change.name)));
          if (rate.units != 0 && kind != config::QuotaKind::rate)
            throw Refused("invalid", fmt::format("this quota is a {}, so it takes an amount and not a rate",
                                                 to_string(kind)));
        }
        if (ttl_ms != 0) change.until_ms = engine.context.now.ms + ttl_ms;
        check_room_for(engine, change);
        if (rate.units != 0) {
          engine.adjustments.set_rate({change, rate.units, rate.period_ms});
        } else {
          engine.adjustments.set_limit(change);
        }
        on_limit(engine);
        engine.after_effect([reply, answer = limit_answer(engine, change.name)] { reply(answer); });
      });
}

Json page_of_overrides(const engine::Context& context, const std::string& prefix, const std::string& after) {
  const ledger::Overrides::ByName& overrides = context.ledger_state.overrides();
  Json rows = Json::array();
  std::size_t looks = 0;
  for (auto next = after < prefix ? overrides.lower_bound(prefix) : overrides.upper_bound(after);
       next != overrides.end() && next->first.starts_with(prefix); ++next) {
    const std::string& name = next->first;
    bool in_force = true;
    for (const ledger::Override& set : context.ledger_state.overrides_of(name)) {
      if (!is_listed_under(name, prefix)) break;
      rows.push_back(
          {{"quota", name},
           {"limit", *set.limit},
           {"rate", rate_or_null({set.rate_units, set.rate_period_ms})},
           {"until", set.until_ms != 0 ? Json(text::format_time(context.wall(set.until_ms))) : Json()},
           {"in_force", std::exchange(in_force, false)},
           {"actor", set.actor},
           {"reason", set.reason}});
    }
    if (++looks == kOverriddenQuotasPerPage)
      return {{"status", "ok"}, {"rows", std::move(rows)}, {"next", name}};
  }
  return {{"status", "ok"}, {"rows", std::move(rows)}, {"next", nullptr}};
}

ledger::LimitSet attributed(const Json& request, const Peer& peer) {
  return {.name = text_of(request, "quota"),
          .actor = text_of(request, "actor", peer.describe()),
          .reason = text_of(request, "reason", "")};
}

std::uint64_t limit_in(const Json& request) {
  const std::uint64_t limit = whole_number(request, "limit");
  if (limit > shm::kMaxAmount)
    throw Refused("invalid", fmt::format("a limit must be from 0 to {}", shm::kMaxAmount));
  return limit;
}

config::WrittenRate rate_in(const Json& request) try {
  return request.contains("rate") ? config::parse_rate(text_of(request, "rate")) : config::WrittenRate{};
} catch (const text::BadInput& error) {
  throw Refused("invalid", error.what());
}

std::uint64_t ttl_ms_in(const Json& request) {
  if (!request.contains("ttl_ms")) return 0;
  const std::uint64_t ttl_ms = whole_number(request, "ttl_ms");
  if (ttl_ms == 0 || ttl_ms > 100 * shm::kMaxTtlMs)
    throw Refused("invalid", "an override lasts from 1 ms to 100 years");
  return ttl_ms;
}

}  // namespace

void add_change_routes(Dispatcher& dispatcher, core::Core& core, const core::Core::Task& on_limit) {
  dispatcher.route("free", Role::user, [&core](const Json& request, const Peer& peer, const Reply& reply) {
    const auto bytes = request.value("key", std::vector<std::uint8_t>());
    after_drain(core, reply,
                [name = text_of(request, "quota"), amount = whole_number(request, "amount"),
                 key = std::string(bytes.begin(), bytes.end()), peer,
                 reply](Engine& engine) { answer_free(engine, name, amount, key, peer, reply); });
  });
  dispatcher.route(
      "limit_set", Role::admin, [&core, on_limit](const Json& request, const Peer& peer, const Reply& reply) {
        ledger::LimitSet change = attributed(request, peer);
        const config::WrittenRate written = rate_in(request);
        change.limit = written.count != 0 && !request.contains("limit") ? written.count : limit_in(request);
        change_limit(core, std::move(change), written.rate, ttl_ms_in(request), reply, on_limit);
      });
  dispatcher.route("limit_unset", Role::admin,
                   [&core, on_limit](const Json& request, const Peer& peer, const Reply& reply) {
                     change_limit(core, attributed(request, peer), {}, 0, reply, on_limit);
                   });
  dispatcher.route("limit_list", Role::user, [&core](const Json& request, const Peer&, const Reply& reply) {
    core.post([prefix = text_of(request, "prefix", ""), after = text_of(request, "after", ""),
               reply](Engine& engine) { reply(page_of_overrides(engine.context, prefix, after)); });
  });
}

}  // namespace allot::server
