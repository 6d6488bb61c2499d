// The sums of commits that are not facts yet. There may be a million, so their texts are kept once.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/numeric/int128.h>

#include <algorithm>
#include <map>
#include <set>

#include "billing/store/tenant_usage.hpp"

namespace allot::metering {

// A meter with its dimensions, in one hour and at one version of its price.
struct UsageKind {
  std::string name;  // the first two as the range names them, for ids
  billing::LocalHour hour;
  std::string version;
  std::string type;
  std::string dimensions;
  auto operator<=>(const UsageKind&) const = default;
};

// The commits that make one fact.
struct CommitSum {
  absl::uint128 amount = 0;
  std::uint64_t commits = 0;
  std::int64_t first_ms = INT64_MAX;
  std::int64_t last_ms = 0;
  std::int64_t charged = 0;

  void operator+=(const CommitSum& more) {
    amount += more.amount;
    commits += more.commits;
    first_ms = std::min(first_ms, more.first_ms);
    last_ms = std::max(last_ms, more.last_ms);
    charged += more.charged;
  }

  [[nodiscard]] Decimal quantity() const {
    constexpr std::int64_t kBase = std::int64_t{1} << 62;
    return Decimal(static_cast<std::int64_t>(amount / kBase)) * kBase +
           static_cast<std::int64_t>(amount % kBase);
  }
};

struct PendingSums {
  using OfTenant = absl::flat_hash_map<const UsageKind*, CommitSum>;

  PendingSums() = default;
  PendingSums(PendingSums&&) = default;  // a copy's keys would point into the original
  PendingSums& operator=(PendingSums&&) = default;

  static std::vector<const OfTenant::value_type*> in_order(const OfTenant& sums) {
    std::vector<const OfTenant::value_type*> ordered;
    ordered.reserve(sums.size());
    for (const auto& each : sums) ordered.push_back(&each);
    std::ranges::sort(ordered, {}, [](const auto* each) -> const UsageKind& { return *each->first; });
    return ordered;
  }

  std::set<UsageKind> kinds;
  std::map<std::string, OfTenant, std::less<>> by_tenant;
};

}  // namespace allot::metering
