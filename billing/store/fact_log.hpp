#pragma once

// The facts log: the only truth about usage and invoices. It is never pruned.

#include <atomic>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "billing/facts/record.hpp"
#include "ledger/crypto/keyring.hpp"
#include "ledger/log/reader.hpp"
#include "ledger/log/writer.hpp"

namespace allot::billing {

using Keys = std::shared_ptr<const crypto::Keyring>;  // null: no encryption

// The disk is full or failing. What was being appended may or may not have been stored.
class AppendFailed : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// For one thread. Throws log::Corrupt and crypto::KeyError.
class RecordReader {
 public:
  // How often a live log has been recovered after a failed append.
  using Repairs = std::shared_ptr<const std::atomic<std::uint64_t>>;

  RecordReader(std::string directory, Keys keys, log::Disk& disk = log::local_disk(), Repairs repairs = {});

  void seek(Position position);
  bool next(FactRecord& into, Position limit);
  void read_at(Position position, FactRecord& into);

 private:
  void forget_what_was_cut();
  void decode(const log::Frame& frame, FactRecord& into) const;

  std::string directory_;
  log::Disk* disk_;
  Repairs repairs_;
  std::uint64_t repairs_seen_;
  log::Reader reader_;
  Position sought_ = 0;
  Keys keys_;
};

// Any thread may call it.
class FactLog {
 public:
  FactLog(log::Disk& disk, std::string directory, Keys keys);

  // Returns each record's position once all are durable. Throws AppendFailed.
  std::vector<Position> append(std::span<const std::string> records, absl::Time now);
  Position append(const std::string& record, absl::Time now) { return append({&record, 1}, now).front(); }
  // After a failed append, settles what it left: that is then either below `durable()` or gone.
  void repair();

  Position durable() const { return durable_.load(); }
  std::uint64_t id() const { return id_; }
  const Keys& keys() const { return keys_; }
  RecordReader reader() const { return {directory_, keys_, disk_, repairs_}; }

 private:
  std::uint64_t open();
  void reopen_if_failed();

  log::Disk& disk_;
  const std::string directory_;
  const Keys keys_;
  std::mutex mutex_;
  std::unique_ptr<log::Writer> writer_;  // null after a failure
  std::atomic<Position> durable_ = 0;
  const std::shared_ptr<std::atomic<std::uint64_t>> repairs_ = std::make_shared<std::atomic<std::uint64_t>>();
  const std::uint64_t id_;
};

inline std::string facts_directory(const std::string& ledger_directory) {
  return ledger_directory + "/facts";
}

}  // namespace allot::billing
