#include "daemon/domains/site_routes.hpp"

#include <spdlog/spdlog.h>

#include "daemon/domains/door.hpp"
#include "ledger/log/prune.hpp"
#include "ledger/text/printable.hpp"

namespace allot::domains {
namespace {

using server::Json;
using server::Peer;
using server::Refused;
using server::Reply;
using server::Role;

void attach(core::Core& core, const Json& request, const Peer& peer, const Reply& reply) {
  if (const std::uint64_t layout = server::whole_number(request, "layout"); layout != shm::kLayoutVersion) {
    throw Refused(
        "invalid",
        fmt::format(
            "this client was built for layout version {}, and the daemon's segment has layout version {}",
            layout, shm::kLayoutVersion));
  }
  std::vector<shm::Descriptor> files;
  for (shm::Descriptor& file : core.open_segment()) {
    if (!file) throw Refused("unavailable", "the daemon is out of descriptors");
    files.push_back(std::move(file));
  }
  const std::chrono::nanoseconds now = std::chrono::steady_clock::now().time_since_epoch();
  reply({{"status", "ok"}, {"monotonic_ns", now.count()}, {"pid", peer.pid}}, std::move(files));
}

// Tells an admin which domain to attach to for these quotas. Anyone else has no choice, and learns nothing.
Json locate(const config::Config& config, const Json& request, const Peer& peer) {
  const auto quotas = request.at("quotas").get<std::vector<std::string>>();
  const config::Domains& domains = *config.domains;
  if (server::role_of(peer, config.access) == Role::admin)
    return {{"status", "ok"}, {"domain", site_for(domains, quotas)}};
  for (const std::string& quota : quotas) {
    if (request.value("spend", false) && domains.serves(config.domain, quota) &&
        !domains.may_spend(config.domain, quota))
      throw Refused("forbidden",
                    text::quote(quota) + " is a pool above this domain's quotas; name one of those");
  }
  return {{"status", "ok"}, {"domain", ""}};
}

Json domain_rows(const Hosting& hosting) {
  const std::shared_ptr<const config::Config> config = hosting.config();
  Json rows = Json::array();
  for (const config::Domain& domain : config->domains->all()) {
    const server::Site& site = hosting.site(domain.name);
    rows.push_back({{"domain", domain.name},
                    {"users", domain.users},
                    {"groups", domain.groups},
                    {"quotas", domain.prefixes},
                    {"data_dir", site.data_dir},
                    {"available", !site.core.is_down()},
                    {"pools", hosting.pools_of(site)}});
  }
  return {{"status", "ok"}, {"rows", std::move(rows)}};
}

void apply_retention(core::Core& core) {
  const config::LedgerSettings settings = core.config()->ledger;
  if ((!settings.keep_for && !settings.keep_bytes) || core.is_down()) return;
  using Bounds = std::tuple<std::uint64_t, std::uint64_t, log::Position>;
  auto [now_ms, last_key_ms, keep_from] = core.call<Bounds>([](engine::Engine& engine, const auto& done) {
    const std::uint64_t pin = engine.context.books.cursor(server::kRetentionPin);
    done({engine.context.now.ms, engine.context.books.last_key_ms(), pin == 0 ? UINT64_MAX : pin});
  });
  // A new segment reads the keys that are still remembered from the events that have them.
  const std::int64_t keys_since_ms =
      static_cast<std::int64_t>(now_ms) - core.config()->keys.retention.count();
  if (last_key_ms != 0 && static_cast<std::int64_t>(last_key_ms) >= keys_since_ms) {
    log::Reader reader(core.ledger_dir());
    reader.seek_time(keys_since_ms);
    keep_from = std::min(keep_from, reader.position());
  }
  const log::Retention retention{settings.keep_for, settings.keep_bytes, settings.archive.value_or(""),
                                 keep_from};
  for (const std::string& file :
       log::prune(core.ledger_dir(), retention, static_cast<std::int64_t>(now_ms)).files) {
    spdlog::info("{} {}", settings.archive ? "archived" : "removed", file);
  }
}

}  // namespace

void add_site_routes(server::Server& server, const Hosting& hosting) {
  for (const server::Site& site : hosting.sites()) {
    server::Desk& desk = server.desk(site.domain);
    core::Core& core = site.core;
    desk.route("attach", Role::user, [&core](const Json& request, const Peer& peer, const Reply& reply) {
      attach(core, request, peer, reply);
    });
    desk.route("locate", Role::user, [&core](const Json& request, const Peer& peer, const Reply& reply) {
      reply(locate(*core.config(), request, peer));
    });
    server::add_fate_route(desk, core);
    desk.repeat(std::chrono::seconds(1), [&core] { apply_retention(core); });
  }
  server.route("domains", Role::admin,
               [&hosting](const Json&, const Peer&, const Reply& reply) { reply(domain_rows(hosting)); });
}

}  // namespace allot::domains
