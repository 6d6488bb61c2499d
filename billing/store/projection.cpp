#include "billing/store/projection.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include <algorithm>
#include <filesystem>
#include <random>

#include "billing/store/invoice.hpp"
#include "billing/store/schema.hpp"

namespace allot::billing {
namespace {

// Bound a transaction's memory, and how long a query waits behind it.
constexpr std::size_t kCellsPerStep = 50'000;
constexpr Position kBytesPerStep = Position{32} << 20;

std::int64_t commits_in(const Fact& fact) {
  if (fact.details.find(R"("commits":)") == std::string_view::npos) return 0;
  const auto details = nlohmann::json::parse(fact.details, nullptr, false);
  return details.contains("commits") && details["commits"].is_number_unsigned()
             ? details["commits"].get<std::uint32_t>()
             : 0;
}

std::int64_t as_number(std::uint64_t value) { return static_cast<std::int64_t>(value); }

std::uint64_t random_seed() {
  std::random_device device;
  return std::uniform_int_distribution<std::uint64_t>()(device);
}

}  // namespace

Projection::Projection(FactLog& fact_log, std::string path, std::function<void()> give_way,
                       ProjectionLimits limits)
    : fact_log_(fact_log),
      path_(std::move(path)),
      give_way_(std::move(give_way)),
      limits_(limits),
      hasher_{random_seed()},
      archive_(std::filesystem::path(path_).replace_filename("identities"), give_way_),
      tail_(fact_log.reader()),
      reader_(fact_log.reader()) {
  if (!std::filesystem::exists(path_)) {
    discard();
    return;
  }
  try {
    db_ = open();
    check_history();
  } catch (const crypto::KeyError&) {
    throw;
  } catch (const std::runtime_error& error) {
    discard_reason_ = error.what();
    discard();
  }
}

Database& Projection::db() {
  if (!db_) discard();
  return *db_;
}

std::unique_ptr<Database> Projection::open() const {
  const std::filesystem::path folder = std::filesystem::path(path_).parent_path();
  if (std::filesystem::create_directories(folder))
    std::filesystem::permissions(folder, std::filesystem::perms::owner_all);
  return std::make_unique<Database>(path_,
                                    fact_log_.keys() ? fact_log_.keys()->derive("allot projection") : "");
}

void Projection::check_history() {
  if (db_->number("PRAGMA user_version") != kSchemaVersion)
    throw DatabaseError("it has another schema version");
  if (std::filesystem::file_size(path_) <= limits_.checked_bytes) {
    if (Rows check = db_->query("PRAGMA quick_check(1)"); !check.next() || check.text(0) != "ok")
      throw DatabaseError("it is damaged");
  }
  Rows row =
      db_->query("SELECT journal, position, last_record, last_received_ms, identity_seed FROM progress");
  if (!row.next() || row.number(0) != as_number(fact_log_.id()))
    throw DatabaseError("it is of another ledger");
  position_ = row.number(1);
  if (position_ > fact_log_.durable()) throw DatabaseError("it is ahead of the facts");
  hasher_.seed = row.number(4);
  archive_.open(*db_);
  recent_identities_ = db_->number("SELECT sum(length(hashes)) / 8 FROM identities");
  // A lost identity would let its event count twice.
  if (as_number(recent_identities_) + db_->number("SELECT sum(entries) FROM identity_files") !=
      db_->number("SELECT sum(facts + corrections) FROM tenants")) {
    throw DatabaseError("it does not have an identity for each fact");
  }
  if (row.number(2) == 0) return;
  reader_.read_at(row.number(2), record_);
  if (record_.received_ms != row.number(3))
    throw DatabaseError("the facts were restored from an earlier copy");
}

void Projection::discard() {
  db_.reset();
  position_ = 0;
  tail_in_place_ = false;
  prices_ = {};
  last_price_ = 0;
  for (const char* suffix : {"", "-wal", "-shm"}) std::filesystem::remove(path_ + suffix);
  std::unique_ptr<Database> fresh = open();
  fresh->run_script(fmt::format(
      "BEGIN; {} INSERT INTO progress (journal, position, last_record, last_received_ms, identity_seed) "
      "VALUES ({}, 0, 0, 0, {}); PRAGMA user_version = {}; COMMIT",
      kSchema, as_number(fact_log_.id()), as_number(hasher_.seed), kSchemaVersion));
  archive_.open(*fresh);
  recent_identities_ = 0;
  db_ = std::move(fresh);
}

void Projection::rebuild() {
  const Position archived_through = archive_.snapshot()->through;
  discard();
  catch_up();
  // The intake keeps the old files until the new ones reach as far.
  if (archive_.snapshot()->through < archived_through) archive_identities();
}

void Projection::archive_identities() {
  archive_.take(*db_, position_);
  recent_identities_ = 0;
}

void Projection::catch_up() {
  const Position wanted = fact_log_.durable();
  while (position_ < wanted) {
    if (!db_) discard();
    const std::size_t before = recent_identities_;
    step();
    const std::size_t added = recent_identities_ - before;
    if (recent_identities_ >= limits_.recent_identities) archive_identities();
    archive_.merge(*db_, added);
  }
}

// One transaction.
void Projection::step() {
  const Position limit = fact_log_.durable();
  const std::size_t identities_before = recent_identities_;
  try {
    if (!std::exchange(tail_in_place_, true)) tail_.seek(position_);
    db_->run("BEGIN");
    FactRecord record;
    Position reached = limit;
    while (tail_.next(record, limit)) {
      record.kind == RecordKind::facts ? apply_facts(record) : apply_note(record);
      give_way_();
      if (cells_.size() < kCellsPerStep && record.end - position_ < kBytesPerStep) continue;
      reached = record.end;
      break;
    }
    store_changes();
    store_carries(record.received_ms);
    db_->run("UPDATE progress SET position = ?", as_number(reached));
    if (record.position != 0) {
      db_->run("UPDATE progress SET last_record = ?, last_received_ms = ?", as_number(record.position),
               record.received_ms);
    }
    db_->run("COMMIT");
    position_ = reached;
  } catch (...) {
    db_->roll_back();
    cells_.clear();
    tenants_.clear();
    carries_.clear();
    recent_identities_ = identities_before;
    tail_in_place_ = false;
    throw;
  }
}

void Projection::apply_facts(const FactRecord& record) {
  if (record.facts.empty()) return;
  const std::int64_t position = as_number(record.position);
  TenantChange& tenant = tenants_[std::string(record.tenant)];
  tenant.received_ms = record.received_ms;
  tenant.position = record.position;
  std::vector<Period> periods;
  for (const Fact& fact : record.facts) {
    ++tenant.facts;
    if (!fact.corrects.empty()) ++tenant.corrections;
    tenant.latest_ns = std::max(tenant.latest_ns, fact.time_ns);
    const Period period = fact.hour.period();
    if (std::ranges::find(periods, period) == periods.end()) periods.push_back(period);
    const VersionShares shares = shares_of(fact);
    add_share(record.tenant, fact, shares.added);
    if (!fact.charged.empty()) tenant.charged[period] += {Decimal::of(fact.charged), commits_in(fact)};
    if (shares.withdrawn) add_share(record.tenant, fact, *shares.withdrawn);
  }
  for (const Period period : periods)
    db_->run("INSERT INTO records VALUES (?, ?, ?)", record.tenant, to_text(period), position);
  const auto hashes = hasher_.of_facts(record.tenant, record.facts);
  recent_identities_ += hashes.size();
  db_->run("INSERT INTO identities VALUES (?, ?)", position,
           Blob{{reinterpret_cast<const char*>(hashes.data()), hashes.size() * sizeof(std::uint64_t)}});
  for (const Charge& charge : record.charges) {
    carries_[{charge.window_end_ms, charge.quota}] = charge.carried;
    last_charge_ = record.position;
  }
}

void Projection::apply_closing(const FactRecord& record) {
  changed_.emplace(record.tenant);
  const Invoice invoice = invoice_in(nlohmann::json::parse(record.json));
  const bool has_credits =
      !invoice.credits.empty() || std::ranges::count(invoice.lines, kCreditLine, &Line::kind) != 0;
  db_->run("INSERT OR IGNORE INTO invoices VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", record.tenant,
           to_text(invoice.period), as_number(record.position), as_number(invoice.position),
           std::int64_t{invoice.calculation_version}, std::int64_t{has_credits}, invoice.number,
           invoice.total().text(invoice.places), invoice.currency, invoice.closed_at);
  db_->run("UPDATE progress SET currency = ?, currency_places = ?, invoice_number = max(invoice_number, ?)",
           invoice.currency, std::int64_t{invoice.places}, invoice.number);
}

void Projection::apply_note(const FactRecord& record) {
  if (record.kind == RecordKind::closing) return apply_closing(record);
  const auto note = nlohmann::json::parse(record.json);
  const auto field = [&](const char* name) { return note.at(name).get<std::string>(); };
  const std::int64_t position = as_number(record.position);
  switch (record.kind) {
    case RecordKind::set_aside:
      db_->run("INSERT OR IGNORE INTO set_aside VALUES (?, ?, ?, 'open', 0, ?)", record.tenant, field("id"),
               field("kind"), position);
      if (note.contains("state")) {
        db_->run("UPDATE set_aside SET state = ? WHERE tenant = ? AND id = ?", field("state"), record.tenant,
                 field("id"));
      }
      return db_->run("UPDATE set_aside SET times = times + 1 WHERE tenant = ? AND id = ?", record.tenant,
                      field("id"));
    case RecordKind::resolution:
      db_->run("INSERT INTO resolutions VALUES (?, ?, ?)", record.tenant, field("id"), position);
      return db_->run("UPDATE set_aside SET state = ? WHERE tenant = ? AND id = ?", field("state"),
                      record.tenant, field("id"));
    case RecordKind::price:
      prices_behind_ = true;
      return db_->run("INSERT INTO prices VALUES (?, ?, ?)", position, record.tenant, record.json);
    case RecordKind::currency:
      return db_->run("UPDATE progress SET currency = ?", field("currency"));
    case RecordKind::roll_up:
      return db_->run("UPDATE progress SET roll_up = ?", record.json);
    case RecordKind::closing:
    case RecordKind::facts:
      return;
  }
}

void Projection::add_share(std::string_view tenant, const Fact& fact, const VersionShare& share) {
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
    return;
  }
  Cell cell{std::string(tenant), Series::of(fact), fact.hour, std::string(fact.dimensions),
            share.value,         share.tally,      times};
  cells_.emplace(cell_key_, std::move(cell));
}

