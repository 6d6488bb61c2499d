#include "billing/invoice/rating.hpp"

#include <set>

#include "billing/pricing/schedule.hpp"
#include "billing/pricing/stamp.hpp"

namespace allot::billing {
namespace {

// The facts with one stamp, of one hour or of several that no price parts. A correction is always in its
// original's slice.
using SliceKey = std::pair<std::string, LocalHour>;
struct Slice {
  UsageTally tally;
  TimeRange times;
};

// A meter, and what its prices name of some usage's dimensions.
using UsageKey = std::pair<Series, Dimensions>;

// All of a period's facts that are measured alike, and that the same prices match.
struct MeterUsage {
  Measure whole;
  std::map<SliceKey, Slice> slices;
  std::vector<PriceSpan> spans;
  std::vector<UsageTally> tallies;  // one for each span
  std::set<SliceKey> divided;       // a version begins among their facts
};

using Meters = std::map<UsageKey, MeterUsage>;

class UsageKeys {
 public:
  UsageKeys(const TenantUsage& usage, const RatingTerms& terms) : usage_(usage), terms_(terms) {}

  const UsageKey& of(const Series& stamped, std::string_view dimensions) {
    const auto [entry, is_new] = known_.try_emplace({stamped.of_any_version(), std::string(dimensions)});
    UsageKey& key = entry->second;
    if (!is_new) return key;
    key.first = entry->first.first;
    if (dimensions.empty()) return key;
    const Dimensions all = parse_dimensions(dimensions);
    if (terms_.splits_by_dimensions && key.first.is_additive()) key.second = all;
    for (const Price* price : prices_of(key.first)) {
      if (price->matches(all)) key.second.insert(price->where.begin(), price->where.end());
    }
    return key;
  }

 private:
  const std::vector<const Price*>& prices_of(const Series& series) {
    const auto [entry, is_new] = prices_.try_emplace(series);
    if (!is_new) return entry->second;
    const PriceHistory& history = usage_.projection().prices();
    // A later list must not split a peak that was billed as one.
    for (const Position list :
         std::span(terms_.price_lists).first(series.is_additive() ? terms_.price_lists.size() : 1)) {
      std::ranges::copy(history.in_force(series.meter, usage_.tenant(), list),
                        std::back_inserter(entry->second));
      for (const RecordedPrice* record : history.withdrawn(series.meter, usage_.tenant(), list))
        entry->second.push_back(&record->price);
    }
    // Nor must a price of another period.
    std::erase_if(entry->second, [&](const Price* price) {
      return !series.is_additive() && (price->until <= terms_.calendar.start(terms_.period) ||
                                       price->from >= terms_.calendar.start(terms_.period + 1));
    });
    return entry->second;
  }

