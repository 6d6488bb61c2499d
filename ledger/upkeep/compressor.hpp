#pragma once

#include <functional>

#include "ledger/log/contents.hpp"

namespace allot::log {

// Compresses the files that recovery can no longer need, oldest first and a piece at a time. Each is replaced
// under its own name by one rename, so readers and a power cut find it whole in one form or the other.
//
// It is safe beside the writer, but not at the same time as `prune`, whose removal a rename would undo.
class Compressor {
 public:
  explicit Compressor(std::string directory, Disk& disk = local_disk());

  // Works for as long as `go_on` says, and returns whether nothing is left to do. After it has thrown, the
  // file is as it was, and the next call begins it again.
  bool run(const std::function<bool()>& go_on);

 private:
  struct Job {
    Contents source;
    File draft;
    std::uint64_t read_bytes = 0;
    std::vector<std::uint64_t> offsets;  // in the draft: of each chunk so far, and of the next
  };

  bool has_old_file();
  void begin_file();
  void add_chunk();
  void replace_file();
  [[nodiscard]] std::string draft_path() const { return directory_ + "/compressing.part"; }

  std::string directory_;
  Disk& disk_;
  std::uint64_t next_ = 0;
  std::uint64_t settled_ = 0;
  std::optional<Job> job_;
};

}  // namespace allot::log
