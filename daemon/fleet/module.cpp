#include "daemon/fleet/module.hpp"

#include "daemon/fleet/member.hpp"

namespace allot::fleet {

Module::Module(server::Server& server, const server::Sites& sites) {
  if (const auto config = sites.front().core.config(); config->fleet) {
    member_ = std::make_unique<Member>(*config->fleet, sites);
    server.repeat(std::chrono::seconds(1), [this] { member_->tick(); });
  } else {
    for (const server::Site& site : sites) Invoicing::stand_alone(site);
  }
  const auto route = [&](const char* op, Json (Member::*answer)(const Json&)) {
    server.route(
        op, server::Role::admin,
        [this, &server, answer](const Json& request, const server::Peer&, const server::Reply& reply) {
          if (!member_) throw server::Refused("invalid", "allotd's config has no [fleet]");
          server.answer_from_worker(
              reply, [this, answer, request] { return (*member_.*answer)(request); }, server::Queue::chores);
        });
  };
  route("fleet_status", &Member::show);
  route("fleet_retire", &Member::retire);
  route("fleet_apply", &Member::apply);
}

Module::~Module() = default;

Json Module::status() const { return member_ ? Json{{"fleet", member_->status()}} : Json::object(); }

}  // namespace allot::fleet
