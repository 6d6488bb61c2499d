#include "service.hpp"

#include <spdlog/spdlog.h>

#include "daemon/admin/routes.hpp"
#include "daemon/clock/wall_clock.hpp"
#include "daemon/domains/authenticator.hpp"
#include "daemon/domains/domain_routes.hpp"
#include "daemon/fleet/module.hpp"
#include "daemon/fleet/plan_copy.hpp"
#include "daemon/gateway/module.hpp"
#include "daemon/http/server.hpp"
#include "daemon/monitor/module.hpp"
#include "daemon/monitor/sampling/disk_forecast.hpp"
#include "daemon/socket/descriptors.hpp"
#include "daemon/tenants/routes.hpp"
#include "daemon/webhooks/module.hpp"
#include "shm/layout/rendezvous.hpp"

namespace allot::server {
namespace {

namespace fs = std::filesystem;

// A domain's is in a private folder, since its name is nobody else's business.
fs::path link_of(const fs::path& socket, const HostedDomain& hosted) {
  return shm::segment_link(hosted.domain.empty() ? socket.native()
                                                 : socket.native() + ".domains/" + hosted.domain);
}

void link_segment(const fs::path& socket, const HostedDomain& hosted) {
  const fs::path link = link_of(socket, hosted);
  if (!hosted.domain.empty() && fs::create_directory(link.parent_path()))
    fs::permissions(link.parent_path(), fs::perms::owner_all);
  if (fs::is_symlink(link)) fs::remove(link);
  fs::create_symlink(hosted.core.segment_path(), link);
}

auto operator_routes() {
  return std::array{tenants::tenant_routes(), tenants::limit_routes(), webhooks::delivery_routes()};
}

http::Router routes_of_domains(SocketServer& server, const domains::Hosting& hosting,
                               gateway::GatewayModule& gateway, tenants::SharedStore* fleet) {
  const auto routes_of = [&](const HostedDomain& hosted) {
    http::Router router(
        [&hosting](std::string_view token) { return hosting.config()->principals.with_token(token); },
        [&hosting](const http::Request& request) {
          hosting.hosted(request.principal->domain).metering.note_refusal(request);
        });
    hosted.metering.add_http_routes(router);
    gateway.add_http_routes(router);
    for (const auto routes : operator_routes())
      tenants::add_http_routes(router, server.dispatcher(hosted.domain), hosted, fleet, routes);
    return router;
  };
  http::Router router = routes_of(hosting.hosted_domains().front());
  for (const HostedDomain& hosted : std::span(hosting.hosted_domains()).subspan(1))
    router.mount(hosted.domain, routes_of(hosted));
  return router;
}

}  // namespace

bool serve(const Places& places, config::Config config) {
  SocketServer server;  // it outlives the cores, whose tasks hold its replies
  domains::Hosting hosting(server, places.data_dir, places.config,
                           fleet::with_last_known_terms(std::move(config), places.data_dir));
  fleet::save_prices(hosting);
  const Domains& hosted_domains = hosting.hosted_domains();
  core::Core& core = hosted_domains.front().core;
  domains::add_domain_routes(server, hosting);
  std::optional<fleet::FleetModule> fleet(std::in_place, server, hosting);
  webhooks::WebhookModule webhooks(hosted_domains, fleet->store());
  const auto reload = [&] {
    const std::shared_ptr<const config::Config> before = hosting.config();
    Json answer = hosting.reload();
    fleet::save_prices(hosting);
    webhooks.follow_config();
    if (answer["status"] == "ok") answer.update(fleet->after_reload(*before));
    return answer;
  };
  const auto start_reload = [&](const Reply& reply) {
    server.host().answer_from_worker(reply, reload, Queue::chores);
  };
  server.host().route("reload", Role::admin,
                      [&](const Json&, const Peer&, const Reply& reply) { start_reload(reply); });
  server.on_hangup([&] { start_reload(Reply([](const Json&, const std::vector<shm::Descriptor>&) {})); });
  std::optional<gateway::GatewayModule> gateway;
  monitor::DiskForecast disk;
  const auto sample_disk = [&] { disk.sample(core.ledger_dir()); };
  sample_disk();
  server.host().repeat(std::chrono::seconds(1), sample_disk, Queue::chores);
  const auto more_status = [&] {
    Json members = hosting.status_of(hosted_domains.front());
    members.update(fleet->status());
    members.update(disk.status());
    members["clock_step_ms"] = absl::ToInt64Milliseconds(wall_clock::doubted_step());
    return members;
  };
  std::optional<monitor::MonitorModule> monitor(std::in_place, server, hosted_domains, more_status);
  std::optional<http::Server> http;  // last, so that it goes before the modules that serve its routes
  std::optional<config::HttpSettings> settings = core.config()->http;
  const DescriptorBudget budget =
      budget_descriptors(hosted_domains.size(), settings ? settings->max_connections : 0);
  if (settings) {
    settings->max_connections = static_cast<std::uint32_t>(budget.http_connections);
    http::Router router =
        routes_of_domains(server, hosting, gateway.emplace(server, hosting, places.socket), fleet->store());
    monitor->add_http_routes(router);
    spdlog::info("serving {}", http.emplace(*settings, std::move(router)).url());
  }
  for (const HostedDomain& hosted : hosted_domains) {
    for (const auto routes : operator_routes())
      tenants::add_socket_routes(server.dispatcher(hosted.domain), hosted, fleet->store(), routes);
    add_report_routes(server.dispatcher(hosted.domain), hosted.core, [&] {
      Json members = hosted.domain.empty() ? more_status() : hosting.status_of(hosted);
      if (http) members["http"] = http->url();
      return members;
    });
  }

  server.listen(places.socket);
  for (const HostedDomain& hosted : hosted_domains) link_segment(places.socket, hosted);
  spdlog::info("ready on {}; the ledger in {} is written with {}", places.socket.native(), core.ledger_dir(),
               core.io_name());
  monitor->on_ready();
  server.run(domains::DomainAuthenticator(hosting), budget.control_requests);
  http.reset();
  gateway.reset();
  monitor.reset();
  webhooks.stop();
  fleet->stop_reloading();
  hosting.hand_back_allowances();
  fleet.reset();
  const bool sound = hosting.stop();
  for (const HostedDomain& hosted : hosted_domains) {
    if (!fs::exists(hosted.core.segment_path())) fs::remove(link_of(places.socket, hosted));
  }
  spdlog::info("stopped");
  return sound;
}

}  // namespace allot::server
