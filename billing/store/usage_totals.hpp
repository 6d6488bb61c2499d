#pragma once

// A period's usage in as few rows as its prices can tell apart. They are kept in memory as facts come, so
// pricing a tenant costs no more for its many hours, or for the values that its users give to dimensions.

#include <absl/container/node_hash_map.h>
#include <absl/functional/function_ref.h>

#include <set>
#include <variant>

#include "billing/pricing/measure.hpp"
#include "billing/pricing/price_history.hpp"

namespace allot::billing {

struct UsageRow {
  const Series& series;
  LocalHour hour;
  std::string_view dimensions;
  std::string_view value;
  UsageTally tally;
  TimeRange times;
  Decimal charged;  // to the tenant's budget
};
using RowVisitor = absl::FunctionRef<void(const UsageRow&)>;

// Past this many sets of dimensions, a period's totals have only the values that prices name.
inline constexpr std::size_t kMostDimensionSets = 1024;

// Hours are joined unless a price begins or ends between or within them. Totals have the first of those
// hours. Peaks and unique counts need each value, and so have no totals.
class PeriodTotals {
 public:
  // Hours are not joined across `cuts` either.
  PeriodTotals(const PriceHistory& prices, const std::string& tenant, std::set<absl::Time> cuts);

  void add(const UsageRow& row);
  void each(RowVisitor visit) const;
  [[nodiscard]] const std::set<absl::Time>& cuts() const { return cuts_; }
  [[nodiscard]] const std::set<std::string>& meters_left_out() const { return meters_left_out_; }
  [[nodiscard]] std::size_t size() const { return totals_.size(); }

 private:
  // Hours that are joined: the last boundary before them, or the one hour that has a boundary within it.
  using Interval = std::variant<absl::Time, LocalHour>;
  struct Key {
    Series series;
    Interval interval;
    std::string dimensions;
    bool operator<(const Key& other) const {
      return std::tie(series, interval, dimensions) <
             std::tie(other.series, other.interval, other.dimensions);
    }
  };
  struct Total {
    UsageTally tally;
    TimeRange times;
    Decimal charged;
  };

  [[nodiscard]] Interval interval_of(LocalHour hour) const;
  [[nodiscard]] std::string priced_part(std::string_view dimensions) const;
  void add(Key key, const Total& more);

  std::array<const PriceHistory::Distinctions*, 2> prices_;
  std::set<absl::Time> cuts_;
  std::map<Key, Total> totals_;
  std::map<Interval, LocalHour> first_hours_;
  std::set<std::string, std::less<>> dimension_sets_;
  std::set<std::string> meters_left_out_;
  bool has_only_priced_values_ = false;
};

// Those of the periods that it pays to keep. All must be forgotten when a price is recorded.
class UsageTotals {
 public:
  struct Query {
    const std::string& tenant;
    Period period;
    std::int64_t anchor_day;  // a rollback can take a new one back
    absl::Time cut;
  };
  // Gives the stored rows of one meter, or with an empty name of all.
  using ReadRows = absl::FunctionRef<void(std::string_view meter, RowVisitor)>;

  // The totals, and the rows that have none.
  void each(const PriceHistory& prices, const Query& query, ReadRows read_rows, RowVisitor visit);
  // What has just been added to the stored rows.
  void add(const std::string& tenant, const UsageRow& row);
  void forget(const std::string& tenant);
  void forget_all();

 private:
  using Key = std::pair<Period, std::int64_t>;  // with its anchor day

  PeriodTotals* find(const std::string& tenant, const Key& key);
  void make_room();

  absl::node_hash_map<std::string, std::map<Key, PeriodTotals>> kept_;
  std::size_t size_ = 0;
};

}  // namespace allot::billing
