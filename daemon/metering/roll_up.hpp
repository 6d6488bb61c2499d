// Turns commits on metered quotas into facts: one for each tenant, meter, hour and price in a range of the
// quota ledger.
//
// The range goes in the log before its facts, whose ids are made from it. A crash part-way is followed by
// the same range and meters again, less the times that its stored facts cover, so the config may change in
// between. An id also has the log's own random id, as a fleet's hosts have the same ranges.
#pragma once

#include "daemon/metering/ingest.hpp"
#include "ledger/billing/projection.hpp"

namespace allot::metering {

class RollUp {
 public:
  RollUp(billing::Projection& projection, Ingest& ingest, QuotaLink& link);

  // Bills all that was committed before the call. The first call with a metered quota only marks the start.
  void run(const billing::Catalog& catalog);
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
    Position facts_from = 0;                            // its facts are past this, in their own log
    std::map<std::string, std::string> quota_by_meter;  // as the config had them when it began
  };

  void cut_back_to(Position end);
  void bill(const billing::Catalog& catalog, Range range);
  void store(std::optional<Range> range);

  billing::Journal& journal_;
  Ingest& ingest_;
  QuotaLink& link_;
  std::optional<Range> range_;
  Position stored_from_ = 0;
};

}  // namespace allot::metering
