#pragma once

// The facts log folded into SQLite. It reads neither config nor clock, and is told only tenants' anchor days,
// so a rebuild gives the same rows. Each transaction stores the position that it reaches. For one thread.

#include <functional>
#include <memory>
#include <set>
#include <string>
#include <unordered_map>

#include "billing/pricing/charges.hpp"
#include "billing/pricing/measure.hpp"
#include "billing/pricing/price_history.hpp"
#include "billing/store/database.hpp"
#include "billing/store/fact_log.hpp"
#include "billing/store/identity_archive.hpp"
#include "billing/store/identity_index.hpp"
#include "billing/store/usage_totals.hpp"

namespace allot::billing {

// What bounds the cost of a start, however long the history.
struct ProjectionLimits {
  std::size_t recent_identities = 1 << 18;  // more go to the archive
  std::uintmax_t checked_bytes = 16 << 20;  // in a larger file, damage is found when it is read
};

class Projection {
 public:
  // Starts afresh if the file is missing, unreadable, of another version, or made from another history.
  // Long work calls `give_way` after each record or row.
  Projection(
      FactLog& fact_log, std::string path, std::function<void()> give_way = [] {},
      ProjectionLimits limits = {});

  // Applies all that is durable.
  void catch_up();
  void discard();
  // Discards and catches up, while an intake goes on.
  void rebuild();

  Position position() const { return position_; }
  // Why the file that was found could not be used. Empty if it could, or there was none.
  const std::string& discard_reason() const { return discard_reason_; }
  Database& db();
  FactLog& fact_log() { return fact_log_; }
  // Sorts the tenant's facts into periods that start on this day, unless one of its invoices is closed.
  // Returns the day that stands. Until it is told, that is the day of the tenant's first fact.
  int set_anchor_day(std::string_view tenant, int day);
  // Throws unless the record is that tenant's. Its facts have the tenant's anchor day.
  void read(std::string_view tenant, Position position, FactRecord& into);
  // The same, into a record that is good until the next call.
  const FactRecord& read(std::string_view tenant, Position position);

  const IdentityHasher& hasher() const { return hasher_; }
  const IdentityArchive& archive() const { return archive_; }
  const ProjectionLimits& limits() const { return limits_; }
  const PriceHistory& prices();

  // In the order of series, then hour. An empty `meter` stands for all.
  void each_usage(std::string_view tenant, Period period, RowVisitor visit, std::string_view meter = "");
  // The same usage as PeriodTotals has it. No total has hours on both sides of `cut`.
  void each_total(const std::string& tenant, Period period, absl::Time cut, RowVisitor visit);
  void forget_totals(const std::string& tenant) { totals_.forget(tenant); }
  // What the tenant's budget has been charged for its facts.
  struct Charged {
    Decimal units;
    std::int64_t commits = 0;  // each was rounded up

    void operator+=(const Charged& more) {
      units += more.units;
      commits += more.commits;
    }
  };
  std::map<Period, Charged> charged(std::string_view tenant);
  // Hands over the tenants that have had a fact or an invoice applied since the last call.
  std::set<std::string> take_changed() { return std::exchange(changed_, {}); }
  // It is shown each record of facts as that is applied.
  void on_facts(std::function<void(const FactRecord&)> listener) { on_facts_ = std::move(listener); }
  bool has_facts_of(std::string_view tenant) { return anchor_day_of(tenant).has_value(); }

 private:
  static constexpr std::size_t kCellsPerStep = 50'000;  // bounds a transaction's memory

  struct Cell {
    std::string tenant;
    Series series;
    LocalHour hour;
    std::string dimensions;
    std::string value;
    UsageTally tally;
    TimeRange times;
    Decimal charged;
  };
  struct TenantChange {
    std::int64_t latest_ns = 0;
    std::int64_t received_ms = 0;
    Position position = 0;
    std::int64_t facts = 0;
    std::int64_t corrections = 0;
    std::int64_t anchor_day = 0;
  };

  std::unique_ptr<Database> open() const;
  void check_history();
  void step();
  void archive_identities();
  std::optional<std::int64_t> anchor_day_of(std::string_view tenant);
  void apply_facts(FactRecord& record);
  void add_usage(const FactRecord& record);
  void apply_note(const FactRecord& record);
  void apply_closing(const FactRecord& record);
  Cell& add_share(std::string_view tenant, const Fact& fact, const VersionShare& share);
  void store_cell(const Cell& cell);
  void store_usage();
  void store_changes();
  void store_carries(std::int64_t now_ms);

  FactLog& fact_log_;
  const std::string path_;
  const std::function<void()> give_way_;
  const ProjectionLimits limits_;
  IdentityHasher hasher_;  // its seed outlasts a rebuild, as the intake has it too
  IdentityArchive archive_;
  std::size_t recent_identities_ = 0;
  RecordReader tail_;
  RecordReader reader_;
  FactRecord record_;
  std::unique_ptr<Database> db_;  // null after a `discard` that failed
  Position position_ = 0;
  bool tail_in_place_ = false;
  std::string discard_reason_;
  PriceHistory prices_;
  std::int64_t last_price_ = 0;  // the position of the last that is in `prices_`
  bool prices_behind_ = true;
  UsageTotals totals_;

  std::string cell_key_;
  std::unordered_map<std::string, Cell> cells_;
  std::unordered_map<std::string, std::map<Period, Charged>> charges_;
  std::unordered_map<std::string, TenantChange> tenants_;
  std::map<QuotaWindow, std::string> carries_;
  Position last_charge_ = 0;
  std::set<std::string> changed_;
  std::function<void(const FactRecord&)> on_facts_;
};

}  // namespace allot::billing
