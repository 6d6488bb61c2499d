#include "daemon/tenants/operation.hpp"

#include <absl/strings/numbers.h>
#include <fmt/format.h>
#include <allot/name.hpp>

#include "base/text/printable.hpp"
#include "daemon/admin/engine_tasks.hpp"

namespace allot::tenants {
namespace {

constexpr std::size_t kMaxOperatorBodyBytes = 4 << 20;

Json request_in(const http::Request& request, const OperatorRoute& route, bool has_body) {
  Json asked = server::parse_body(request.body);
  if (has_body) server::allow_only(asked, route.fields);
  if (route.captured != nullptr) asked[route.captured] = request.captures.front();
  if (const std::string_view key = request.header("idempotency-key"); !key.empty() && !asked.contains("key"))
    asked["key"] =
        key.size() > 1 && key.front() == '"' && key.back() == '"' ? key.substr(1, key.size() - 2) : key;
  for (const auto& [name, value] : request.query) {
    if (name == "part") {
      asked[route.captured].get_ref<std::string&>() += '/' + quota_name({value});
    } else if (std::uint64_t number = 0; name == "limit" && absl::SimpleAtoi(value, &number)) {
      asked[name] = number;
    } else {
      asked[name] = value;
    }
  }
  return asked;
}

http::Response operator_response(const Json& answer) {
  const std::string status = answer.at("status");
  const unsigned code = status.starts_with("unknown_") ? 404
                        : status == "key_conflict"     ? 422
                        : status == "table_full"       ? 503
                                                       : http::code_for(status);
  return {code, answer.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n'};
}

Json run(const OperatorRoute& route, const OperatorCall& call) try {
  Json answer = route.run(call);
  answer.emplace("status", "ok");
  return answer;
} catch (const text::BadInput& error) {
  throw Refused("invalid", error.what());
}

}  // namespace

std::size_t OperatorCall::page_limit() const {
  const std::uint64_t limit =
      request.contains("limit") ? server::whole_number(request, "limit") : kMaxRowsPerPage;
  if (limit == 0 || limit > kMaxRowsPerPage)
    throw Refused("invalid", fmt::format("`limit` is from 1 to {}", kMaxRowsPerPage));
  return limit;
}

const Json& OperatorCall::batch(const char* name) const {
  const auto found = request.find(name);
  if (found == request.end() || !found->is_array() || found->size() > kMaxChangesPerRequest)
    throw Refused("invalid",
                  fmt::format("`{}` must be an array of up to {} objects", name, kMaxChangesPerRequest));
  return *found;
}

void change_ledger(core::Core& core, const core::Core::Task& task) {
  const auto failure = core.call<std::exception_ptr>([task](engine::Engine& engine, const auto& done) {
    if (const log::Writer& writer = engine.context.recorder.writer(); writer.health() != log::Health::ok)
      return done(std::make_exception_ptr(Refused("unavailable", writer.health_message())));
    engine.journals.after_drain([&engine, task, done] {
      try {
        task(engine);
        engine.after_effect([done] { done(nullptr); });
      } catch (const Refused&) {
        done(std::current_exception());
      }
    });
  });
  if (failure) std::rethrow_exception(failure);
}

void add_socket_routes(server::Dispatcher& dispatcher, const server::HostedDomain& hosted, SharedStore* fleet,
                       std::span<const OperatorRoute> routes) {
  for (const OperatorRoute& route : routes) {
    const auto answer = [&, fleet](const Json& request, const server::Peer& peer,
                                   const server::Reply& reply) {
      const bool needs_scope = route.role == server::Role::producer;
      const config::PrincipalPtr caller =
          needs_scope ? hosted.metering.principal_of(peer, false) : config::Principal::owner(peer.describe());
      if (!caller->has_scope(config::kOperateScope))
        throw Refused("forbidden", caller->name + " needs a [[principal]] with the scope operate");
      const bool is_admin = server::role_of(peer, hosted.core.config()->access) == server::Role::admin;
      dispatcher.answer_from_worker(
          reply,
          [&, fleet, caller, request,
           actor = is_admin ? server::text_of(request, "actor", caller->name) : caller->name] {
            return run(route, {hosted, fleet, *caller, actor, request});
          },
          server::Queue::chores);
    };
    dispatcher.route(route.op, route.role, answer);
  }
}

void add_http_routes(http::Router& router, server::Dispatcher& dispatcher, const server::HostedDomain& hosted,
                     SharedStore* fleet, std::span<const OperatorRoute> routes) {
  for (const OperatorRoute& route : routes) {
    const bool has_body = route.method[0] == 'P';
    const auto answer = [&, fleet, has_body](http::Request request, const http::Respond& respond) {
      const server::Reply reply(
          [respond](const Json& answer, const auto&) { respond(operator_response(answer)); });
      dispatcher.answer_from_worker(
          reply,
          [&, fleet, has_body, request = std::move(request)] {
            return run(route, {hosted, fleet, *request.principal, request.principal->name,
                               request_in(request, route, has_body)});
          },
          server::Queue::chores);
    };
    std::vector<std::string_view> parameters = has_body ? std::vector<std::string_view>() : route.fields;
    if (std::string_view(route.path).ends_with("{*}")) parameters.emplace_back("part");
    router.add({route.method, route.path, config::kOperateScope, answer, has_body ? kMaxOperatorBodyBytes : 0,
                parameters});
  }
}

}  // namespace allot::tenants
