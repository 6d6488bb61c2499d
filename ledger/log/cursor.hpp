#pragma once

#include <functional>

#include "ledger/log/scanner.hpp"

namespace allot::log {

// Walks a log across its files, seals included, and holds the one rule that tells a torn tail from damage:
// a frame that cannot be read ends the log, unless a later frame says that it was synced.
class Cursor {
 public:
  Cursor(Disk& disk, std::string directory) : disk_(&disk), directory_(std::move(directory)) {}

  // Both go to the start of a file.
  void open(std::uint64_t number);
  bool open_if_present(std::uint64_t number);
  // Opens the newest file whose header satisfies `is_early_enough`, or else the oldest.
  void open_last(const std::function<bool(const FileHeader&)>& is_early_enough);
  void open_oldest() {
    open_last([](const FileHeader&) { return false; });
  }
  // Passes over frames, by their headers, until one meets both bounds, even if it is yet to be written.
  void skip_until(Position position, std::int64_t time_ms);
  std::optional<Frame> next(Position limit = std::numeric_limits<Position>::max());

  Scanner& file() { return *file_; }
  Position position() const { return std::max(file_->position(), skip_before_); }
  Position last_synced_mark() const { return last_synced_mark_; }
  std::uint64_t unread_bytes() const;

 private:
  enum class Step { moved, at_limit, stuck };

  bool is_skipped(const FrameHeader& frame) const;
  Step step(Position limit, std::optional<Frame>& frame);
  Step step_across_files(Position limit, std::optional<Frame>& frame);
  Step enter_next_file();
  bool stuck_on_synced_bytes();

  Disk* disk_;
  std::string directory_;
  std::optional<Scanner> file_;
  std::vector<std::uint64_t> listed_;
  std::optional<Corrupt> obstacle_;
  Position last_synced_mark_ = 0;
  Position skip_before_ = 0;
  std::int64_t skip_before_ms_ = kBeforeAllTimeMs;
};

}  // namespace allot::log
