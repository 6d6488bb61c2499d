// An operator's changes to the fleet's plans. Each can be repeated, and must be if it throws part-way.
// `config` must have caught up with etcd. `wall_ms` is this host's own time: just after a restore, the
// fleet's may be the snapshot's.
#pragma once

#include "daemon/config/config.hpp"
#include "daemon/etcd/etcd.hpp"
#include "daemon/fleet/keys.hpp"

namespace allot::fleet {

// Makes the file's plans the fleet's, and returns a row for each that changes.
Json apply_plans(Etcd& etcd, const Keys& keys, const config::Config& config, std::int64_t wall_ms,
                 bool dry_run);
// Refuses while a tenant is on it, or will be.
void remove_plan(Etcd& etcd, const Keys& keys, const config::Config& config, const std::string& name,
                 std::int64_t wall_ms);

}  // namespace allot::fleet
