#include "billing/ingest/price_recorder.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "billing/facts/refused.hpp"

namespace allot::billing {
namespace {

BillingError name_is_taken(std::string_view meter, std::string_view version) {
  return {"invalid",
          fmt::format("version \"{}\" of meter \"{}\" was used before with other terms, and facts may "
                      "still name it; give this price a new version",
                      version, meter)};
}

}  // namespace

PriceRecorder::PriceRecorder(Projection& projection) : fact_log_(projection.fact_log()) {
  for (const RecordedPrice* record : projection.prices().latest()) {
    const Price& price = record->price;
    recorded_[{price.meter, price.version, price.tenant, price.where}] = {terms_of(price).dump(), price.from,
                                                                          record->withdrawn, price.until};
  }
}

PriceRecorder::States PriceRecorder::states_under(const Catalog& catalog) const {
  States states;
  for (const auto& [name, meter] : catalog.meters) {
    if (meter.free) states[{name, "", ""}] = {terms_of({.tiers = {Tier()}}).dump()};
    for (const auto& [tenant, prices] : meter.prices) {
      for (const Price& price : prices)
        states[{name, price.version, tenant, price.where}] = {terms_of(price).dump(), price.from, false,
                                                              price.until};
    }
  }
  for (const auto& [key, old] : recorded_) {
    // No fact names a meter's being free, so that must outlast the meter.
    const bool stays = key.version.empty() && !old.withdrawn && !catalog.meter(key.meter);
    states.try_emplace(key, State{old.terms, old.from, !stays, old.until});
  }
  return states;
}

void PriceRecorder::check_names(const States& states) const {
  for (const auto& [key, old] : recorded_) {
    if (old.withdrawn && states.at(key).terms != old.terms) throw name_is_taken(key.meter, key.version);
  }
  // A fact does not say whether its version is the list's or its tenant's own.
  for (const auto& [key, own] : states) {
    const auto listed = states.find({key.meter, key.version, "", key.where});
    if (listed == states.end() || (own.withdrawn && listed->second.withdrawn)) continue;
    if (own.terms != listed->second.terms) throw name_is_taken(key.meter, key.version);
  }
}

std::vector<std::string> PriceRecorder::record(const Catalog& catalog, absl::Time now, bool is_checked) {
  States states = states_under(catalog);
  if (!is_checked) check_names(states);
  std::vector<std::string> records;
  std::vector<std::string> edited;
  // Of those that leave together, the one that had priority leaves last, and so keeps it.
  std::vector<std::pair<States::key_type, State>> ordered(states.begin(), states.end());
  std::ranges::stable_sort(ordered, {}, [](const auto& each) {
    return std::tuple(!each.first.tenant.empty(), each.first.where.size(), each.second.from);
  });
  for (const auto& [key, state] : ordered) {
    // A new one may reach the log even if the append fails.
    const State& old =
        recorded_.try_emplace(key, State{state.terms, state.from, true, state.until}).first->second;
    if (old == state && !in_doubt_) continue;
    if (old.terms != state.terms) edited.push_back(key.meter + " " + key.version);
    Price price = price_with(nlohmann::json::parse(state.terms));
    std::tie(price.meter, price.version, price.tenant) = std::tie(key.meter, key.version, key.tenant);
    std::tie(price.from, price.until, price.where) = std::tie(state.from, state.until, key.where);
    records.push_back(encode_price(price, state.withdrawn));
  }
  in_doubt_ = true;
  if (!records.empty()) fact_log_.append(records, now);
  in_doubt_ = false;
  recorded_ = std::move(states);
  return edited;
}

}  // namespace allot::billing
