#pragma once

// The little of SQLite that billing needs. Text reaches SQL only as a bound value.

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <unordered_map>

struct sqlite3;
struct sqlite3_stmt;

namespace allot::billing {

class DatabaseError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Blob {
  std::string_view bytes;
};

// A running statement. The same SQL cannot run twice at once.
class Rows {
 public:
  explicit Rows(sqlite3_stmt* statement) : statement_(statement) {}
  Rows(Rows&& other) noexcept;
  ~Rows();

  bool next();
  std::string_view text(int column) const;  // or a blob; good until `next`
  std::int64_t number(int column) const;

  void bind(std::string_view text);
  void bind(std::int64_t number);
  void bind(Blob blob);

 private:
  sqlite3_stmt* statement_;
  int bound_ = 0;
};

class Database {
 public:
  // `key` is 32 bytes, or empty for no encryption.
  Database(const std::string& path, std::string_view key);
  Database(const Database&) = delete;
  Database& operator=(const Database&) = delete;
  ~Database();

  void run_script(const std::string& sql);

  // `sql` must be a literal: its address is the key to its prepared statement.
  template <class... Values>
  Rows query(const char* sql, const Values&... values) {
    Rows rows(prepared(sql));
    (rows.bind(values), ...);
    return rows;
  }
  template <class... Values>
  void run(const char* sql, const Values&... values) {
    query(sql, values...).next();
  }
  // The first column of the first row, or 0.
  template <class... Values>
  std::int64_t number(const char* sql, const Values&... values) {
    Rows rows = query(sql, values...);
    return rows.next() ? rows.number(0) : 0;
  }
  void roll_back() noexcept;

 private:
  sqlite3_stmt* prepared(const char* sql);

  sqlite3* connection_ = nullptr;
  std::unordered_map<const char*, sqlite3_stmt*> statements_;
};

// Spares each of many small queries the locking of the file. What is written meanwhile is taken back.
class ReadTransaction {
 public:
  explicit ReadTransaction(Database& db) : db_(db) { db_.run("BEGIN"); }
  ReadTransaction(const ReadTransaction&) = delete;
  ReadTransaction& operator=(const ReadTransaction&) = delete;
  ~ReadTransaction() { db_.roll_back(); }

 private:
  Database& db_;
};

}  // namespace allot::billing
