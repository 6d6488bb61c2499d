#include "daemon/monitor/module.hpp"

#include <systemd/sd-daemon.h>

#include "base/text/printable.hpp"
#include "daemon/admin/figures.hpp"
#include "daemon/monitor/metrics.hpp"
#include "daemon/monitor/page.hpp"

namespace allot::monitor {
namespace {

using Render = http::Response (*)(const http::Request&, const Views&);

constexpr const char* kTooManyLooks = "too many requests for monitoring are waiting";

http::Response unknown_parameter(const std::string& name, std::string_view known) {
  return http::failure(400, "invalid",
                       "unknown parameter " + text::quote(name) + "; this takes " + std::string(known));
}

http::Response metrics_response(const http::Request& request, const Views& views) {
  if (!request.query.empty()) return unknown_parameter(request.query.front().first, "none");
  return {200, metrics_text(views), kMetricsType};
}

http::Response page_response(const http::Request& request, const Views& views) {
  PageQuery query;
  for (const auto& [key, value] : request.query) {
    if (key != "domain" && key != "quota" && key != "range" && key != "tenant")
      return unknown_parameter(key, "domain, quota, range and tenant");
    if (key == "tenant") query.tenant = value;
    if (key == "domain") query.domain = value;
    if (key == "quota") query.quota = value;
    if (key != "range") continue;
    if (value != "recent" && value != "long") return http::failure(400, "invalid", "range is recent or long");
    query.range = value == "long" ? Trace::Range::peaks : Trace::Range::recent;
  }
  if (const auto problem = query.quota.empty() ? std::nullopt : config::name_problem(query.quota))
    return http::failure(400, "invalid", text::quote(query.quota) + " cannot name a quota: " + *problem);
  const auto shown =
      std::ranges::find(views, query.domain, [](const View& view) { return view.hosted.domain; });
  if (shown == views.end())
    return http::failure(404, "invalid", "there is no domain " + text::quote(query.domain));
  http::Response page{200, page_html(views, *shown, query), "text/html; charset=utf-8"};
  page.add_header("Content-Security-Policy",
                  "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'");
  page.add_header("Referrer-Policy", "no-referrer");
  return page;
}

http::Route observed_route(Observer& observer, const char* path, Render render,
                           std::vector<std::string_view> parameters) {
  const auto handle = [&observer, render](http::Request request, const http::Respond& respond) {
    // Quotas' names tell of every tenant, in every domain.
    if (!request.principal->tenants.empty() && !request.principal->has_all_tenants())
      return respond(
          http::failure(403, "forbidden", "this token is limited to some tenants, and this shows all"));
    const bool taken = observer.show([render, request = std::move(request), respond](const Views& views) {
      try {
        respond(render(request, views));
      } catch (const std::exception& error) {
        respond(http::failure(500, "unavailable", error.what()));
      }
    });
    if (!taken) respond(http::failure(429, "busy", kTooManyLooks));
  };
  return {"GET", path, config::kMonitorScope, handle, 0, std::move(parameters)};
}

http::Response health_response(bool good, std::string_view status, std::string_view why_not) {
  return good ? http::Response{200, "{\"status\":\"ok\"}\n"} : http::failure(503, status, why_not);
}

Json watched_rows(const View& view, const std::string& prefix) {
  Json rows = Json::array();
  for (const QuotaReading& quota : view.quotas) {
    if (!server::is_listed_under(quota.name, prefix)) continue;
    rows.push_back({{"quota", quota.name},
                    {"kind", quota.money_places != 0 ? "budget" : to_string(quota.kind)},
                    {"limit", quota.usage.limit},
                    {"committed", quota.usage.committed},
                    {"reserved", quota.usage.reserved},
                    {"queue_length", quota.waiters},
                    {"grants", quota.grants},
                    {"refusals", quota.refusals}});
  }
  return {{"status", "ok"}, {"rows", std::move(rows)}};
}

// For `allot top`. Only the host's own domain has this route, so that no domain can keep scrapes waiting.
void show_watched(Observer& observer, const std::string& prefix, const server::Reply& reply) {
  if (!observer.show([prefix, reply](const Views& views) { reply(watched_rows(views.front(), prefix)); }))
    throw server::Refused("busy", kTooManyLooks);
}

}  // namespace

MonitorModule::MonitorModule(server::SocketServer& server, const server::Domains& hosted_domains,
                             const std::function<Json()>& more_status)
    : observer_(std::make_unique<Observer>(hosted_domains, more_status)) {
  for (const server::HostedDomain& hosted : hosted_domains) cores_.push_back(&hosted.core);
  server.host().route("watched", server::Role::user,
                      [this](const Json& request, const server::Peer&, const server::Reply& reply) {
                        show_watched(*observer_, server::text_of(request, "prefix", ""), reply);
                      });
}

MonitorModule::~MonitorModule() { sd_notify(0, "STOPPING=1\nSTATUS=Writing what clients have done"); }

const HealthCheck& MonitorModule::started_check() {
  if (!check_) check_ = std::make_unique<HealthCheck>(cores_, watchdog_period());
  return *check_;
}

void MonitorModule::add_http_routes(http::Router& router) {
  const HealthCheck& check = started_check();
  observer_->keep_history(check);
  router.add(observed_route(*observer_, "/metrics", metrics_response, {}));
  router.add(observed_route(*observer_, "/status", page_response, {"domain", "quota", "range", "tenant"}));
  router.add({"GET", "/", "", [](const http::Request&, const http::Respond& respond) {
                http::Response redirect{302};
                redirect.add_header("Location", "status");
                respond(std::move(redirect));
              }});
  // These need no token, so they name nothing.
  router.add({"GET", "/healthz", "", [&check](const http::Request&, const http::Respond& respond) {
                const HealthCheck::Health health = check.worst_health();
                respond(
                    health_response(health != HealthCheck::Health::stuck, "unavailable", describe(health)));
              }});
  router.add({"GET", "/readyz", "", [this, &check](const http::Request&, const http::Respond& respond) {
                const HealthCheck::Health health = check.worst_health();
                respond(health_response(ready_ && health == HealthCheck::Health::ready, "not_ready",
                                        ready_ ? describe(health) : "the daemon is starting"));
              }});
}

void MonitorModule::on_ready() {
  ready_ = true;
  if (watchdog_period()) started_check();
  sd_notify(0, "READY=1\nSTATUS=Ready for clients");
}

}  // namespace allot::monitor
