#pragma once

// One tenant's books. Nothing here can reach another tenant's rows or records.
//
// A fact is late if it lies past the position at which its period closed. Nothing marks it: an adjustment
// is what the period's facts now come to, less what has been billed for them.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ledger/billing/catalog.hpp"
#include "ledger/billing/invoice.hpp"
#include "ledger/billing/projection.hpp"

namespace allot::billing {

class Account {
 public:
  // The projection must have caught up. It may lack what other hosts took after `complete_through`.
  Account(Projection& projection, const Catalog& catalog, std::string tenant, absl::Time now,
          absl::Time complete_through = absl::InfiniteFuture())
      : projection_(projection),
        catalog_(catalog),
        tenant_(std::move(tenant)),
        now_(now),
        complete_through_(complete_through) {}

  const std::string& tenant() const { return tenant_; }
  Projection& projection() { return projection_; }
  absl::Time watermark();
  absl::Time end_of(Period period) const { return absl::FromCivil(period + 1, catalog_.zone_of(tenant_)); }

  Invoice invoice(Period period);
  // A final invoice is given as it was stored, whatever release stored it.
  nlohmann::json document(Period period);
  // Does nothing if it is closed. Throws Refused: `not_ready`, or `corrupt` with the place of a mismatch.
  void close(Period period, std::string_view actor);
  bool is_closed(Period period) { return closing_of(period) != 0; }
  // Those with usage, an invoice, or adjustments waiting, ascending.
  std::vector<Period> periods();

  // The position after which the facts of that line begin.
  Position billed_through(const Line& line, Period invoice_period);

 private:
  Position closing_of(Period period);
  Position last_record_in(Period period);
  std::vector<Invoice> closed_run_before(Period period);
  Invoice draft(Period period);
  std::vector<Line> rate_period(Period period, const std::map<Series, Line>& billed);
  std::vector<Line> adjustments(Period period);
  std::optional<Price> recorded_price(const Series& series);
  void apply_contract(Invoice& invoice);
  std::map<std::string, Decimal> credits_spent();
  std::vector<DailyUsage> daily_usage(const Invoice& invoice);

  Projection& projection_;
  const Catalog& catalog_;
  const std::string tenant_;
  const absl::Time now_;
  const absl::Time complete_through_;
};

std::vector<std::string> list_tenants(Projection& projection);

}  // namespace allot::billing
