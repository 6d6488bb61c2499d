#include "daemon/metering/sums_file.hpp"

#include <fmt/core.h>

#include "ledger/disk/file.hpp"

namespace allot::metering {
namespace {

constexpr int kSumsFileVersion = 1;
constexpr std::string_view kSumsPurpose = "pending sums";

}  // namespace

billing::Database& SumsFile::db() try {
  if (db_) return *db_;
  log::make_directories(log::local_disk(), path_.parent_path());
  db_.emplace(path_, "");
  db_->run_script("PRAGMA synchronous = FULL");
  const std::int64_t version = db_->number("PRAGMA user_version");
  if (version != 0 && version != kSumsFileVersion) throw billing::DatabaseError("it has another version");
  if (version != 0) return *db_;
  db_->run_script(fmt::format(
      "BEGIN; CREATE TABLE sums (tenant INTEGER, ledger_from INTEGER, position INTEGER, is_sealed INTEGER, "
      "message BLOB); CREATE INDEX sums_by_tenant ON sums (tenant); PRAGMA user_version = {}; COMMIT",
      kSumsFileVersion));
  return *db_;
} catch (const std::runtime_error&) {
  db_.reset();
  throw;
}

void SumsFile::load(const std::function<std::string(const Row&)>& take) try {
  // Only the keys are sorted, since that is done in memory.
  for (billing::Rows key = db().query("SELECT rowid FROM sums ORDER BY ledger_from"); key.next();) {
    billing::Rows row = db().query("SELECT * FROM sums WHERE rowid = ?", key.number(0));
    const bool is_sealed = row.next() && row.number(3) != 0;
    if (is_sealed && !keys_) throw billing::DatabaseError("it is encrypted, and the ledger has no keyring");
    const std::string tenant =
        take({static_cast<log::Position>(row.number(1)), static_cast<log::Position>(row.number(2)),
              is_sealed ? keys_->open(row.text(4), kSumsPurpose) : std::string(row.text(4))});
    last_number_ = std::max(last_number_, numbers_[tenant] = row.number(0));
  }
} catch (const std::runtime_error& error) {
  throw std::runtime_error(fmt::format(
      "{}: {}; bring the fleet's other hosts up, and then remove it so that they send their sums again",
      path_.native(), error.what()));
}

void SumsFile::replace(const RowsByTenant& tenants) try {
  db().run("BEGIN");
  for (const auto& [tenant, rows] : tenants) {
    std::int64_t& number = numbers_[tenant];
    if (number == 0) number = ++last_number_;
    db().run("DELETE FROM sums WHERE tenant = ?", number);
    for (const auto& [from, position, message] : rows) {
      db().run("INSERT INTO sums VALUES (?, ?, ?, ?, ?)", number, static_cast<std::int64_t>(from),
               static_cast<std::int64_t>(position), std::int64_t{keys_ != nullptr},
               billing::Blob{keys_ ? keys_->seal(message, kSumsPurpose) : message});
    }
  }
  db().run("COMMIT");
} catch (const std::runtime_error& error) {
  if (db_) db_->roll_back();
  throw std::runtime_error(fmt::format("{}: {}", path_.native(), error.what()));
}

}  // namespace allot::metering
