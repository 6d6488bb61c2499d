#include "billing/pricing/schedule.hpp"

#include <algorithm>
#include <set>

namespace allot::billing {
namespace {

// A price, and when it may hold.
struct Offer {
  const Price* price;
  absl::Time from;
  absl::Time until;
};

// Each wins over those after it.
void add_offers(const PriceHistory& history, const ScheduleQuery& query, Position list,
                std::vector<Offer>& offers) {
  const Price* free = nullptr;
  absl::Time earliest = absl::InfiniteFuture();
  for (const Price* price : history.in_force(query.meter, query.tenant, list)) {
    if (price->version.empty()) {
      free = price;
    } else if (price->matches(query.dimensions)) {
      earliest = std::min(earliest, price->from);
      offers.push_back({price, price->from, price->until});
    }
  }
  // With no price left, nothing ends the old ones. The meter is then free, or only stamped usage is theirs.
  if (earliest != absl::InfiniteFuture() || (free == nullptr && query.is_stamped)) {
    for (const RecordedPrice* record : history.withdrawn(query.meter, query.tenant, list)) {
      const Price& price = record->price;
      if (price.matches(query.dimensions))
        offers.push_back({&price, price.from, std::min(price.until, earliest)});
    }
  }
  if (free != nullptr) offers.push_back({free, absl::InfinitePast(), absl::InfiniteFuture()});
}

std::vector<PriceSpan> spans_of(const std::vector<Offer>& offers, const ScheduleQuery& query) {
  std::set<absl::Time> changes{query.start};
  for (const Offer& offer : offers) {
    for (const absl::Time time : {offer.from, offer.until}) {
      if (query.start < time && time < query.end) changes.insert(time);
    }
  }
  std::vector<PriceSpan> spans;
  for (const absl::Time time : changes) {
    const auto winner = std::ranges::find_if(
        offers, [&](const Offer& offer) { return offer.from <= time && time < offer.until; });
    const Price* const price = winner == offers.end() ? nullptr : winner->price;
    if (spans.empty() || spans.back().price != price)
      spans.push_back({spans.empty() ? absl::InfinitePast() : time, price});
  }
  if (spans.size() > 1 && spans[0].price == nullptr && spans[1].from <= query.first_use)
    spans.erase(spans.begin());
  return spans;
}

}  // namespace

std::vector<PriceSpan> schedule_of(const PriceHistory& history, const ScheduleQuery& query,
                                   std::span<const Position> lists) {
  std::vector<Offer> offers;
  std::vector<PriceSpan> spans;
  const auto covers_all = [&](Position list) {
    add_offers(history, query, list, offers);
    spans = spans_of(offers, query);
    return std::ranges::count(spans, nullptr, &PriceSpan::price) == 0;
  };
  for (const Position list : lists) {
    if (covers_all(list)) return spans;
  }
  if (!query.uses_former_prices) return spans;
  for (const Position list : history.changes(query.meter, query.tenant, query.dimensions)) {
    if (covers_all(list)) break;
  }
  return spans;
}

std::size_t span_at(const std::vector<PriceSpan>& spans, absl::Time time) {
  const auto later = std::ranges::upper_bound(spans, time, {}, &PriceSpan::from);
  return later == spans.begin() ? 0 : later - spans.begin() - 1;
}

}  // namespace allot::billing
