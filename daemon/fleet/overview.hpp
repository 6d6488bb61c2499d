// The whole fleet as etcd has it, for `allot fleet status`.
#pragma once

#include "daemon/fleet/etcd.hpp"
#include "daemon/fleet/keys.hpp"

namespace allot::fleet {

inline constexpr std::size_t kMaxListedQuotas = 1000;

// Whether `quota` is `prefix`, or lies under it.
bool lies_under(std::string_view quota, std::string_view prefix);

// `hosts`, `quotas` under the prefix, and whether they are `truncated`.
Json overview(Etcd& etcd, const Keys& keys, const std::string& prefix);

}  // namespace allot::fleet
