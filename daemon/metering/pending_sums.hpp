// The sums of commits that are not facts yet. There may be a million, so their texts are kept once.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <map>
#include <set>

#include "billing/store/tenant_usage.hpp"

namespace allot::metering {

// A meter with its dimensions and its price's version.
struct UsageKind {
  std::string name;  // the first two as the range names them, for ids
  std::string version;
  std::string type;
  std::string dimensions;
  auto operator<=>(const UsageKind&) const = default;
};

// The commits that make one fact.
struct CommitSum {
  Decimal quantity;
  std::uint64_t commits = 0;
  std::int64_t first_ms = INT64_MAX;
  std::int64_t last_ms = 0;
  std::int64_t charged = 0;
};

struct PendingSums {
  struct Key {
    const UsageKind* kind;
    billing::LocalHour hour;

    bool operator==(const Key&) const = default;
    template <class Hash>
    friend Hash AbslHashValue(Hash hash, const Key& key) {
      return Hash::combine(std::move(hash), key.kind, key.hour.hours);
    }
  };
  using OfTenant = absl::flat_hash_map<Key, CommitSum>;

  PendingSums() = default;
  PendingSums(PendingSums&&) = default;  // a copy's keys would point into the original
  PendingSums& operator=(PendingSums&&) = default;

  static std::vector<const OfTenant::value_type*> in_order(const OfTenant& sums) {
    std::vector<const OfTenant::value_type*> ordered;
    ordered.reserve(sums.size());
    for (const auto& each : sums) ordered.push_back(&each);
    std::ranges::sort(ordered, {}, [](const auto* each) {
      return std::tie(each->first.kind->name, each->first.hour, each->first.kind->version);
    });
    return ordered;
  }

  std::set<UsageKind> kinds;
  std::map<std::string, OfTenant, std::less<>> by_tenant;
};

}  // namespace allot::metering
