// The part of Projection that keeps each tenant's usage by period and hour.
#include "billing/store/projection.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace allot::billing {
namespace {

constexpr std::string_view kAfterAllText = "\xff";

std::int64_t commits_in(const Fact& fact) {
  if (fact.details.find(R"("commits":)") == std::string_view::npos) return 0;
  const auto details = nlohmann::json::parse(fact.details, nullptr, false);
  return details.contains("commits") && details["commits"].is_number_unsigned()
             ? details["commits"].get<std::uint32_t>()
             : 0;
}

}  // namespace

std::optional<std::int64_t> Projection::anchor_day_of(std::string_view tenant) {
  Rows row = db().query("SELECT anchor_day FROM tenants WHERE tenant = ?", tenant);
  return row.next() ? std::optional(row.number(0)) : std::nullopt;
}

// In a savepoint, since the caller may be in a transaction.
int Projection::set_anchor_day(std::string_view tenant, int day) {
  const auto old = static_cast<int>(anchor_day_of(tenant).value_or(day));
  if (old == day || db_->number("SELECT count(*) FROM invoices WHERE tenant = ?", tenant) != 0) return old;
  std::set<Position> positions;
  for (Rows row = db_->query("SELECT position FROM records WHERE tenant = ?", tenant); row.next();)
    positions.insert(row.number(0));
  totals_.forget(std::string(tenant));
  db_->run("SAVEPOINT anchor_day");
  try {
    db_->run("UPDATE tenants SET anchor_day = ? WHERE tenant = ?", std::int64_t{day}, tenant);
    db_->run("DELETE FROM usage WHERE tenant = ?", tenant);
    db_->run("DELETE FROM records WHERE tenant = ?", tenant);
    db_->run("DELETE FROM charged WHERE tenant = ?", tenant);
    FactRecord record;
    for (const Position position : positions) {
      read(tenant, position, record);
      add_usage(record);
      if (cells_.size() >= kCellsPerStep) store_usage();
    }
    store_usage();
    db_->run("RELEASE anchor_day");
  } catch (...) {
    db_->roll_back();
    totals_.forget_all();
    cells_.clear();
    charges_.clear();
    throw;
  }
  return day;
}

void Projection::add_usage(const FactRecord& record) {
  std::vector<Period> periods;
  std::map<Period, Charged>* charges = nullptr;
  for (const Fact& fact : record.facts) {
    const Period period = fact.hour.period();
    if (std::ranges::find(periods, period) == periods.end()) periods.push_back(period);
    const VersionShares shares = shares_of(fact);
    if (shares.withdrawn) add_share(record.tenant, fact, *shares.withdrawn);
    Cell& cell = add_share(record.tenant, fact, shares.added);
    if (fact.charged.empty()) continue;
    const Charged charged{Decimal::of(fact.charged), commits_in(fact)};
    cell.charged += charged.units;
    if (charges == nullptr) charges = &charges_[std::string(record.tenant)];
    (*charges)[period] += charged;
  }
  for (const Period period : periods) {
    db_->run("INSERT INTO records VALUES (?, ?, ?)", record.tenant, to_text(period),
             static_cast<std::int64_t>(record.position));
  }
}

Projection::Cell& Projection::add_share(std::string_view tenant, const Fact& fact,
                                        const VersionShare& share) {
  // None of these can hold a zero byte.
  cell_key_.clear();
  for (const std::string_view part : {tenant, fact.meter, fact.price_version, fact.unit, fact.aggregation,
                                      fact.dimensions, std::string_view(share.value)}) {
    cell_key_.append(part).push_back('\0');
  }
  cell_key_.append(reinterpret_cast<const char*>(&fact.hour), sizeof fact.hour);
  const TimeRange times = fact.corrects.empty() ? TimeRange{fact.time_ns, fact.time_ns} : TimeRange();
  const auto found = cells_.find(cell_key_);
  if (found != cells_.end()) {
    found->second.tally += share.tally;
    found->second.times += times;
    return found->second;
  }
  Cell cell{std::string(tenant), Series::of(fact), fact.hour, std::string(fact.dimensions),
            share.value,         share.tally,      times};
  return cells_.emplace(cell_key_, std::move(cell)).first->second;
}

