// Turns priced usage, and commits on metered quotas, into facts: one for each tenant, meter, set of
// dimensions, hour and price in a range of the quota ledger. Until then they are summed in memory, where
// reads find them, so a read writes nothing.
//
// The range goes in the log before its facts, whose ids are made from it. A crash part-way is followed by
// the same range and meters again, less the times that its stored facts cover, so the config may change in
// between.
#pragma once

#include "billing/store/tenant_usage.hpp"
#include "daemon/metering/ingest.hpp"
#include "daemon/metering/summing.hpp"

namespace allot::metering {

class RollUp {
 public:
  RollUp(billing::Projection& projection, Ingest& ingest, QuotaLink& link, OnUsage on_usage);

  // Afterwards all that was committed before the call is a fact or pending. The first call with a metered
  // quota only marks the start.
  void follow(const billing::Catalog& catalog);
  // The same, and leaves nothing pending.
  void run(const billing::Catalog& catalog);
  // For a new catalog: what is pending is read again.
  void forget_pending();
  [[nodiscard]] const PendingSums& pending() const { return pending_; }
  // Where their range starts.
  [[nodiscard]] Position pending_from() const { return range_ ? range_->from : 0; }
  // A range with nothing to bill is seldom stored, and other meters might find something in it. So this is
  // called before they can change.
  void store_progress();
  [[nodiscard]] bool has_started() const { return range_.has_value(); }

 private:
  // All before `from` is billed. `to` is past it while a range is part-way.
  struct Range {
    Position from = 0;
    Position to = 0;
    // While it is part-way:
    Position facts_from = 0;      // its facts are past this, in their own log
    QuotaByMeter quota_by_meter;  // as the config had them when it began
  };

  void cut_back_to(Position end);
  void bill(const billing::Catalog& catalog, Range range, const PendingSums& sums);
  void store(std::optional<Range> range);

  billing::FactLog& fact_log_;
  Ingest& ingest_;
  QuotaLink& link_;
  const OnUsage on_usage_;
  std::optional<Range> range_;
  Position stored_from_ = 0;
  PendingSums pending_;
  Position pending_to_ = 0;  // they are the commits from the range's start up to this, if it is past that
};

}  // namespace allot::metering
