#include "billing/store/database.hpp"

#include <absl/strings/escaping.h>
#include <sqlcipher/sqlite3.h>

#include <utility>

namespace allot::billing {
namespace {

void check_sqlite(int code, sqlite3* connection) {
  if (code == SQLITE_OK || code == SQLITE_ROW || code == SQLITE_DONE) return;
  throw DatabaseError(sqlite3_errmsg(connection));
}

}  // namespace

Rows::Rows(Rows&& other) noexcept
    : statement_(std::exchange(other.statement_, nullptr)), bound_(other.bound_) {}
Rows::~Rows() { sqlite3_reset(statement_); }

bool Rows::next() {
  const int code = sqlite3_step(statement_);
  check_sqlite(code, sqlite3_db_handle(statement_));
  return code == SQLITE_ROW;
}

std::string_view Rows::text(int column) const {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return {bytes, static_cast<std::size_t>(sqlite3_column_bytes(statement_, column))};
}

std::int64_t Rows::number(int column) const { return sqlite3_column_int64(statement_, column); }

void Rows::bind(std::string_view text) {
  // A null pointer would bind NULL.
  check_sqlite(sqlite3_bind_text64(statement_, ++bound_, text.empty() ? "" : text.data(), text.size(),
                                   SQLITE_TRANSIENT, SQLITE_UTF8),
               sqlite3_db_handle(statement_));
}

void Rows::bind(std::int64_t number) {
  check_sqlite(sqlite3_bind_int64(statement_, ++bound_, number), sqlite3_db_handle(statement_));
}

void Rows::bind(Blob blob) {
  check_sqlite(
      sqlite3_bind_blob64(statement_, ++bound_, blob.bytes.data(), blob.bytes.size(), SQLITE_TRANSIENT),
      sqlite3_db_handle(statement_));
}

Database::Database(const std::string& path, std::string_view key) {
  try {
    const int code =
        sqlite3_open_v2(path.c_str(), &connection_,
                        SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, nullptr);
    check_sqlite(code, connection_);
    if (!key.empty()) {
      run_script("PRAGMA key = \"x'" + absl::BytesToHexString({key.data(), key.size()}) +
                 "'\"; PRAGMA cipher_page_size = 4096");
    }
    // A power cut may take back the last transactions, which the facts then give again. Temporary tables
    // stay in memory because SQLCipher does not encrypt them.
    run_script(
        "PRAGMA busy_timeout = 5000; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
        "PRAGMA cache_size = -32768; PRAGMA temp_store = MEMORY");
  } catch (...) {
    sqlite3_close(connection_);
    throw;
  }
}

Database::~Database() {
  for (const auto& [sql, statement] : statements_) sqlite3_finalize(statement);
  sqlite3_close(connection_);
}

void Database::run_script(const std::string& sql) {
  check_sqlite(sqlite3_exec(connection_, sql.c_str(), nullptr, nullptr, nullptr), connection_);
}

void Database::roll_back() noexcept { sqlite3_exec(connection_, "ROLLBACK", nullptr, nullptr, nullptr); }

sqlite3_stmt* Database::prepared(const char* sql) {
  sqlite3_stmt*& statement = statements_[sql];
  if (!statement) check_sqlite(sqlite3_prepare_v2(connection_, sql, -1, &statement, nullptr), connection_);
  return statement;
}

}  // namespace allot::billing
