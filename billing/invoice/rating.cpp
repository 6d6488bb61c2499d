#include "billing/invoice/rating.hpp"

#include <set>

#include "billing/pricing/schedule.hpp"
#include "billing/pricing/stamp.hpp"

namespace allot::billing {
namespace {

// The facts of one hour with one stamp. A correction is always in its original's slice.
using SliceKey = std::pair<std::string, LocalHour>;
struct Slice {
  UsageTally tally;
  TimeRange times;
};

// All of a period's facts that are measured alike.
struct MeterUsage {
  Measure whole;
  std::map<SliceKey, Slice> slices;
  std::vector<PriceSpan> spans;
  std::vector<UsageTally> tallies;  // one for each span
  std::set<SliceKey> divided;       // a version begins among their facts
};

void apportion_slices(MeterUsage& meter) {
  meter.tallies.resize(meter.spans.size());
  for (const auto& [key, slice] : meter.slices) {
    const std::size_t span = span_at(meter.spans, absl::FromUnixNanos(slice.times.first_ns));
    if (span == span_at(meter.spans, absl::FromUnixNanos(slice.times.last_ns))) {
      meter.tallies[span] += slice.tally;
    } else {
      meter.divided.insert(key);
    }
  }
}

// Only a version that was backdated to within an hour needs the facts themselves: stamps part the rest.
void apportion_facts(TenantUsage& usage, Period period, std::map<Series, MeterUsage>& meters) {
  if (std::ranges::all_of(meters, [](const auto& each) { return each.second.divided.empty(); })) return;
  usage.each_fact(period, 0, [&](const Fact& fact) {
    const auto found = meters.find(Series::of(fact).of_any_version());
    if (found == meters.end()) return;
    MeterUsage& meter = found->second;
    if (meter.divided.contains({std::string(fact.price_version), fact.hour}))
      meter.tallies[span_at(meter.spans, usage.time_of(fact))] += {1, weight_of(fact)};
  });
  for (const PendingUsage& pending : usage.pending()) {
    if (pending.hour.period() != period) continue;
    MeterUsage& meter = meters.at(pending.series.of_any_version());
    if (meter.divided.contains({pending.series.price_version, pending.hour}))
      meter.tallies[span_at(meter.spans, absl::FromUnixNanos(pending.time_ns))] += {1, pending.quantity};
  }
}

Line line_of_span(const Series& series, const MeterUsage& meter, std::size_t index, Period period) {
  const Price* price = meter.spans[index].price;
  Line line{.kind = std::string(kUsageLine), .description = series.meter, .period = period, .series = series};
  if (price && !price->version.empty()) {
    line.series.price_version = price->version;
    line.price = *price;
  }
  line.unpriced = price == nullptr;
  line.from = meter.spans[index].from;
  if (index + 1 < meter.spans.size()) line.until = meter.spans[index + 1].from;
  line.after.facts = meter.tallies[index].facts;
  line.period_quantity = meter.whole.quantity(series.aggregation);
  return line;
}

void add_running_lines(const Series& series, const MeterUsage& meter, const RatingTerms& terms,
                       std::vector<Line>& lines) {
  UnitRange units;
  for (std::size_t i = 0; i < meter.spans.size(); ++i) {
    if (meter.tallies[i].facts == 0) continue;
    Line& line = lines.emplace_back(line_of_span(series, meter, i, terms.period));
    line.after.quantity = meter.tallies[i].weight;
    line.starts_after = units.after = units.through;
    units.through += line.after.quantity;
    units.whole = line.period_quantity;
    if (!line.price) continue;
    line.steps = rate(*line.price, units);
    units.fee_paid |= line.price->model == Model::volume && !line.steps.empty();
    line.amount = line.after.amount = total(line.steps).rounded(terms.places);
  }
}

// Time before a meter's first price is no part of the whole, or an earlier version with the same terms would
// change the total.
void add_shared_lines(const Series& series, const MeterUsage& meter, const RatingTerms& terms,
                      const ScheduleQuery& bounds, std::vector<Line>& lines) {
  const auto seconds_between = [&](absl::Time from, absl::Time until) {
    return Decimal(absl::ToInt64Nanoseconds(std::min(until, bounds.end) - std::max(from, bounds.start))) *
           Decimal::of("1e-9");
  };
  for (std::size_t i = 0; i < meter.spans.size(); ++i) {
    Line& line = lines.emplace_back(line_of_span(series, meter, i, terms.period));
    line.after.quantity = line.period_quantity;
    if (meter.spans.size() > 1)
      line.share = {seconds_between(line.from, line.until), seconds_between(meter.spans[0].from, bounds.end)};
    if (!line.price) continue;
    line.steps = rate(*line.price, line.after.quantity);
    const TimeShare share = line.share.value_or(TimeShare{1, 1});
    line.amount = line.after.amount =
        (total(line.steps) * share.seconds).divided_by(share.of_seconds, terms.places);
  }
}

}  // namespace

std::vector<Line> rate_period(TenantUsage& usage, const RatingTerms& terms) {
  std::map<Series, MeterUsage> meters;
  usage.each_row(terms.period, [&](const Projection::UsageRow& row) {
    MeterUsage& meter = meters[row.series.of_any_version()];
    meter.whole.add(row.value, row.tally);
    Slice& slice = meter.slices[{row.series.price_version, row.hour}];
    slice.tally += row.tally;
    slice.times += row.times;
  });
  const absl::Time start = absl::FromCivil(terms.period, terms.zone);
  const absl::Time end = absl::FromCivil(terms.period + 1, terms.zone);
  for (auto& [series, meter] : meters) {
    ScheduleQuery query{usage.tenant(), series.meter, start, end, end - absl::Nanoseconds(1)};
    for (const auto& [key, slice] : meter.slices) {
      // A fact keeps its period if the tenant's zone changes, and may then lie just outside it.
      query.first_use = std::clamp(absl::FromUnixNanos(slice.times.first_ns), start, query.first_use);
      query.is_stamped |= !key.first.empty();
    }
    meter.spans = schedule_of(usage.projection().prices(), query, terms.price_lists);
    apportion_slices(meter);
  }
  apportion_facts(usage, terms.period, meters);
  std::vector<Line> lines;
  for (const auto& [series, meter] : meters) {
    if (series.is_additive()) {
      add_running_lines(series, meter, terms, lines);
    } else {
      add_shared_lines(series, meter, terms, {usage.tenant(), series.meter, start, end}, lines);
    }
  }
  return lines;
}

}  // namespace allot::billing
