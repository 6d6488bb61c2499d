#include "service.hpp"

#include <spdlog/spdlog.h>

#include "daemon/admin/routes.hpp"
#include "daemon/clock/wall_clock.hpp"
#include "daemon/domains/door.hpp"
#include "daemon/domains/site_routes.hpp"
#include "daemon/fleet/module.hpp"
#include "daemon/gateway/module.hpp"
#include "daemon/http/server.hpp"
#include "daemon/monitor/module.hpp"
#include "daemon/monitor/sampling/disk_forecast.hpp"
#include "daemon/socket/descriptors.hpp"
#include "shm/layout/rendezvous.hpp"

namespace allot::server {
namespace {

namespace fs = std::filesystem;

// A domain's is in a private folder, since its name is nobody else's business.
fs::path link_of(const fs::path& socket, const Site& site) {
  return shm::segment_link(site.domain.empty() ? socket.native()
                                               : socket.native() + ".domains/" + site.domain);
}

void link_segment(const fs::path& socket, const Site& site) {
  const fs::path link = link_of(socket, site);
  if (!site.domain.empty() && fs::create_directory(link.parent_path()))
    fs::permissions(link.parent_path(), fs::perms::owner_all);
  if (fs::is_symlink(link)) fs::remove(link);
  fs::create_symlink(site.core.segment_path(), link);
}

http::Router routes_of_sites(const domains::Hosting& hosting, gateway::Module& gateway) {
  const auto routes_of = [&](const Site& site) {
    http::Router router(
        [&hosting](std::string_view token) { return hosting.config()->principals.with_token(token); },
        [&hosting](const http::Request& request) {
          hosting.site(request.principal->domain).metering.note_refusal(request);
        });
    site.metering.add_http_routes(router);
    gateway.add_http_routes(router);
    return router;
  };
  http::Router router = routes_of(hosting.sites().front());
  for (const Site& site : std::span(hosting.sites()).subspan(1)) router.mount(site.domain, routes_of(site));
  return router;
}

}  // namespace

bool serve(const Places& places, config::Config config) {
  Server server;  // it outlives the cores, whose tasks hold its replies
  domains::Hosting hosting(server, places.data_dir, places.config, std::move(config));
  const Sites& sites = hosting.sites();
  core::Core& core = sites.front().core;
  domains::add_site_routes(server, hosting);
  const auto start_reload = [&](const Reply& reply) {
    server.answer_from_worker(reply, [&] { return hosting.reload(); }, Queue::chores);
  };
  server.route("reload", Role::admin,
               [&](const Json&, const Peer&, const Reply& reply) { start_reload(reply); });
  server.on_hangup([&] { start_reload(Reply([](const Json&, const std::vector<shm::Descriptor>&) {})); });
  std::optional<fleet::Module> fleet(std::in_place, server, sites);
  std::optional<gateway::Module> gateway;
  monitor::DiskForecast disk;
  const auto sample_disk = [&] { disk.sample(core.ledger_dir()); };
  sample_disk();
  server.repeat(std::chrono::seconds(1), sample_disk, Queue::chores);
  const auto more_status = [&] {
    Json members = hosting.status_of(sites.front());
    members.update(fleet->status());
    members.update(disk.status());
    members["clock_step_ms"] = absl::ToInt64Milliseconds(wall_clock::doubted_step());
    return members;
  };
  std::optional<monitor::Module> monitor(std::in_place, server, sites, more_status);
  std::optional<http::Server> http;  // last, so that it goes before the modules that serve its routes
  std::optional<config::HttpSettings> settings = core.config()->http;
  const DescriptorBudget budget = budget_descriptors(sites.size(), settings ? settings->max_connections : 0);
  if (settings) {
    settings->max_connections = static_cast<std::uint32_t>(budget.http_connections);
    http::Router router = routes_of_sites(hosting, gateway.emplace(server, hosting, places.socket));
    monitor->add_http_routes(router);
    spdlog::info("serving {}", http.emplace(*settings, std::move(router)).url());
  }
  for (const Site& site : sites) {
    add_report_routes(server.desk(site.domain), site.core, [&] {
      Json members = site.domain.empty() ? more_status() : hosting.status_of(site);
      if (http) members["http"] = http->url();
      return members;
    });
  }

  server.listen(places.socket);
  for (const Site& site : sites) link_segment(places.socket, site);
  spdlog::info("ready on {}; the ledger in {} is written with {}", places.socket.native(), core.ledger_dir(),
               core.io_name());
  monitor->on_ready();
  server.run(domains::Door(hosting), budget.control_requests);
  http.reset();
  gateway.reset();
  monitor.reset();
  hosting.hand_back_allowances();
  fleet.reset();
  const bool sound = hosting.stop();
  for (const Site& site : sites) {
    if (!fs::exists(site.core.segment_path())) fs::remove(link_of(places.socket, site));
  }
  spdlog::info("stopped");
  return sound;
}

}  // namespace allot::server
