#pragma once

#include <functional>
#include <optional>
#include <string>

#include "ledger/disk/disk.hpp"

namespace allot::log {

// Where a `Writer` takes up the log. All before `end` is on disk.
struct WriterState {
  std::string directory;
  std::uint64_t ledger_id = 0;
  std::uint64_t file_number = 0;
  Position file_position = 0;
  Position content_end = 0;  // The end of the last frame that is not a seal.
  Position end = 0;
  std::uint64_t last_checksum = 0;
  std::int64_t last_time_ms = 0;
  std::int64_t latest_time_ms = 0;
  bool needs_seal = false;
};

struct TornTail {
  std::string file;
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;  // Includes any later files, which went with it.
};

struct Recovered {
  WriterState state;
  std::optional<TornTail> torn_tail;
};

// Used only if the directory holds no log yet.
struct NewLog {
  std::uint64_t ledger_id = 0;  // 0 draws a random one.
  std::int64_t time_ms = 0;
};

using Visitor = std::function<void(const Frame&)>;

// Opens the log in `directory`, making both if need be, and shows `visitor` the newest whole checkpoint (the
// first file has none) and each data frame after it. Hold the directory's lock first.
//
// Throws Corrupt, UnsupportedVersion or what the visitor throws with the files unchanged, and
// std::system_error for failed I/O.
Recovered recover(Disk& disk, const std::string& directory, const Visitor& visitor, NewLog new_log = {});

}  // namespace allot::log
