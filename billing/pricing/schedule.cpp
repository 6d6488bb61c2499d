#include "billing/pricing/schedule.hpp"

#include <algorithm>
#include <ranges>

namespace allot::billing {
namespace {

// Builds a schedule from the period's end backwards, so that what is offered first wins.
class ScheduleBuilder {
 public:
  ScheduleBuilder(absl::Time start, absl::Time end) : start_(start), covered_from_(end) {}

  void offer(absl::Time from, const Price* price) {
    if (from <= start_) from = absl::InfinitePast();
    if (from >= covered_from_) return;
    spans_.insert(spans_.begin(), {from, price});
    covered_from_ = from;
  }
  bool covers(absl::Time time) const { return !spans_.empty() && covered_from_ <= time; }
  std::vector<PriceSpan> finish() && { return std::move(spans_); }

 private:
  const absl::Time start_;
  absl::Time covered_from_;
  std::vector<PriceSpan> spans_;
};

void offer_withdrawn(const PriceHistory& history, const ScheduleQuery& query, Position list,
                     ScheduleBuilder& builder) {
  std::map<absl::Time, const Price*> by_first_use;
  for (const auto& [version, time] : query.first_use) {
    const RecordedPrice* record = history.find(query.meter, query.tenant, version, list);
    if (!version.empty() && record && record->withdrawn && !builder.covers(time))
      by_first_use[time] = &record->price;
  }
  for (const auto& [time, price] : std::views::reverse(by_first_use))
    builder.offer(time == by_first_use.begin()->first ? std::min(price->from, time) : time, price);
}

}  // namespace

std::vector<PriceSpan> schedule_of(const PriceHistory& history, const ScheduleQuery& query,
                                   std::span<const Position> lists) {
  const absl::Time first_use = std::ranges::min(std::views::values(query.first_use));
  ScheduleBuilder builder(query.start, query.end);
  for (const Position list : lists) {
    for (const std::string& owner : {query.tenant, std::string()}) {
      const std::vector<const Price*> prices = history.in_force(query.meter, owner, list);
      for (const Price* price : std::views::reverse(prices)) builder.offer(price->from, price);
    }
    if (!builder.covers(first_use)) offer_withdrawn(history, query, list, builder);
    if (builder.covers(first_use)) return std::move(builder).finish();
  }
  builder.offer(absl::InfinitePast(), nullptr);
  return std::move(builder).finish();
}

std::size_t span_at(const std::vector<PriceSpan>& spans, absl::Time time) {
  const auto later = std::ranges::upper_bound(spans, time, {}, &PriceSpan::from);
  return later == spans.begin() ? 0 : later - spans.begin() - 1;
}

}  // namespace allot::billing