void Projection::store_cell(const Cell& cell) {
  const std::string period = to_text(cell.hour.period());
  const auto on_cell = [&](const char* sql, const auto&... more) {
    return db_->query(sql, cell.tenant, period, cell.series.meter, cell.series.price_version,
                      cell.series.unit, cell.series.aggregation, cell.hour.hours, cell.hour.utc_offset_s,
                      cell.dimensions, cell.value, cell.hour.anchor_day, more...);
  };
  UsageTally tally = cell.tally;
  TimeRange times = cell.times;
  if (Rows old =
          on_cell("SELECT facts, weight, first_ns, last_ns FROM usage "
                  "WHERE tenant = ? AND period = ? AND meter = ? AND "
                  "price_version = ? AND unit = ? AND aggregation = ? AND hour = ? AND utc_offset = ? AND "
                  "dimensions = ? AND value = ? AND anchor_day = ?");
      old.next()) {
    tally += {old.number(0), Decimal::of(old.text(1))};
    times += {old.number(2), old.number(3)};
  } else {
    db_->run("INSERT OR IGNORE INTO measures VALUES (?, ?, ?)", cell.series.meter, cell.series.unit,
             cell.series.aggregation);
  }
  on_cell("REPLACE INTO usage VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", tally.facts,
          tally.weight.text(), times.first_ns, times.last_ns)
      .next();
}

