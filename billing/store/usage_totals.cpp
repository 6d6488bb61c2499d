#include "billing/store/usage_totals.hpp"

namespace allot::billing {
namespace {

constexpr std::size_t kMostTotalsKept = 1 << 18;  // some 100 MiB
constexpr std::size_t kFewestRowsSaved = 64;
constexpr std::size_t kMostCuts = 64;

}  // namespace

PeriodTotals::PeriodTotals(const PriceHistory& prices, const std::string& tenant, std::set<absl::Time> cuts)
    : prices_{&prices.distinctions(""), &prices.distinctions(tenant)}, cuts_(std::move(cuts)) {}

PeriodTotals::Interval PeriodTotals::interval_of(LocalHour hour) const {
  absl::Time last = absl::InfinitePast();
  for (const std::set<absl::Time>* const times : {&prices_[0]->times, &prices_[1]->times, &cuts_}) {
    const auto later = times->lower_bound(hour.start() + absl::Hours(1));
    if (later != times->begin()) last = std::max(last, *std::prev(later));
  }
  if (last > hour.start()) return hour;
  return last;
}

std::string PeriodTotals::priced_part(std::string_view dimensions) const {
  Dimensions priced = parse_dimensions(dimensions);
  std::erase_if(priced, [&](const auto& each) {
    return !prices_[0]->values.contains(each) && !prices_[1]->values.contains(each);
  });
  return priced.empty() ? "" : dimensions_json(priced);
}

void PeriodTotals::add(const UsageRow& row) {
  if (!row.series.is_additive()) return void(meters_left_out_.insert(row.series.meter));
  const Interval interval = interval_of(row.hour);
  LocalHour& first = first_hours_.try_emplace(interval, row.hour).first->second;
  first = std::min(first, row.hour);
  add({row.series, interval, std::string(row.dimensions)}, {row.tally, row.times, row.charged});
  if (has_only_priced_values_) return;
  if (!dimension_sets_.contains(row.dimensions)) dimension_sets_.emplace(row.dimensions);
  if (dimension_sets_.size() <= kMostDimensionSets) return;
  has_only_priced_values_ = true;
  dimension_sets_.clear();
  for (const auto& [key, total] : std::exchange(totals_, {})) add(key, total);
}

void PeriodTotals::add(Key key, const Total& more) {
  // An hour that a price parts is rated fact by fact, and each fact must find its total.
  if (has_only_priced_values_ && !std::holds_alternative<LocalHour>(key.interval))
    key.dimensions = priced_part(key.dimensions);
  Total& total = totals_[std::move(key)];
  total.tally += more.tally;
  total.times += more.times;
  total.charged += more.charged;
}

void PeriodTotals::each(RowVisitor visit) const {
  for (const auto& [key, total] : totals_)
    visit({key.series, first_hours_.at(key.interval), key.dimensions, "", total.tally, total.times,
           total.charged});
}

PeriodTotals* UsageTotals::find(const std::string& tenant, const Key& key) {
  const auto periods = kept_.find(tenant);
  return periods != kept_.end() && periods->second.contains(key) ? &periods->second.at(key) : nullptr;
}

void UsageTotals::each(const PriceHistory& prices, const Query& query, ReadRows read_rows, RowVisitor visit) {
  const auto visit_if_left_out = [&](const UsageRow& row) {
    if (!row.series.is_additive()) visit(row);
  };
  const Key key{query.period, query.anchor_day};
  std::set<absl::Time> cuts;
  if (const PeriodTotals* const kept = find(query.tenant, key)) {
    if (kept->cuts().contains(query.cut)) {
      for (const std::string& meter : kept->meters_left_out()) read_rows(meter, visit_if_left_out);
      return kept->each(visit);
    }
    if (kept->cuts().size() < kMostCuts) cuts = kept->cuts();
    size_ -= kept->size();
    kept_[query.tenant].erase(key);
  }
  cuts.insert({query.cut, absl::InfiniteFuture()});
  PeriodTotals totals(prices, query.tenant, std::move(cuts));
  std::size_t rows = 0;
  read_rows("", [&](const UsageRow& row) {
    totals.add(row);
    visit_if_left_out(row);
    rows += row.series.is_additive() ? 1 : 0;
  });
  totals.each(visit);
  if (rows < 2 * totals.size() + kFewestRowsSaved || totals.size() > kMostTotalsKept) return;
  size_ += totals.size();
  make_room();
  kept_[query.tenant].emplace(key, std::move(totals));
}

void UsageTotals::add(const std::string& tenant, const UsageRow& row) {
  PeriodTotals* const totals = find(tenant, {row.hour.period(), row.hour.anchor_day});
  if (totals == nullptr) return;
  size_ -= totals->size();
  totals->add(row);
  size_ += totals->size();
  make_room();
}

// Tenants are reviewed in turn, so the one that was used longest ago is the worst to drop.
void UsageTotals::make_room() {
  while (size_ > kMostTotalsKept) forget(kept_.begin()->first);
}

void UsageTotals::forget(const std::string& tenant) {
  const auto periods = kept_.find(tenant);
  if (periods == kept_.end()) return;
  for (const auto& [period, totals] : periods->second) size_ -= totals.size();
  kept_.erase(periods);
}

void UsageTotals::forget_all() {
  kept_.clear();
  size_ = 0;
}

}  // namespace allot::billing
