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

void offer_list(const PriceHistory& history, const ScheduleQuery& query, Position list,
                ScheduleBuilder& builder) {
  const Price* free = nullptr;
  bool has_price = false;
  for (const std::string& owner : {query.tenant, std::string()}) {
    const std::vector<const Price*> prices = history.in_force(query.meter, owner, list);
    for (const Price* price : std::views::reverse(prices)) {
      if (price->version.empty()) {
        free = price;
      } else {
        has_price = true;
        builder.offer(price->from, price);
      }
    }
  }
  // With no price left, nothing ends the old ones. The meter is then free, or only stamped usage is theirs.
  if (has_price || (free == nullptr && query.is_stamped)) {
    for (const RecordedPrice* record : history.withdrawn(query.meter, query.tenant, list))
      builder.offer(record->price.from, &record->price);
  }
  if (free != nullptr) builder.offer(absl::InfinitePast(), free);
}

}  // namespace

std::vector<PriceSpan> schedule_of(const PriceHistory& history, const ScheduleQuery& query,
                                   std::span<const Position> lists) {
  ScheduleBuilder builder(query.start, query.end);
  for (const Position list : lists) {
    offer_list(history, query, list, builder);
    if (builder.covers(query.first_use)) return std::move(builder).finish();
  }
  builder.offer(absl::InfinitePast(), nullptr);
  return std::move(builder).finish();
}

std::size_t span_at(const std::vector<PriceSpan>& spans, absl::Time time) {
  const auto later = std::ranges::upper_bound(spans, time, {}, &PriceSpan::from);
  return later == spans.begin() ? 0 : later - spans.begin() - 1;
}

}  // namespace allot::billing