void Projection::store_changes() {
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
  for (const auto& [tenant, change] : tenants_) {
    db_->run("INSERT OR IGNORE INTO tenants (tenant) VALUES (?)", tenant);
    db_->run(
        "UPDATE tenants SET latest_ns = max(latest_ns, ?), received_ms = ?, position = ?, facts = facts + ?, "
        "corrections = corrections + ? WHERE tenant = ?",
        change.latest_ns, change.received_ms, as_number(change.position), change.facts, change.corrections,
        tenant);
    changed_.insert(tenant);
    if (change.charged.empty()) continue;
    std::map<Period, Charged> sums = charged(tenant);
    for (const auto& [period, more] : change.charged) {
      sums[period] += more;
      db_->run("REPLACE INTO charged VALUES (?, ?, ?, ?)", tenant, to_text(period), sums[period].units.text(),
               sums[period].commits);
    }
  }
  cells_.clear();
  tenants_.clear();
}

void Projection::store_carries(std::int64_t now_ms) {
  if (carries_.empty()) return;
  for (const auto& [window, carried] : std::exchange(carries_, {})) {
    carried == "0"
        ? db_->run("DELETE FROM carries WHERE window_end = ? AND quota = ?", window.first, window.second)
        : db_->run("REPLACE INTO carries VALUES (?, ?, ?)", window.first, window.second, carried);
  }
  db_->run("DELETE FROM carries WHERE window_end BETWEEN 1 AND ?", now_ms);
  db_->run("UPDATE progress SET last_charge = ?", as_number(last_charge_));
}

