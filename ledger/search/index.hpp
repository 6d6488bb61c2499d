// The indexes of all of a ledger's files. It reads only files, so it works beside the writer or with no
// daemon. What is not indexed yet is indexed when it is asked for, so the answers never depend on `catch_up`.
//
// Any thread may call it. No file is read with the mutex held: an index is extended as a copy, and the longer
// of two copies stays. Calls throw what log::Reader throws.
#pragma once

#include <chrono>
#include <deque>
#include <list>
#include <mutex>
#include <set>

#include "ledger/search/file_index.hpp"

namespace allot::ledger {

class Index {
 public:
  struct Files {
    std::uint64_t oldest = 0;
    std::uint64_t newest = 0;
  };
  enum class Reach : std::uint8_t { checkpoint, end };

  // The stored indexes are in the folder `index`, beside the ledger's.
  explicit Index(std::string ledger_dir, Keys keys = {}, log::Disk& disk = log::local_disk());

  Files files();
  [[nodiscard]] log::Scanner open(std::uint64_t number) const;
  [[nodiscard]] const Keys& keys() const { return keys_; }

  // It covers at least that much.
  FileIndex of_file(std::uint64_t number, Reach reach);
  bool is_held_at_start(std::uint64_t number, const RecordedId& id);
  // Nothing unless the file is complete and indexed.
  std::optional<FileSummary> summary(std::uint64_t number);
  // The first file from `number` on whose summary is unknown, or has at most `time_ms` in `oldest`.
  std::uint64_t next_with(std::uint64_t number, std::uint64_t FileSummary::* oldest, std::uint64_t time_ms);

  // Indexes the newest files first, and stores those that are complete. Returns whether all is done. Only the
  // daemon calls it, from one thread.
  bool catch_up(std::chrono::steady_clock::time_point deadline);

 private:
  struct Cached {
    std::uint64_t number = 0;
    FileIndex index;
    bool complete = false;
    bool stored = false;
  };

  // The header of the file after this one, which is made only once this one is complete.
  [[nodiscard]] std::optional<log::FileHeader> header_after(std::uint64_t number) const;
  Cached advance(std::uint64_t number, absl::FunctionRef<bool()> go_on);
  std::optional<Cached> cached(std::uint64_t number);
  void keep(const Cached& entry);
  void keep_summary(std::uint64_t number, const FileSummary& summary);
  bool store(std::uint64_t number, absl::FunctionRef<bool()> go_on);

  const std::string ledger_dir_;
  const std::string folder_;
  const Keys keys_;
  log::Disk& disk_;
  std::uint64_t removed_before_ = 0;

  std::mutex mutex_;  // for all below
  Files files_;
  std::deque<std::optional<FileSummary>> summaries_;  // from the oldest file to the newest
  std::list<Cached> cache_;                           // the last to be used comes first
  std::set<std::uint64_t> to_store_;
};

}  // namespace allot::ledger
