#include "daemon/gateway/module.hpp"

#include <fmt/core.h>

#include "base/text/printable.hpp"
#include "daemon/admin/engine_tasks.hpp"
#include "daemon/admin/figures.hpp"
#include "daemon/clock/wall_clock.hpp"
#include "daemon/domains/authenticator.hpp"
#include "daemon/gateway/answers.hpp"
#include "daemon/gateway/relay.hpp"
#include "daemon/orders/replies.hpp"
#include "shm/layout/hold_id.hpp"

namespace allot::gateway {
namespace {

using orders::Answer;
using orders::Op;
using server::Json;

constexpr std::size_t kMaxBodyBytes = 16 << 10;

// The same whether it does not exist or is somebody else's.
Json no_such_hold() { return server::failure("unknown_reservation", "this token has no such reservation"); }

// A token with no domain reaches its quotas wherever they live.
std::string domain_in_reach(const config::Principal& principal, const std::vector<std::string>& quotas,
                            bool reads) {
  const config::Domains& domains = *principal.domains;
  const std::string& own = principal.domain;
  for (const std::string& quota : quotas) {
    const bool in_reach = own.empty() || (reads ? domains.serves(own, quota) : domains.may_spend(own, quota));
    if (!in_reach || !principal.has_quota(quota))
      throw server::Refused("forbidden", "this token may not use " + text::quote(quota));
  }
  return own.empty() ? domains::domain_for(domains, quotas) : own;
}

}  // namespace

// The host's own users are trusted with its segment, so its orders need no process of their own.
GatewayModule::GatewayModule(server::SocketServer& server, const domains::Hosting& hosting,
                             const std::filesystem::path& socket)
    : server_(server), hosting_(hosting) {
  executors_[""] = std::make_unique<orders::Runner>(
      ConnectOptions{.socket = socket, .domain = std::string(config::kHostDomain)});
  for (const server::HostedDomain& hosted : std::span(hosting.hosted_domains()).subspan(1))
    executors_[hosted.domain] = std::make_unique<Relay>(hosted.domain, socket);
}

void GatewayModule::add_http_routes(http::Router& router) {
  // `begin` may take `done` for itself. Until it has, what it throws is the answer.
  const auto add_route = [&](const std::string& method, const char* path, std::string_view scope, auto begin,
                             auto response_for) {
    const auto handle = [begin, response_for](const http::Request& request, http::Respond respond) {
      Done done = [respond = std::move(respond), response_to = response_for(request)](Answer answer) {
        respond(response_to(std::move(answer)));
      };
      try {
        begin(request, done);
      } catch (const std::exception&) {
        if (!done) throw;
        done({server::failure_for_current_exception()});
      }
    };
    router.add({method, path, scope, handle, method == "GET" ? 0 : kMaxBodyBytes});
  };
  const auto ordering = [this](Order (*order_of)(const http::Request&)) {
    return [this, order_of](const http::Request& request, Done& done) {
      Order order = order_of(request);
      if (order.op >= Op::commit) return on_hold(request.principal, std::move(order), done);
      const std::string domain = domain_in_reach(*request.principal, order.call.names, order.op == Op::query);
      submit(domain, *request.principal, std::move(order), std::exchange(done, {}));
    };
  };
  const auto as_api = [](const http::Request&) { return api_response; };
  const auto add = [&](const std::string& method, const char* path, std::string_view scope,
                       Order (*order_of)(const http::Request&)) {
    add_route(method, path, scope, ordering(order_of), as_api);
  };
  add("POST", "/v1/reservations", config::kReserveScope, reserve_order);
  add("GET", "/v1/reservations/{}", config::kQueryScope, show_order);
  add("POST", "/v1/reservations/{}/commit", config::kReserveScope, commit_order);
  add("POST", "/v1/reservations/{}/progress", config::kReserveScope, progress_order);
  add("POST", "/v1/reservations/{}/release", config::kReserveScope, release_order);
  add("POST", "/v1/reservations/{}/extend", config::kReserveScope, extend_order);
  add("POST", "/v1/consume", config::kReserveScope, consume_order);
  add("POST", "/v1/free", config::kOperateScope, free_order);
  add("GET", "/v1/quotas/{*}", config::kQueryScope, query_order);
  add_route("POST", "/v1/gate", config::kReserveScope, ordering(gate_order),
            [](const http::Request& request) {
              return prefers_no_body(request) ? minimal_gate_response : gate_response;
            });
  const auto refusals = [this](const http::Request& request, const Done& done) {
    answer_refusals(request.principal, refusals_query(request), done);
  };
  add_route("GET", "/v1/refusals/{*}", config::kQueryScope, refusals, as_api);
}

// Any level of the path may have refused, but a token sees only those that it may use.
void GatewayModule::answer_refusals(const config::PrincipalPtr& principal, const RefusalsQuery& query,
                                    const Done& done) const {
  const std::string name = query.quota;
  core::Core& core = hosting_.hosted(domain_in_reach(*principal, {name}, true)).core;
  if (core.is_down()) throw server::Refused("unavailable", "there is no room for a segment");
  const server::Reply reply(
      [done](Json answer, const std::vector<shm::Descriptor>&) { done({std::move(answer)}); });
  const std::uint64_t since_ms = query.since_ms.value_or(server::kDefaultRefusalSpanMs);
  server::after_drain(core, reply, [=](engine::Engine& engine) {
    if (!engine.context.rule_for(name) && !engine.context.ledger_state.find(name))
      throw server::Refused("unknown_quota", "no quota or template matches " + name);
    Json rows = Json::array();
    std::string level;
    for (const std::string_view part : config::name_parts(name)) {
      level.append(level.empty() ? "" : "/").append(part);
      if (!principal->has_quota(level)) continue;
      for (Json& row : server::refusal_rows(engine, level, since_ms)) rows.push_back(std::move(row));
    }
    reply({{"status", "ok"}, {"refused", std::move(rows)}});
  });
}

void GatewayModule::on_hold(const config::PrincipalPtr& principal, Order order, const Done& done) {
  std::string id = order.id;
  std::string domain = principal->domain;
  if (const std::size_t colon = id.find(':'); colon != std::string::npos) {
    const std::string named = id.substr(0, colon);
    if (named.empty() || !executors_.contains(named) || (!domain.empty() && named != domain))
      return done({no_such_hold()});
    domain = named;
    order.id = id.erase(0, colon + 1);
  }
  if (!shm::parse_hold_id(id))
    throw server::Refused("invalid", text::quote(id) + " is not a reservation's id");
  if (principal->quotas.contains("*")) return submit(domain, *principal, std::move(order), done);

  const server::Reply checked([=, this](const Json& verdict, const std::vector<shm::Descriptor>&) {
    if (verdict["status"] == "ok") return submit(domain, *principal, order, done);
    done({verdict["status"] == "unknown_reservation" ? no_such_hold() : verdict});
  });
  const auto check = [&core = hosting_.hosted(domain).core, principal, id] {
    const std::vector<std::string> quotas = server::quotas_of_hold(core, id);
    const auto is_its_own = [&](const std::string& quota) { return principal->has_quota(quota); };
    return !quotas.empty() && std::ranges::all_of(quotas, is_its_own) ? Json{{"status", "ok"}}
                                                                      : no_such_hold();
  };
  server_.dispatcher(domain).answer_from_worker(
      checked, check, order.op == Op::show ? server::Queue::lookups : server::Queue::prompt);
}

// Ids are unique only within a domain, so one from another domain than the token's own says which.
void GatewayModule::submit(const std::string& domain, const config::Principal& principal, Order order,
                           Done done) {
  const std::string label = domain != principal.domain ? domain + ':' : "";
  auto finish = [done = std::move(done), label, &core = hosting_.hosted(domain).core](Answer answer) {
    if (answer.fields.contains("id") && answer.fields["id"].is_string())
      answer.fields["id"] = label + answer.fields["id"].get<std::string>();
    orders::say_as_money(answer.fields, [&](const std::string& quota) {
      const auto rule = core.config()->rule_for(quota, {&core.tenants(), wall_clock::now_ms()});
      return rule ? rule->money_places : 0;
    });
    done(std::move(answer));
  };
  executors_.at(domain)->submit(std::move(order), std::move(finish));
}

}  // namespace allot::gateway