void Projection::read(std::string_view tenant, Position position, FactRecord& into) {
  give_way_();
  reader_.read_at(position, into);
  if (into.tenant != tenant) {
    throw DatabaseError(
        fmt::format("the projection points at another tenant's record, at position {}", position));
  }
}

const FactRecord& Projection::read(std::string_view tenant, Position position) {
  read(tenant, position, record_);
  return record_;
}

const PriceHistory& Projection::prices() {
  if (!prices_behind_) return prices_;
  for (Rows row = db().query("SELECT * FROM prices WHERE position > ? ORDER BY position", last_price_);
       row.next(); last_price_ = row.number(0)) {
    prices_.add(row.number(0), row.text(1), row.text(2));
  }
  prices_behind_ = false;
  return prices_;
}

std::map<Period, Projection::Charged> Projection::charged(std::string_view tenant) {
  std::map<Period, Charged> found;
  for (Rows row = db().query("SELECT period, units, commits FROM charged WHERE tenant = ?", tenant);
       row.next();)
    found[parse_period(row.text(0)).value()] = {Decimal::of(row.text(1)), row.number(2)};
  return found;
}

void Projection::each_usage(std::string_view tenant, Period period,
                            const std::function<void(const UsageRow&)>& visit) {
  Rows row = db().query(
      "SELECT meter, price_version, unit, aggregation, hour, utc_offset, dimensions, value, facts, weight, "
      "first_ns, last_ns, anchor_day FROM usage "
      "WHERE tenant = ? AND period = ? ORDER BY meter, price_version, unit, aggregation, hour, utc_offset",
      tenant, to_text(period));
  Series series;
  while (row.next()) {
    give_way_();
    series.meter = row.text(0);
    series.price_version = row.text(1);
    series.unit = row.text(2);
    series.aggregation = row.text(3);
    visit({series,
           {row.number(4), row.number(5), row.number(12)},
           row.text(6),
           row.text(7),
           {row.number(8), Decimal::of(row.text(9))},
           {row.number(10), row.number(11)}});
  }
}

}  // namespace allot::billing
