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

// Bounds how long a query waits behind a transaction.
constexpr Position kBytesPerStep = Position{32} << 20;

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
  totals_.forget_all();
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
    totals_.forget_all();
    cells_.clear();
    charges_.clear();
    tenants_.clear();
    carries_.clear();
    recent_identities_ = identities_before;
    tail_in_place_ = false;
    throw;
  }
}

void Projection::apply_facts(FactRecord& record) {
  if (record.facts.empty()) return;
  const std::int64_t position = as_number(record.position);
  TenantChange& tenant = tenants_[std::string(record.tenant)];
  if (tenant.anchor_day == 0)
    tenant.anchor_day = anchor_day_of(record.tenant).value_or(record.facts.front().hour.anchor_day);
  tenant.received_ms = record.received_ms;
  tenant.position = record.position;
  for (Fact& fact : record.facts) {
    ++tenant.facts;
    if (!fact.corrects.empty()) ++tenant.corrections;
    tenant.latest_ns = std::max(tenant.latest_ns, fact.time_ns);
    fact.hour.anchor_day = tenant.anchor_day;
  }
  add_usage(record);
  if (on_facts_) on_facts_(record);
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
  // In a rebuild, facts may have been sorted by an earlier day than the one that the invoice went by.
  if (tenants_.contains(std::string(record.tenant))) store_changes();
  set_anchor_day(record.tenant, invoice.anchor_day);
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
      totals_.forget_all();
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

void Projection::store_changes() {
  store_usage();
  for (const auto& [tenant, change] : tenants_) {
    db_->run("INSERT OR IGNORE INTO tenants (tenant, anchor_day) VALUES (?, ?)", tenant, change.anchor_day);
    db_->run(
        "UPDATE tenants SET latest_ns = max(latest_ns, ?), received_ms = ?, position = ?, facts = facts + ?, "
        "corrections = corrections + ? WHERE tenant = ?",
        change.latest_ns, change.received_ms, as_number(change.position), change.facts, change.corrections,
        tenant);
    changed_.insert(tenant);
  }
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
  const std::optional<std::int64_t> anchor_day = anchor_day_of(tenant);
  for (Fact& fact : into.facts) fact.hour.anchor_day = anchor_day.value_or(fact.hour.anchor_day);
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

}  // namespace allot::billing
