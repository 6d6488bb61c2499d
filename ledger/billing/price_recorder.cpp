#include "ledger/billing/price_recorder.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "ledger/billing/refused.hpp"

namespace allot::billing {
namespace {

Refused name_is_taken(std::string_view meter, std::string_view version) {
  return {"invalid",
          fmt::format("version \"{}\" of meter \"{}\" was used before with other terms, and facts may "
                      "still name it; give this price a new version",
                      version, meter)};
}

}  // namespace

PriceRecorder::PriceRecorder(Projection& projection) : journal_(projection.journal()) {
  for (Rows row = projection.db().query("SELECT meter, version, tenant, terms, withdrawn FROM prices");
       row.next();) {
    recorded_[{std::string(row.text(0)), std::string(row.text(1)), std::string(row.text(2))}] = {
        std::string(row.text(3)), row.number(4) != 0};
  }
}

PriceRecorder::States PriceRecorder::states_under(const Catalog& catalog) const {
  States states;
  for (const auto& [name, meter] : catalog.meters) {
    for (const Price& price : meter.prices)
      states[{name, price.version, price.tenant}] = {terms_of(price).dump()};
  }
  for (const auto& [key, old] : recorded_) {
    const State& state = states.try_emplace(key, State{old.terms, true}).first->second;
    if (old.withdrawn && state.terms != old.terms) throw name_is_taken(key.meter, key.version);
  }
  return states;
}

// A fact does not say whether its version is the list's or its tenant's own.
void PriceRecorder::check_names(const States& states) {
  for (const auto& [key, own] : states) {
    const auto listed = states.find({key.meter, key.version, ""});
    if (listed == states.end() || (own.withdrawn && listed->second.withdrawn)) continue;
    if (own.terms != listed->second.terms) throw name_is_taken(key.meter, key.version);
  }
}

std::vector<std::string> PriceRecorder::record(const Catalog& catalog, absl::Time now) {
  States states = states_under(catalog);
  check_names(states);
  std::vector<std::string> records;
  std::vector<std::string> edited;
  for (const auto& [key, state] : states) {
    // A new one may reach the log even if the append fails.
    const State& old = recorded_.try_emplace(key, State{state.terms, true}).first->second;
    if (old == state && !in_doubt_) continue;
    if (old.terms != state.terms) edited.push_back(key.meter + " " + key.version);
    nlohmann::json note;
    note["meter"] = key.meter;
    note["version"] = key.version;
    note["terms"] = nlohmann::json::parse(state.terms);
    if (state.withdrawn) note["withdrawn"] = true;
    records.push_back(encode_note(RecordKind::price, key.tenant, note.dump()));
  }
  in_doubt_ = true;
  if (!records.empty()) journal_.append(records, now);
  in_doubt_ = false;
  recorded_ = std::move(states);
  return edited;
}

}  // namespace allot::billing
