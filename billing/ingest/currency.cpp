#include "billing/ingest/currency.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "billing/facts/refused.hpp"

namespace allot::billing {

void check_currency(Projection& projection, const Catalog& catalog) {
  if (catalog.meters.empty()) return;
  Database& db = projection.db();
  std::string recorded;
  std::int64_t places = -1;
  if (Rows row = db.query("SELECT currency, currency_places FROM progress"); row.next()) {
    recorded = row.text(0);
    places = row.number(1);
  }
  const bool in_use = places >= 0 || db.number("SELECT 1 FROM tenants LIMIT 1") != 0;
  if (in_use && !recorded.empty() && recorded != catalog.currency) {
    throw BillingError("invalid",
                       fmt::format("currency is {0}, but the usage so far was priced in {1}, and nothing is "
                                   "converted; set it to {1}, and bill in {0} from another data directory",
                                   catalog.currency, recorded));
  }
  if (places >= 0 && places != catalog.currency_places) {
    throw BillingError("invalid",
                       fmt::format("currency_places is {0}, but invoices were closed with {1}; set it to {1}",
                                   catalog.currency_places, places));
  }
}

void check_measures(Projection& projection, const Catalog& catalog) {
  for (const auto& [name, meter] : catalog.meters) {
    // Version 0.1 took such changes, so a meter may have several.
    Rows row = projection.db().query(
        "SELECT unit, aggregation FROM measures WHERE meter = ? ORDER BY unit = ? AND aggregation = ? DESC "
        "LIMIT 1",
        name, meter.unit, meter.aggregation);
    if (!row.next() || (row.text(0) == meter.unit && row.text(1) == meter.aggregation)) continue;
    throw BillingError(
        "invalid",
        fmt::format("meter \"{}\" has usage with unit = \"{}\" and aggregation = \"{}\"; keep those, or "
                    "give the meter a new name",
                    name, row.text(0), row.text(1)));
  }
}

void record_currency(Projection& projection, const Catalog& catalog, absl::Time now) {
  if (catalog.meters.empty() ||
      projection.db().number("SELECT 1 FROM progress WHERE currency = ?", catalog.currency) != 0)
    return;
  nlohmann::json note;
  note["currency"] = catalog.currency;
  projection.fact_log().append(encode_note(RecordKind::currency, "", note.dump()), now);
}

}  // namespace allot::billing
