#include "daemon/fleet/module.hpp"

#include "daemon/fleet/member.hpp"

namespace allot::fleet {

FleetModule::FleetModule(server::SocketServer& server, const server::Domains& hosted_domains) {
  if (const auto config = hosted_domains.front().core.config(); config->fleet) {
    member_ = std::make_unique<Member>(*config->fleet, hosted_domains);
    server.host().repeat(std::chrono::seconds(1), [this] { member_->tick(); });
  } else {
    for (const server::HostedDomain& hosted : hosted_domains) Invoicing::stand_alone(hosted);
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
}

FleetModule::~FleetModule() = default;

tenants::SharedStore* FleetModule::store() const { return member_ ? &member_->store() : nullptr; }

Json FleetModule::status() const { return member_ ? Json{{"fleet", member_->status()}} : Json::object(); }

}  // namespace allot::fleet
