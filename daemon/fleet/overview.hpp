// The whole fleet as etcd has it, for `allot fleet status`.
#pragma once

#include "daemon/etcd/etcd.hpp"
#include "daemon/fleet/keys.hpp"

namespace allot::fleet {

inline constexpr std::size_t kMaxListedQuotas = 1000;

// `hosts`, `quotas` under the prefix, and whether they are `truncated`. `wall_ms` is the fleet's time.
Json overview(Etcd& etcd, const Keys& keys, const std::string& prefix, std::int64_t wall_ms);

}  // namespace allot::fleet
