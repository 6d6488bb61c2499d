// DIR/fleet/plans.json has the fleet's plans as this host last knew them, and DIR/prices.json has the price
// list that was last in force, with or without a fleet. Both are encrypted if the ledger is.
#pragma once

#include <filesystem>

#include "daemon/domains/hosting.hpp"

namespace allot::fleet {

// Before the daemon starts, so that it never enforces its file's plans or prices in place of those. Throws,
// naming the file.
config::Config with_last_known_terms(config::Config config, const std::filesystem::path& data_dir);
// Each is whole or not at all, and durable. The second saves those in force, and only logs a failure.
void save_plans(const config::FleetPlans& plans, const std::filesystem::path& data_dir,
                const ledger::Keys& keys);
void save_prices(const domains::Hosting& hosting);

}  // namespace allot::fleet
