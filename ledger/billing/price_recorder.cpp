#include "ledger/billing/price_recorder.hpp"

#include <nlohmann/json.hpp>

namespace allot::billing {

PriceRecorder::PriceRecorder(Projection& projection) : journal_(projection.journal()) {
  for (Rows row = projection.db().query("SELECT tenant, meter, version, terms FROM prices"); row.next();) {
    terms_.emplace(Key(row.text(0), row.text(1), row.text(2)), row.text(3));
  }
}

std::vector<std::string> PriceRecorder::record(const Catalog& catalog, absl::Time now) {
  std::vector<std::string> records;
  std::vector<std::string> changed;
  std::map<Key, std::string> written;
  for (const auto& [name, meter] : catalog.meters) {
    for (const Price& price : meter.prices) {
      nlohmann::json note;
      std::string terms = (note["terms"] = terms_of(price)).dump();
      const Key key(price.tenant, name, price.version);
      const auto known = terms_.find(key);
      if (known != terms_.end()) {
        if (known->second == terms) continue;
        changed.push_back(name + " " + price.version);
        terms_.erase(known);  // If the append fails, either terms may be the last in the log.
      }
      note["meter"] = name;
      note["version"] = price.version;
      records.push_back(encode_note(RecordKind::price, price.tenant, note.dump()));
      written.emplace(key, std::move(terms));
    }
  }
  if (!records.empty()) journal_.append(records, now);
  terms_.merge(written);
  return changed;
}

}  // namespace allot::billing
