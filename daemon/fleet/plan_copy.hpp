// DIR/fleet/plans.json: the fleet's plans as this host last knew them. It is encrypted if the ledger is.
#pragma once

#include <filesystem>

#include "daemon/config/config.hpp"
#include "ledger/quota/sealing.hpp"

namespace allot::fleet {

// Before the daemon starts, so that it never enforces its file's plans in place of those. Throws, naming the
// file.
config::Config with_last_known_plans(config::Config config, const std::filesystem::path& data_dir);
// Whole or not at all, and durably.
void save_plans(const config::FleetPlans& plans, const std::filesystem::path& data_dir,
                const ledger::Keys& keys);

}  // namespace allot::fleet
