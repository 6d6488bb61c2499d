#pragma once

#include <chrono>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "ledger/disk/disk.hpp"

namespace allot::log {

// A file goes when either limit is passed. With neither, all are kept.
struct Retention {
  std::optional<std::chrono::milliseconds> keep_for;  // Counted from when the next file began.
  std::optional<std::uint64_t> keep_bytes;            // For all of the log's files together.
  std::string archive_dir;                            // If set, a file is durable there before it goes.
  Position keep_from_position = std::numeric_limits<Position>::max();  // Overrides both limits.
};

struct PruneReport {
  std::vector<std::string> files;
  std::uint64_t bytes = 0;
};

// Removes files, oldest first, but none that recovery could need. Safe beside the writer, from any thread.
PruneReport prune(const std::string& directory, const Retention& retention, std::int64_t now_ms,
                  Disk& disk = local_disk());

}  // namespace allot::log
