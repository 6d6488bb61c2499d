// The sums of commits that are not facts yet. There may be a million, so their texts are kept once, and what
// depends on the tenant is worked out only when they are read.
#pragma once

#include <absl/numeric/int128.h>

#include <deque>
#include <map>

#include "billing/store/tenant_usage.hpp"

namespace allot::metering {

// The price that usage is billed at, if any, and the latest time at which it counts.
struct Pricing {
  const billing::Price* price = nullptr;
  std::int64_t latest_ms = INT64_MAX;
};

// A meter with its dimensions, over a time in which no tenant's hour or price changes.
struct UsageKind {
  std::string name;  // the first two as the range names them, for ids
  std::int64_t until_ms;
  std::string type;
  billing::Dimensions dimensions;
  std::string dimensions_json;
  const billing::Meter* meter;  // null if it has gone
  bool is_priced;               // by its calls, which a metered quota's are not
  Pricing listed{};
  std::uint32_t number = 0;  // its place among the kinds, from one

  // An empty name stands for the list.
  [[nodiscard]] Pricing look_up_pricing(const billing::Catalog& catalog, std::string_view tenant) const;
  [[nodiscard]] Pricing pricing(const billing::Catalog& catalog, std::string_view tenant) const {
    return meter != nullptr && meter->prices.contains(tenant) ? look_up_pricing(catalog, tenant) : listed;
  }
};

struct CommitSum {
  absl::uint128 amount = 0;
  std::uint64_t commits = 0;
  std::int64_t first_ms = INT64_MAX;
  std::int64_t last_ms = 0;
  std::int64_t charged = 0;

  void operator+=(const CommitSum& more);
  [[nodiscard]] Decimal quantity() const;
};

// One tenant's sums, by the number of their kind. It is probed linearly, so that a sum's cache line can be
// prefetched, and the meters of one call are neighbours. No library's table allows either.
class TenantSums {
 public:
  struct alignas(32) Sum {
    static constexpr std::uint32_t kFull = 1U << 31;  // in `kind`: another sum has taken over
    std::uint32_t kind = 0;
    std::uint32_t commits = 0;
    // How long before the kind's `until_ms`.
    std::uint32_t first_before_ms = 0;
    std::uint32_t last_before_ms = UINT32_MAX;
    std::uint64_t amount = 0;
    std::uint64_t charged = 0;
  };

  // GCC drops a call to a function that only prefetches.
  [[gnu::always_inline]] void prefetch(std::uint32_t kind) const {
    __builtin_prefetch(sums_.data() + home_of(kind), 1);
  }
  // `more` is one commit, or those of a second.
  void add(const Sum& more) {
    Sum* sum = &place_of(more.kind);
    if (sum->kind == 0 || sum->commits >> 30 != 0 || (sum->amount | sum->charged) >> 62 != 0) [[unlikely]] {
      sum = &begin_sum(more.kind);
    }
    sum->commits += more.commits;
    sum->first_before_ms = std::max(sum->first_before_ms, more.first_before_ms);
    sum->last_before_ms = std::min(sum->last_before_ms, more.last_before_ms);
    sum->amount += more.amount;
    sum->charged += more.charged;
  }
  // For sums that another host has added up. The kind is zero if there is none.
  [[nodiscard]] const Sum& of(std::uint32_t kind) { return place_of(kind); }
  void set(const Sum& sum) { (of(sum.kind).kind != 0 ? place_of(sum.kind) : begin_sum(sum.kind)) = sum; }
  // With the free places, whose kind is zero.
  [[nodiscard]] std::span<const Sum> places() const { return sums_; }

 private:
  [[nodiscard]] std::size_t home_of(std::uint32_t kind) const {
    const std::uint32_t pair = (kind - 1) / 2 * 0x9e37'79b9;
    return (std::uint64_t{pair} * sums_.size() >> 32 & ~std::size_t{1}) | (kind - 1) % 2;
  }
  Sum& place_of(std::uint32_t kind) {
    std::size_t place = home_of(kind);
    while (sums_[place].kind != kind && sums_[place].kind != 0) place = (place + 1) & (sums_.size() - 1);
    return sums_[place];
  }
  Sum& free_place_for(std::uint32_t kind);
  Sum& begin_sum(std::uint32_t kind);

  std::vector<Sum> sums_ = std::vector<Sum>(4);
  std::size_t used_ = 0;
};

// They point into a catalog, and must not outlast it.
struct PendingSums {
  // The commits that make one fact.
  struct Line {
    const UsageKind* kind;
    billing::LocalHour hour;
    const billing::Price* price;
    CommitSum sum;
    std::int64_t time_ms;  // the last commit's, or the end of a price that its hold outlasted
  };

  // For each meter with its dimensions, one for each stretch of time that has one hour and one price.
  [[nodiscard]] std::vector<Line> lines_of(const billing::Catalog& catalog, std::string_view tenant) const;
  void add_usage_of(const billing::Catalog& catalog, std::string_view tenant,
                    std::vector<billing::PendingUsage>& usage) const;
  // The one with that name and `until_ms`, which is added if it is new.
  const UsageKind& kind_like(const billing::Catalog& catalog, const UsageKind& kind);

  std::deque<UsageKind> kinds;
  std::map<std::pair<std::string, std::int64_t>, std::uint32_t> kind_numbers;  // by name and `until_ms`
  std::map<std::string, TenantSums, std::less<>> by_tenant;
};

}  // namespace allot::metering