void Projection::store_cell(const Cell& cell) {
  const std::string period = to_text(cell.hour.period());
  const auto on_cell = [&](const char* sql, const auto&... more) {
    return db_->query(sql, cell.tenant, period, cell.series.meter, cell.series.price_version,
                      cell.series.unit, cell.series.aggregation, cell.hour.hours, cell.hour.utc_offset_s,
                      cell.dimensions, cell.value, more...);
  };
  UsageTally tally = cell.tally;
  TimeRange times = cell.times;
  Decimal charged = cell.charged;
  if (Rows old =
          on_cell("SELECT facts, weight, first_ns, last_ns, charged FROM usage "
                  "WHERE tenant = ? AND period = ? AND meter = ? AND "
                  "price_version = ? AND unit = ? AND aggregation = ? AND hour = ? AND utc_offset = ? AND "
                  "dimensions = ? AND value = ?");
      old.next()) {
    tally += {old.number(0), Decimal::of(old.text(1))};
    times += {old.number(2), old.number(3)};
    charged += Decimal::of(old.text(4));
  } else {
    db_->run("INSERT OR IGNORE INTO measures VALUES (?, ?, ?)", cell.series.meter, cell.series.unit,
             cell.series.aggregation);
  }
  on_cell("REPLACE INTO usage VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", tally.facts,
          tally.weight.text(), times.first_ns, times.last_ns, charged.text())
      .next();
  totals_.add(cell.tenant,
              {cell.series, cell.hour, cell.dimensions, cell.value, cell.tally, cell.times, cell.charged});
}

void Projection::store_usage() {
  std::vector<const Cell*> ordered;
  ordered.reserve(cells_.size());
  for (const auto& [key, cell] : cells_) ordered.push_back(&cell);
  // Near the table's own order, so that each page is visited about once.
  std::ranges::sort(ordered, {},
                    [](const Cell* cell) { return std::tie(cell->tenant, cell->series.meter, cell->hour); });
  for (const Cell* cell : ordered) {
    store_cell(*cell);
    give_way_();
  }
  cells_.clear();
  for (const auto& [tenant, by_period] : std::exchange(charges_, {})) {
    std::map<Period, Charged> sums = charged(tenant);
    for (const auto& [period, more] : by_period) {
      sums[period] += more;
      db_->run("REPLACE INTO charged VALUES (?, ?, ?, ?)", tenant, to_text(period), sums[period].units.text(),
               sums[period].commits);
    }
  }
}

std::map<Period, Projection::Charged> Projection::charged(std::string_view tenant) {
  std::map<Period, Charged> found;
  for (Rows row = db().query("SELECT period, units, commits FROM charged WHERE tenant = ?", tenant);
       row.next();)
    found[parse_period(row.text(0)).value()] = {Decimal::of(row.text(1)), row.number(2)};
  return found;
}

void Projection::each_usage(std::string_view tenant, Period period, RowVisitor visit,
                            std::string_view meter) {
  const std::optional<std::int64_t> anchor_day = anchor_day_of(tenant);
  if (!anchor_day) return;
  Rows row = db().query(
      "SELECT meter, price_version, unit, aggregation, hour, utc_offset, dimensions, value, facts, weight, "
      "first_ns, last_ns, charged FROM usage "
      "WHERE tenant = ? AND period = ? AND meter BETWEEN ? AND ? "
      "ORDER BY meter, price_version, unit, aggregation, hour, utc_offset",
      tenant, to_text(period), meter, meter.empty() ? kAfterAllText : meter);
  Series series;
  while (row.next()) {
    give_way_();
    series.meter = row.text(0);
    series.price_version = row.text(1);
    series.unit = row.text(2);
    series.aggregation = row.text(3);
    visit({series,
           {row.number(4), row.number(5), *anchor_day},
           row.text(6),
           row.text(7),
           {row.number(8), Decimal::of(row.text(9))},
           {row.number(10), row.number(11)},
           Decimal::of(row.text(12))});
  }
}

void Projection::each_total(const std::string& tenant, Period period, absl::Time cut, RowVisitor visit) {
  const auto read_rows = [&](std::string_view meter, RowVisitor each) {
    each_usage(tenant, period, each, meter);
  };
  totals_.each(prices(), {tenant, period, anchor_day_of(tenant).value_or(0), cut}, read_rows, visit);
}

}  // namespace allot::billing
