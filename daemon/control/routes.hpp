// The operations of the control socket, by family.
#pragma once

#include "daemon/control/server.hpp"
#include "daemon/core/core.hpp"

namespace allot::server {

// The name of a cursor in the books. If it is set, retention keeps the ledger from that position on.
inline constexpr std::string_view kRetentionPin = "retention_pin";

// Zero takes the pin away.
void pin_retention(core::Core& core, log::Position position);

// status, list, holds and explain. `more_status` gives members to add to the first.
void add_report_routes(Desk& desk, core::Core& core, const std::function<Json()>& more_status);
// free, limit_set and limit_unset. `on_limit` runs on the engine's thread when an override has been booked.
void add_change_routes(Desk& desk, core::Core& core, const core::Core::Task& on_limit);
// fate: what became of a reservation, and the charge of a late commit.
void add_fate_route(Desk& desk, core::Core& core);
// The names that a reservation is or was on. It blocks, and throws Refused.
std::vector<std::string> quotas_of_hold(core::Core& core, const std::string& id);

// Runs `task` on the engine's thread once every operation that clients have begun is in the books, and
// answers with what it throws.
void after_drain(core::Core& core, const Reply& reply, core::Core::Task task);
// The engine's members of `status`.
Json vitals_of(engine::Engine& engine);
// As `list` gives it.
Json quota_row(const engine::Engine& engine, std::uint32_t quota);
// The quota of that name, opened if it is a template's. Throws Refused.
std::uint32_t open_quota(engine::Engine& engine, const std::string& name);

}  // namespace allot::server
