#pragma once

// What the config says about billing. A fact is stamped with its meter's rules and its period, so a later
// change of the config never moves one. Invoices take their prices from the log's copy of these.

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/text/units.hpp"
#include "billing/facts/calendar.hpp"
#include "billing/pricing/price.hpp"
#include "ledger/quota/tenants.hpp"

namespace allot::billing {

inline constexpr std::string_view kSum = "sum";
inline constexpr std::string_view kCount = "count";
inline constexpr std::string_view kMax = "max";
inline constexpr std::string_view kUniqueCount = "unique_count";

inline constexpr std::string_view kTenantPart = "{tenant}";

// A name such as "tokens/{tenant}", with a tenant in its place; and whose quota a name at or under it is.
std::string quota_for(std::string_view pattern, std::string_view tenant);
std::optional<std::string_view> tenant_in(std::string_view pattern, std::string_view quota_name);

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
  // By tenant, with the list's under the empty name. Each price is before those that it wins over.
  std::map<std::string, std::vector<Price>, std::less<>> prices;
  bool is_priced_by_dimension = false;

  const Price* price_at(std::string_view tenant, absl::Time time, const Dimensions& dimensions = {}) const;
  // Of the tenant's own prices, and then the list's: the first that passes the test.
  const Price* find_price(std::string_view tenant, const auto& test) const {
    for (const std::string_view owner : {tenant, std::string_view()}) {
      const auto owned = prices.find(owner);
      if (owned == prices.end()) continue;
      if (const auto found = std::ranges::find_if(owned->second, test); found != owned->second.end())
        return &*found;
    }
    return nullptr;
  }
};

// What it does to limits is in its rules.
struct Plan {
  Decimal fee;
  Decimal included;
  bool prepaid = false;
  std::optional<Decimal> low_credit;
};

struct Credit {
  std::string name;
  Decimal amount;
  std::optional<Period> from;
  std::optional<Period> through;
  bool operator==(const Credit&) const = default;
};

struct Contract {
  std::optional<absl::TimeZone> zone;
  Decimal discount_percent;
  std::vector<Credit> credits;  // spent in this order
  bool operator==(const Contract&) const = default;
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
  std::map<std::string, Plan, std::less<>> plans;
  std::string budget;                     // has kTenantPart as one of its parts, or is empty
  std::vector<absl::Time> price_changes;  // each `from` and `until`, ascending
  // Those at and above a name. It is set if any meter has a quota, or there is a budget.
  std::function<std::vector<QuotaLevel>(const ledger::Tenants* tenants, std::string_view quota,
                                        std::int64_t now_ms)>
      levels_of;
  // Set in the copy that one ledger's billing works with.
  const ledger::Tenants* tenants = nullptr;

  const Meter* meter(std::string_view name) const;
  const Contract& contract(std::string_view tenant) const;
  ledger::TenantPtr tenant(std::string_view name) const { return tenants ? tenants->find(name) : nullptr; }
  Calendar calendar_of(std::string_view name, const ledger::Tenant* known) const;
  Calendar calendar_of(std::string_view name) const { return calendar_of(name, tenant(name).get()); }
  // Null unless the change gives a plan that the config has.
  const Plan* plan_of(const ledger::TenantChanged* change) const;
  // No less than the fees that have fallen due since the invoices last said what its credit is.
  Decimal fees_since_balance(const ledger::Tenant& tenant, absl::Time now) const;
  absl::Time next_price_change(absl::Time after) const;

  // A budget counts ten-thousandths of the currency's smallest unit.
  int budget_places() const { return currency_places + text::kBudgetExtraPlaces; }
  Decimal in_budget_units(const Decimal& money) const;
  Decimal as_money(const Decimal& units) const;
  // A budget counts usage before a contract's discount, and credit pays for it after. These give the usage
  // that so much credit pays for, and the reverse, as money with a budget's places.
  Decimal before_discount(std::string_view tenant, const Decimal& credit) const;
  Decimal after_discount(std::string_view tenant, const Decimal& usage) const;
};

// ISO 4217's minor unit; 2 for a code that it does not know.
int places_of_currency(std::string_view code);

}  // namespace allot::billing
