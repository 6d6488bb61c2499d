// An operator's changes to the fleet. Each can be repeated, and must be if it throws part-way.
#pragma once

#include "daemon/config/config.hpp"
#include "daemon/etcd/etcd.hpp"
#include "daemon/fleet/keys.hpp"
#include "daemon/lending/messages.hpp"

namespace allot::fleet {

// Counts what the host was allowed as spent, gives back its concurrency, and frees its name.
Json retire_host(Etcd& etcd, const Keys& keys, const std::string& host);
// Makes that the name of the fleet's budget, unless there are pools under another. Returns the changes.
Json apply_budget_name(Etcd& etcd, const Keys& keys, const std::string& name, bool dry_run);
// Makes its rules the fleet's, for new pools and for those that there are.
// `terms_of` has what tenants and overrides make of a quota, or nothing if the fleet does not share it.
using TermsOf = std::function<std::optional<lending::Terms>(const std::string& quota)>;
Json apply_rules(Etcd& etcd, const Keys& keys, const config::Config& config, const TermsOf& terms_of,
                 std::int64_t wall_ms, bool dry_run);

}  // namespace allot::fleet
