#include "daemon/fleet/module.hpp"

#include "daemon/fleet/member.hpp"

namespace allot::fleet {

FleetModule::FleetModule(server::SocketServer& server, domains::Hosting& hosting) {
  if (const auto config = hosting.config(); config->fleet) {
    member_ = std::make_unique<Member>(*config->fleet, hosting);
    server.host().repeat(std::chrono::seconds(1), [this] { member_->tick(); });
  } else {
    for (const server::HostedDomain& hosted : hosting.hosted_domains()) Invoicing::stand_alone(hosted);
  }
  const auto route = [&](const char* op, Json (Member::*answer)(const Json&)) {
    server.host().route(
        op, server::Role::admin,
        [this, &server, answer](const Json& request, const server::Peer&, const server::Reply& reply) {
          if (!member_) throw server::Refused("invalid", "allotd's config has no [fleet]");
          server.host().answer_from_worker(
              reply, [this, answer, request] { return (*member_.*answer)(request); }, server::Queue::chores);
        });
  };
  route("fleet_status", &Member::show);
  route("fleet_retire", &Member::retire);
  route("fleet_apply", &Member::apply);
  route("fleet_remove_plan", &Member::remove_plan);
}

FleetModule::~FleetModule() = default;

Json FleetModule::after_reload(const config::Config& before) {
  return member_ ? member_->after_reload(before) : Json::object();
}

void FleetModule::stop_reloading() {
  if (member_) member_->stop_reloading();
}

tenants::SharedStore* FleetModule::store() const { return member_ ? &member_->store() : nullptr; }

Json FleetModule::status() const { return member_ ? Json{{"fleet", member_->status()}} : Json::object(); }

}  // namespace allot::fleet
