#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ledger/log/contents.hpp"
#include "ledger/log/format.hpp"

namespace allot::log {

// Walks the frames of one file, trusting none of its bytes. Whether a bad frame is a torn tail or damage is
// for the caller to judge, by `proves_synced`. Reading a header of another version throws UnsupportedVersion.
class Scanner {
 public:
  Scanner(File file, std::uint64_t number);
  static std::optional<Scanner> open_if_present(Disk& disk, const std::string& directory,
                                                std::uint64_t number);

  const std::string& path() const { return file_.stored().path(); }
  std::uint64_t number() const { return number_; }
  std::uint64_t size() const { return file_.size(); }
  // Whether the header's checksum holds, and whether it also names this file. Frames can be read only then.
  bool header_is_intact() const { return header_is_intact_; }
  bool has_header() const { return header_is_intact_ && header_.number == number_; }
  const FileHeader& header() const { return header_; }

  std::uint64_t offset() const { return offset_; }
  Position position() const { return header_.first_position + offset_; }
  std::uint64_t last_checksum() const { return last_checksum_; }
  // Why the header, or the last `peek`, `take` or `skip`, failed.
  const std::string& problem() const { return problem_; }
  Corrupt corrupt() const { return {path(), offset_, problem_}; }

  // The next frame's header, if it is sound and continues the chain.
  std::optional<FrameHeader> peek();
  // Both move past the frame that `peek` gave. `skip` checks only that the payload is there.
  std::optional<Frame> take(const FrameHeader& frame);
  bool skip(const FrameHeader& frame);
  std::optional<Frame> next();  // `peek` and `take`
  // Moves to `offset` if a frame begins there.
  bool jump(std::uint64_t offset);
  void rewind();

  // Whether any frame header from here on, even beyond damage, says that the byte at `position` was synced.
  bool proves_synced(Position position, std::uint64_t ledger_id);
  // Whether the file can start a replay. Leaves the scanner rewound if so, and else at the problem.
  bool has_whole_checkpoint();
  // Whether this file's header says that it comes right after what `previous` has read.
  bool follows(const Scanner& previous) const;

 private:
  void read_header();
  Bytes view(std::uint64_t offset, std::size_t bytes);
  std::optional<FrameHeader> header_at(std::uint64_t offset, std::uint64_t ledger_id);
  std::nullopt_t stop(std::string_view problem);

  Contents file_;
  std::uint64_t number_ = 0;

  std::vector<std::byte> window_;
  std::uint64_t window_offset_ = 0;
  std::size_t window_bytes_ = 0;

  FileHeader header_;
  bool header_is_intact_ = false;
  std::uint64_t offset_ = 0;
  std::uint64_t last_checksum_ = 0;
  std::string problem_;
};

// The newest of `numbers` that proves its own checkpoint synced, or else the oldest. Nothing before it can
// matter to recovery.
std::uint64_t newest_settled_file(Disk& disk, const std::string& directory,
                                  const std::vector<std::uint64_t>& numbers);

}  // namespace allot::log
