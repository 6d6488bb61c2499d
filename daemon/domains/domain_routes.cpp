#include "daemon/domains/domain_routes.hpp"

#include <fmt/core.h>

#include "base/text/printable.hpp"
#include "daemon/domains/authenticator.hpp"
#include "daemon/domains/old_files.hpp"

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
    return {{"status", "ok"}, {"domain", domain_for(domains, quotas)}};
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
    const server::HostedDomain& hosted = hosting.hosted(domain.name);
    rows.push_back({{"domain", domain.name},
                    {"users", domain.users},
                    {"groups", domain.groups},
                    {"quotas", domain.prefixes},
                    {"data_dir", hosted.data_dir},
                    {"available", !hosted.core.is_down()},
                    {"pools", hosting.pools_of(hosted)}});
  }
  return {{"status", "ok"}, {"rows", std::move(rows)}};
}

}  // namespace

void add_domain_routes(server::SocketServer& server, const Hosting& hosting) {
  for (const server::HostedDomain& hosted : hosting.hosted_domains()) {
    server::Dispatcher& dispatcher = server.dispatcher(hosted.domain);
    core::Core& core = hosted.core;
    dispatcher.route("attach", Role::user,
                     [&core](const Json& request, const Peer& peer, const Reply& reply) {
                       attach(core, request, peer, reply);
                     });
    dispatcher.route("locate", Role::user,
                     [&core](const Json& request, const Peer& peer, const Reply& reply) {
                       reply(locate(*core.config(), request, peer));
                     });
    server::add_outcome_route(dispatcher, core);
    dispatcher.repeat(
        std::chrono::seconds(1), [old_files = std::make_shared<OldFiles>(core)] { old_files->tend(); },
        server::Queue::chores);
  }
  server.host().route("domains", Role::admin, [&hosting](const Json&, const Peer&, const Reply& reply) {
    reply(domain_rows(hosting));
  });
}

}  // namespace allot::domains
