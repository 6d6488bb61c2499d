#pragma once

// One tenant's usage: hour by hour from the projection, or fact by fact from the log.

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "billing/store/projection.hpp"

namespace allot::billing {

// Commits that are durable in the quota ledger, and will be one fact once they are rolled up.
struct PendingUsage {
  Series series;
  LocalHour hour;
  Decimal quantity;
  TimeRange times;
  std::string dimensions;
  Projection::Charged charged;
};

class TenantUsage {
 public:
  TenantUsage(Projection& projection, std::string tenant, std::vector<PendingUsage> pending)
      : projection_(projection), tenant_(std::move(tenant)), pending_(std::move(pending)) {}

  Projection& projection() const { return projection_; }
  const std::string& tenant() const { return tenant_; }
  const std::vector<PendingUsage>& pending() const { return pending_; }

  // Returns the calendar with the anchor day that stands: see `Projection::set_anchor_day`.
  Calendar sort_by(Calendar calendar);
  // The stored rows, and then what is pending.
  void each_row(Period period, RowVisitor visit) const;
  // The same, with the stored rows as `Projection::each_total` gives them.
  void each_total(Period period, absl::Time cut, RowVisitor visit) const;
  // Those of the period in records past `after`.
  void each_fact(Period period, Position after, const std::function<void(const Fact&)>& visit) const;
  // Those that have any, ascending.
  std::vector<Period> periods() const;
  Position last_record_in(Period period) const;

  // When a fact's usage took place: for a correction, its original's time. That takes a pass over the
  // period's facts, once for each hour that is asked about. `fact` may lie in the projection's record.
  absl::Time time_of(const Fact& fact);

 private:
  using TimesByIdentity = std::map<std::pair<std::string, std::string>, std::int64_t>;

  void each_pending(Period period, RowVisitor visit) const;

  Projection& projection_;
  const std::string tenant_;
  std::vector<PendingUsage> pending_;
  std::map<LocalHour, TimesByIdentity> originals_;
};

}  // namespace allot::billing
