#include <fmt/core.h>

#include "daemon/control/engine_tasks.hpp"
#include "daemon/control/routes.hpp"

namespace allot::server {
namespace {

using engine::Engine;
using Freed = engine::Adjustments::Freed;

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

// A `ttl_ms` of zero is for ever.
void change_limit(core::Core& core, ledger::LimitSet change, std::uint64_t ttl_ms, const Reply& reply,
                  const core::Core::Task& on_limit) {
  check_override(*core.config(), change);
  after_drain(core, reply, [change = std::move(change), ttl_ms, reply, on_limit](Engine& engine) mutable {
    // An override can be taken off a quota that has since left the config.
    if (change.limit || !engine.context.books.overrides().contains(change.name))
      open_quota(engine, change.name);
    if (ttl_ms != 0) change.until_ms = engine.context.now.ms + ttl_ms;
    engine.adjustments.set_limit(change);
    on_limit(engine);
    const std::shared_ptr<const config::Rule> rule = engine.context.config->rule_for(change.name);
    const Json limit = change.limit ? Json(*change.limit) : rule ? Json(rule->limit) : Json();
    engine.after_effect([reply, answer = Json{{"status", "ok"}, {"quota", change.name}, {"limit", limit}}] {
      reply(answer);
    });
  });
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

std::uint64_t ttl_ms_in(const Json& request) {
  if (!request.contains("ttl_ms")) return 0;
  const std::uint64_t ttl_ms = whole_number(request, "ttl_ms");
  if (ttl_ms == 0 || ttl_ms > 100 * shm::kMaxTtlMs)
    throw Refused("invalid", "an override lasts from 1 ms to 100 years");
  return ttl_ms;
}

}  // namespace

void add_change_routes(Desk& desk, core::Core& core, const core::Core::Task& on_limit) {
  desk.route("free", Role::user, [&core](const Json& request, const Peer& peer, const Reply& reply) {
    const auto bytes = request.value("key", std::vector<std::uint8_t>());
    after_drain(core, reply,
                [name = text_of(request, "quota"), amount = whole_number(request, "amount"),
                 key = std::string(bytes.begin(), bytes.end()), peer,
                 reply](Engine& engine) { answer_free(engine, name, amount, key, peer, reply); });
  });
  desk.route("limit_set", Role::admin,
             [&core, on_limit](const Json& request, const Peer& peer, const Reply& reply) {
               ledger::LimitSet change = attributed(request, peer);
               change.limit = limit_in(request);
               change_limit(core, std::move(change), ttl_ms_in(request), reply, on_limit);
             });
  desk.route("limit_unset", Role::admin,
             [&core, on_limit](const Json& request, const Peer& peer, const Reply& reply) {
               change_limit(core, attributed(request, peer), 0, reply, on_limit);
             });
}

}  // namespace allot::server
