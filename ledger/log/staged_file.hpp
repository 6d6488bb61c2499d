// The next ledger file, filled under another name while its checkpoint is built. Frames queue behind a
// checkpoint, and a million quotas would keep them waiting for a tenth of a second if it were all written at
// the rotation.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ledger/disk/file.hpp"

namespace allot::log {

class StagedFile {
 public:
  struct Range {
    std::size_t offset;
    std::size_t bytes;
  };

  // Throws std::system_error.
  StagedFile(Disk& disk, const std::string& directory);
  StagedFile(const StagedFile&) = delete;
  StagedFile& operator=(const StagedFile&) = delete;
  ~StagedFile();
  static void remove_any(Disk& disk, const std::string& directory);

  // Starts to write what `so_far` has gained, once that is `least` bytes. After a failure it writes no more.
  void extend(Bytes so_far, std::size_t least);
  // Takes the result of that write, if it has ended.
  void poll();
  // Writes again the ranges that have changed since, and gives the file its name. It then has the first
  // `written()` bytes of `whole`. Throws std::system_error.
  File place(Bytes whole, std::span<const Range> changed, const std::string& path);
  [[nodiscard]] std::size_t written() const { return written_; }

 private:
  void finish_write(Disk::Result result);

  Disk& disk_;
  std::optional<File> file_;
  std::vector<std::byte> in_flight_;
  std::optional<Disk::Ticket> ticket_;
  std::size_t written_ = 0;
  bool has_failed_ = false;
};

}  // namespace allot::log
