#pragma once

// What the config says about billing. A fact is stamped with its meter's rules and its period, so a later
// change of the config never moves one. Invoices take their prices from the log's copy of these.

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "billing/facts/calendar.hpp"
#include "billing/pricing/price.hpp"

namespace allot::billing {

inline constexpr std::string_view kSum = "sum";
inline constexpr std::string_view kCount = "count";
inline constexpr std::string_view kMax = "max";
inline constexpr std::string_view kUniqueCount = "unique_count";

inline constexpr std::string_view kTenantPart = "{tenant}";

struct Meter {
  std::string name;
  std::string unit = "unit";
  std::string aggregation{kSum};
  std::string unique_by;                // the member of `data` whose values are counted
  std::vector<std::string> dimensions;  // members of `data` to group by, beside those in `data.dimensions`
  std::vector<std::string> schema_versions{"1"};  // the first of each is the default
  std::vector<std::string> meter_versions{"1"};
  std::string quota;  // has kTenantPart as one of its parts, or is empty
  bool free = false;  // usage that no price covers costs nothing
  // By tenant, with the list's under the empty name. Each ascends by `from`.
  std::map<std::string, std::vector<Price>, std::less<>> prices;

  // The tenant's own price if one is in force, else the list's.
  const Price* price_at(std::string_view tenant, absl::Time time) const;
  std::string quota_of(std::string_view tenant) const;
  // Whose usage a commit on that name is, if it lies at or under this meter's quota.
  std::optional<std::string_view> tenant_of(std::string_view quota_name) const;
};

struct Credit {
  std::string name;
  Decimal amount;
  std::optional<Period> from;
  std::optional<Period> through;
};

struct Contract {
  std::optional<absl::TimeZone> zone;
  Decimal discount_percent;
  std::vector<Credit> credits;  // spent in this order
};

// One of the quotas that a tenant's usage counts against.
struct QuotaLevel {
  std::string name;
  // The end of the window in which usage of that time counts, or 0 if it has no end. Nothing if it is over.
  std::function<std::optional<std::int64_t>(std::int64_t time_ms, std::int64_t now_ms)> window_end_ms;
};

struct Catalog {
  std::string currency = "USD";
  int currency_places = 2;
  std::string issuer;
  absl::TimeZone zone;
  absl::Duration lateness = absl::Hours(24);
  absl::Duration idle_after = absl::Hours(1);
  absl::Duration max_future = absl::Hours(24);
  std::map<std::string, Meter, std::less<>> meters;
  std::map<std::string, Contract, std::less<>> contracts;
  // Those at and above a name. It is set if any meter has a quota.
  std::function<std::vector<QuotaLevel>(std::string_view quota)> levels_of;

  const Meter* meter(std::string_view name) const;
  const Contract& contract(std::string_view tenant) const;
  absl::TimeZone zone_of(std::string_view tenant) const { return contract(tenant).zone.value_or(zone); }
};

// ISO 4217's minor unit; 2 for a code that it does not know.
int places_of_currency(std::string_view code);

}  // namespace allot::billing