  const TenantUsage& usage_;
  const RatingTerms& terms_;
  std::map<Series, std::vector<const Price*>> prices_;
  std::map<std::pair<Series, std::string>, UsageKey> known_;
};

ScheduleQuery query_for(const TenantUsage& usage, const RatingTerms& terms, const UsageKey& key) {
  const absl::Time start = terms.calendar.start(terms.period);
  return {usage.tenant(), key.first.meter, start, terms.calendar.start(terms.period + 1), start, true,
          key.second,
          // A peak's shares of the period would change even where no usage lacks a price.
          terms.uses_former_prices && key.first.is_additive()};
}

// Usage with no price stays apart only from usage that has one.
Dimensions where_of(const Price* price) { return price != nullptr ? price->where : Dimensions(); }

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
void apportion_facts(TenantUsage& usage, const RatingTerms& terms, UsageKeys& keys, Meters& meters) {
  if (std::ranges::all_of(meters, [](const auto& each) { return each.second.divided.empty(); })) return;
  usage.each_fact(terms.period, 0, [&](const Fact& fact) {
    const auto found = meters.find(keys.of(Series::of(fact), fact.dimensions));
    if (found == meters.end()) return;
    MeterUsage& meter = found->second;
    if (meter.divided.contains({std::string(fact.price_version), fact.hour}))
      meter.tallies[span_at(meter.spans, usage.time_of(fact))] += {1, weight_of(fact)};
  });
  for (const PendingUsage& pending : usage.pending()) {
    const auto found = meters.find(keys.of(pending.series, pending.dimensions));
    if (found == meters.end()) continue;
    MeterUsage& meter = found->second;
    if (meter.divided.contains({pending.series.price_version, pending.hour}))
      meter.tallies[span_at(meter.spans, absl::FromUnixNanos(pending.times.last_ns))] +=
          {1, pending.quantity};
  }
}

// A stretch of one price, with all the usage that it prices.
struct PricedSpan {
  const Price* price;
  absl::Time from;
  absl::Time until;
  UsageTally tally;
  std::map<Dimensions, Decimal> quantity_by_dimensions;
};

PricedSpan priced_span(const std::vector<PriceSpan>& spans, std::size_t index) {
  return {spans[index].price, spans[index].from,
          index + 1 < spans.size() ? spans[index + 1].from : absl::InfiniteFuture()};
}

// By the dimensions that their prices name, and then by time.
using RunningSpans = std::map<UsageKey, std::map<std::pair<absl::Time, bool>, PricedSpan>>;

// A price that wins for some usage also wins for usage that has only its own dimensions. So the schedule of
// those has one span for all that the price covers at a stretch.
void gather(const TenantUsage& usage, const RatingTerms& terms, const UsageKey& key, const MeterUsage& meter,
            RunningSpans& running) {
  for (std::size_t i = 0; i < meter.spans.size(); ++i) {
    if (meter.tallies[i].facts == 0) continue;
    PricedSpan span = priced_span(meter.spans, i);
    const UsageKey priced{key.first, where_of(span.price)};
    if (priced != key) {
      const std::vector<PriceSpan> spans =
          schedule_of(usage.projection().prices(), query_for(usage, terms, priced), terms.price_lists);
      const PricedSpan wider = priced_span(spans, span_at(spans, span.from));
      if (wider.price == span.price) span = wider;
    }
    PricedSpan& joined = running[priced].try_emplace({span.from, span.price == nullptr}, span).first->second;
    joined.tally += meter.tallies[i];
    if (terms.splits_by_dimensions) joined.quantity_by_dimensions[key.second] += meter.tallies[i].weight;
  }
}

Line line_of_span(const UsageKey& key, const PricedSpan& span, Period period) {
  const auto& [series, dimensions] = key;
  Line line{.kind = std::string(kUsageLine), .period = period, .series = series, .dimensions = dimensions};
  line.description = usage_title(line);
  if (span.price && !span.price->version.empty()) {
    line.series.price_version = span.price->version;
    line.price = *span.price;
  }
  line.unpriced = span.price == nullptr;
  line.from = span.from;
  line.until = span.until;
  line.after.facts = span.tally.facts;
  line.quantity_by_dimensions = span.quantity_by_dimensions;
  return line;
}

void add_running_lines(const UsageKey& key, const RunningSpans::mapped_type& spans, const RatingTerms& terms,
                       std::vector<Line>& lines) {
  UnitRange units;
  for (const auto& [from, span] : spans) units.whole += span.tally.weight;
  for (const auto& [from, span] : spans) {
    Line& line = lines.emplace_back(line_of_span(key, span, terms.period));
    line.after.quantity = span.tally.weight;
    line.starts_after = units.after = units.through;
    units.through += line.after.quantity;
    line.period_quantity = units.whole;
    if (!line.price) continue;
    line.steps = rate(*line.price, units);
    units.fee_paid |= line.price->model == Model::volume && !line.steps.empty();
    line.amount = line.after.amount = total(line.steps).rounded(terms.places);
  }
}

// Time before a meter's first price is no part of the whole, or an earlier version with the same terms would
// change the total.
void add_shared_lines(const UsageKey& key, const MeterUsage& meter, const RatingTerms& terms,
                      std::vector<Line>& lines) {
  const absl::Time start = terms.calendar.start(terms.period);
  const absl::Time end = terms.calendar.start(terms.period + 1);
  const auto seconds_between = [&](absl::Time from, absl::Time until) {
    return Decimal(absl::ToInt64Nanoseconds(std::min(until, end) - std::max(from, start))).shifted(-9);
  };
  for (std::size_t i = 0; i < meter.spans.size(); ++i) {
    PricedSpan span = priced_span(meter.spans, i);
    span.tally = meter.tallies[i];
    if (span.price == nullptr && span.tally.facts == 0) continue;
    Line& line = lines.emplace_back(line_of_span(key, span, terms.period));
    line.after.quantity = line.period_quantity = meter.whole.quantity(key.first.aggregation);
    if (meter.spans.size() > 1)
      line.share = {seconds_between(line.from, line.until), seconds_between(meter.spans[0].from, end)};
    if (!line.price) continue;
    line.steps = rate(*line.price, line.after.quantity);
    const TimeShare share = line.share.value_or(TimeShare{1, 1});
    line.amount = line.after.amount =
        (total(line.steps) * share.seconds).divided_by(share.of_seconds, terms.places);
  }
}

}  // namespace

std::string usage_title(const Line& line) {
  return line.dimensions.empty() ? line.series.meter
                                 : line.series.meter + " (" + describe(line.dimensions) + ")";
}

Dimensions line_dimensions(const TenantUsage& usage, const RatingTerms& terms, const Series& series,
                           std::string_view dimensions, absl::Time time) {
  const UsageKey key = UsageKeys(usage, terms).of(series, dimensions);
  if (key.second.empty() || !series.is_additive()) return key.second;
  const std::vector<PriceSpan> spans =
      schedule_of(usage.projection().prices(), query_for(usage, terms, key), terms.price_lists);
  return where_of(spans[span_at(spans, time)].price);
}

std::vector<Line> rate_period(TenantUsage& usage, const RatingTerms& terms) {
  UsageKeys keys(usage, terms);
  Meters meters;
  usage.each_total(terms.period, terms.before, [&](const UsageRow& row) {
    if (row.hour.start() >= terms.before) return;
    MeterUsage& meter = meters[keys.of(row.series, row.dimensions)];
    meter.whole.add(row.value, row.tally);
    Slice& slice = meter.slices[{row.series.price_version, row.hour}];
    slice.tally += row.tally;
    slice.times += row.times;
  });
  for (auto& [key, meter] : meters) {
    ScheduleQuery query = query_for(usage, terms, key);
    query.first_use = query.end - absl::Nanoseconds(1);
    query.is_stamped = false;
    for (const auto& [slice_key, slice] : meter.slices) {
      // A fact keeps its period if the tenant's zone changes, and may then lie just outside it.
      query.first_use = std::clamp(absl::FromUnixNanos(slice.times.first_ns), query.start, query.first_use);
      query.is_stamped |= !slice_key.first.empty();
    }
    meter.spans = schedule_of(usage.projection().prices(), query, terms.price_lists);
    apportion_slices(meter);
  }
  apportion_facts(usage, terms, keys, meters);
  std::vector<Line> lines;
  RunningSpans running;
  for (const auto& [key, meter] : meters)
    key.first.is_additive() ? gather(usage, terms, key, meter, running)
                            : add_shared_lines(key, meter, terms, lines);
  for (const auto& [key, spans] : running) add_running_lines(key, spans, terms, lines);
  std::ranges::stable_sort(lines, {},
                           [](const Line& line) -> const std::string& { return line.series.meter; });
  return lines;
}

}  // namespace allot::billing
