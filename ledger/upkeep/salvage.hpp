#pragma once

#include <string>
#include <vector>

#include "ledger/disk/disk.hpp"

namespace allot::log {

struct DamagedFile {
  std::string file;
  std::string kept_as;
  std::uint64_t offset = 0;  // The log keeps the file's bytes before this.
  std::uint64_t bytes = 0;   // How many left the log.
  std::string reason;
};

struct SalvageReport {
  std::vector<DamagedFile> set_aside;  // Empty if the log was sound.
  Position begin = 0;
  Position end = 0;  // Positions past this will be given out again.
};

// Keeps the newest whole checkpoint, the sound frames after it, and the unbroken run of files before it. All
// else stays in the directory under other names. Hold the directory's lock first.
// Throws Corrupt, changing nothing, if no file has a sound beginning.
SalvageReport salvage(const std::string& directory, Disk& disk = local_disk());

}  // namespace allot::log
