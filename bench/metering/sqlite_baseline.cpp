// What one would write without Allot: a table keyed by identity, and a durable transaction for each batch. It
// runs in this process, so it pays for no HTTP, JSON, digest or totals.
#include "bench/metering/rig.hpp"

#include <fmt/core.h>
#include <sqlite3.h>

namespace allot::bench {
namespace {

class SqliteEvents {
 public:
  explicit SqliteEvents(const std::string& path) {
    check(sqlite3_open(path.c_str(), &db_));
    run("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -262144;"
        "CREATE TABLE events (tenant INTEGER, source TEXT, id TEXT, time INTEGER, quantity INTEGER,"
        " PRIMARY KEY (tenant, source, id)) WITHOUT ROWID");
    check(sqlite3_prepare_v2(db_, "INSERT OR IGNORE INTO events VALUES (?, 'gateway', ?, 1725148800, 1250)",
                             -1, &insert_, nullptr));
  }
  ~SqliteEvents() {
    sqlite3_finalize(insert_);
    sqlite3_close(db_);
  }

  // In key order, which is quick, and is not timed.
  void fill(std::uint64_t rows) {
    run("BEGIN");
    const std::uint64_t each = rows / kTenants;
    for (std::uint64_t row = 0; row < rows; ++row) insert(row / each, UINT64_MAX / each * (row % each));
    run("COMMIT; PRAGMA wal_checkpoint(TRUNCATE)");
  }

  double events_per_second() {
    const Stopwatch watch;
    std::uint64_t events = 0;
    while (events < 1'000'000 && watch.seconds() < 10) {
      run("BEGIN");
      for (std::size_t i = 0; i < kBatchEvents; ++i) insert(events++ % kTenants, random_());
      run("COMMIT");
    }
    return static_cast<double>(events) / watch.seconds();
  }

 private:
  static constexpr std::uint64_t kTenants = 10;

  void check(int code) const {
    if (code != SQLITE_OK && code != SQLITE_DONE) throw std::runtime_error(sqlite3_errmsg(db_));
  }
  void run(const char* sql) const { check(sqlite3_exec(db_, sql, nullptr, nullptr, nullptr)); }

  void insert(std::uint64_t tenant, std::uint64_t id_start) {
    const std::string id = fmt::format("{:016x}{:016x}", id_start, random_());
    check(sqlite3_bind_int64(insert_, 1, static_cast<std::int64_t>(tenant)));
    check(sqlite3_bind_text(insert_, 2, id.c_str(), -1, SQLITE_STATIC));
    check(sqlite3_step(insert_));
    check(sqlite3_reset(insert_));
  }

  sqlite3* db_ = nullptr;
  sqlite3_stmt* insert_ = nullptr;
  std::mt19937_64 random_{1};
};

}  // namespace

void run_sqlite_baseline(std::uint64_t stored) {
  for (const std::uint64_t rows : {std::uint64_t{0}, stored}) {
    const harness::TempDir scratch;
    SqliteEvents events(scratch.path() / "events.db");
    events.fill(rows);
    fmt::print("SQLite {} INSERT OR IGNORE, {} stored: {:.0f} events/s\n", sqlite3_libversion(), rows,
               events.events_per_second());
  }
}

}  // namespace allot::bench
