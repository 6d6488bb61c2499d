// The operations of the control socket, by family.
#pragma once

#include "daemon/runtime/core.hpp"
#include "daemon/socket/server.hpp"

namespace allot::server {

// status, list and holds, and with them explain. `more_status` gives members to add to the first.
void add_report_routes(Dispatcher& dispatcher, core::Core& core, const std::function<Json()>& more_status);
void add_explain_route(Dispatcher& dispatcher, core::Core& core);
void add_free_route(Dispatcher& dispatcher, core::Core& core);
// fate: what became of a reservation, and the charge of a late commit.
void add_outcome_route(Dispatcher& dispatcher, core::Core& core);
// hand_over: the settlements that a lost segment still has. A hold is charged late only under `charging`.
void add_handover_route(Dispatcher& dispatcher, core::Core& core,
                        const std::shared_ptr<std::mutex>& charging);
// Throws Refused.
ledger::RecordedId parsed_id(const std::string& text);
// The names that a reservation is or was on. It blocks, and throws Refused.
std::vector<std::string> quotas_of_hold(core::Core& core, const std::string& id);

}  // namespace allot::server
