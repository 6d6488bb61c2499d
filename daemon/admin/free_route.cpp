#include "billing/pricing/catalog.hpp"
#include "daemon/admin/engine_tasks.hpp"
#include "daemon/admin/figures.hpp"
#include "daemon/admin/routes.hpp"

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
  // Freed units stay in this host's allowance, where the tenant's credit no longer backs them.
  if (config.fleet && engine.quotas.tenant_terms(quota).is_budget &&
      std::ranges::any_of(config.metering.catalog->plans,
                          [](const auto& plan) { return plan.second.prepaid; }))
    throw Refused("invalid", "a tenant's budget cannot be freed in a fleet that has a prepaid plan");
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

}  // namespace

void add_free_route(Dispatcher& dispatcher, core::Core& core) {
  dispatcher.route("free", Role::user, [&core](const Json& request, const Peer& peer, const Reply& reply) {
    const auto bytes = request.value("key", std::vector<std::uint8_t>());
    after_drain(core, reply,
                [name = text_of(request, "quota"), amount = whole_number(request, "amount"),
                 key = std::string(bytes.begin(), bytes.end()), peer,
                 reply](Engine& engine) { answer_free(engine, name, amount, key, peer, reply); });
  });
}

}  // namespace allot::server
