// What the routes that work on the engine's thread have in common.
#pragma once

#include "daemon/runtime/core.hpp"
#include "daemon/socket/request.hpp"

namespace allot::server {

// Runs `task` on the engine's thread once every operation that clients have begun is in the ledger state, and
// answers with what it throws.
void after_drain(core::Core& core, const Reply& reply, core::Core::Task task);
// The quota of that name, opened if it is a template's. Throws Refused.
std::uint32_t open_quota(engine::Engine& engine, const std::string& name);

}  // namespace allot::server
