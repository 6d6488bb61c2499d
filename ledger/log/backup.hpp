#pragma once

#include <string>

#include "ledger/disk/disk.hpp"

namespace allot::log {

struct BackupReport {
  std::uint64_t files = 0;
  std::uint64_t bytes = 0;
  Position end = 0;
};

// Makes `to`, which must hold no log yet, a durable and verified copy of a log that may be running. It has
// all that was written before the call, less any files pruned meanwhile. Subfolders are not copied.
// Recovery refuses a copy that was interrupted; running the backup again replaces it.
BackupReport backup(const std::string& directory, const std::string& to, Disk& disk = local_disk());

bool is_unfinished_backup(const std::string& directory, Disk& disk = local_disk());

}  // namespace allot::log
