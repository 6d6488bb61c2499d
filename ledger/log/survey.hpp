#pragma once

#include <vector>

#include "ledger/log/recover.hpp"

namespace allot::log {

// What recovery would keep of a log.
struct Survey {
  struct KeptFile {
    std::uint64_t number = 0;
    Position first_position = 0;
  };

  WriterState state;
  Position synced = 0;          // The last mark among the frames kept.
  std::vector<KeptFile> files;  // From the newest settled file on.
};

// Only reads. The directory must hold a log.
Survey survey_log(Disk& disk, const std::string& directory);
// Removes what the survey did not keep, and puts the rest on disk. Interrupted, it can be surveyed again.
std::optional<TornTail> settle_log(Disk& disk, const Survey& survey);

}  // namespace allot::log
