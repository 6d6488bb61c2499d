// The sums of commits that are not facts yet. There may be a million, so their texts are kept once, and what
// depends on the tenant is worked out only when they are read.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <map>
#include <set>

#include "billing/store/tenant_usage.hpp"

namespace allot::metering {

// The price that usage is billed at, if any, and the latest time at which it counts.
struct Pricing {
  const billing::Price* price = nullptr;
  std::int64_t latest_ms = INT64_MAX;
};

// A meter with its dimensions, over a time in which no tenant's hour or price changes.
struct UsageKind {
  std::string name;  // the first two as the range names them, for ids
  std::int64_t until_ms;
  std::string type;
  billing::Dimensions dimensions;
  std::string dimensions_json;
  const billing::Meter* meter;  // null if it has gone
  bool is_priced;               // by its calls, which a metered quota's are not
  Pricing listed{};

  bool operator<(const UsageKind& other) const {
    return std::tie(name, until_ms) < std::tie(other.name, other.until_ms);
  }
  // An empty name stands for the list.
  [[nodiscard]] Pricing look_up_pricing(const billing::Catalog& catalog, std::string_view tenant) const;
  [[nodiscard]] Pricing pricing(const billing::Catalog& catalog, std::string_view tenant) const {
    return meter != nullptr && meter->prices.contains(tenant) ? look_up_pricing(catalog, tenant) : listed;
  }
};

struct CommitSum {
  std::uint64_t amount = 0;
  std::uint64_t carries = 0;  // out of `amount`
  std::uint64_t commits = 0;
  std::int64_t first_ms = INT64_MAX;
  std::int64_t last_ms = 0;
  std::int64_t charged = 0;

  void operator+=(const CommitSum& more) {
    amount += more.amount;
    carries += more.carries + static_cast<std::uint64_t>(amount < more.amount);
    commits += more.commits;
    first_ms = std::min(first_ms, more.first_ms);
    last_ms = std::max(last_ms, more.last_ms);
    charged += more.charged;
  }
  [[nodiscard]] Decimal quantity() const;
};

// They point into a catalog, and must not outlast it.
struct PendingSums {
  using OfTenant = absl::flat_hash_map<const UsageKind*, CommitSum>;

  // The commits that make one fact.
  struct Line {
    const UsageKind* kind;
    billing::LocalHour hour;
    std::string_view version;
    CommitSum sum;
    std::int64_t time_ms;  // the last commit's, or the end of a price that its hold outlasted
  };

  PendingSums() = default;
  PendingSums(PendingSums&&) = default;  // a copy's keys would point into the original
  PendingSums& operator=(PendingSums&&) = default;

  // One for each meter with its dimensions, hour and version of its price, in that order.
  [[nodiscard]] std::vector<Line> lines_of(const billing::Catalog& catalog, std::string_view tenant) const;

  std::set<UsageKind> kinds;
  std::map<std::string, OfTenant, std::less<>> by_tenant;
};

}  // namespace allot::metering
