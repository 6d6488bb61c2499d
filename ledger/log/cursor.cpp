#include "ledger/log/cursor.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <system_error>

namespace allot::log {

void Cursor::open(std::uint64_t number) {
  if (!open_if_present(number)) check_io(-ENOENT, "open", file_path(directory_, number));
}

bool Cursor::open_if_present(std::uint64_t number) {
  auto file = Scanner::open_if_present(*disk_, directory_, number);
  if (!file) return false;
  if (!file->has_header()) throw file->corrupt();
  file_ = std::move(file);
  skip_before_ = 0;
  skip_before_ms_ = kBeforeAllTimeMs;
  return true;
}

void Cursor::open_last(const std::function<bool(const FileHeader&)>& is_early_enough) {
  // A file that has gone was pruned, and so is old; one without a header is being made, and so is new.
  const auto is_early = [&](std::uint64_t number) {
    const auto file = Scanner::open_if_present(*disk_, directory_, number);
    return !file || (file->has_header() && is_early_enough(file->header()));
  };
  for (std::uint64_t vanished = 0;;) {
    listed_ = list_files(*disk_, directory_);
    if (listed_.empty()) check_io(-ENOENT, "find a log in", directory_);
    const std::uint64_t number =
        *std::prev(std::partition_point(listed_.begin() + 1, listed_.end(), is_early));
    if (open_if_present(number)) return;
    if (number == vanished) check_io(-ENOENT, "open", file_path(directory_, number));  // A dangling link.
    vanished = number;
  }
}

bool Cursor::is_skipped(const FrameHeader& frame) const {
  if (file_->position() < skip_before_) return true;
  return skip_before_ms_ != kBeforeAllTimeMs &&
         (frame.kind == FrameKind::seal || frame.time_ms < skip_before_ms_);
}

void Cursor::skip_until(Position position, std::int64_t time_ms) {
  skip_before_ = position;
  skip_before_ms_ = time_ms;
  for (auto frame = file_->peek(); frame && is_skipped(*frame) && file_->skip(*frame);) frame = file_->peek();
}

std::optional<Frame> Cursor::next(Position limit) {
  std::optional<Frame> frame;
  while (!frame) {
    Step result = step(limit, frame);
    if (result == Step::stuck) result = step_across_files(limit, frame);
    if (result == Step::stuck && stuck_on_synced_bytes()) {
      // A live writer may have written both the frame and its proof since the last look.
      result = step_across_files(limit, frame);
      if (result == Step::stuck) throw Corrupt(*obstacle_);
    }
    if (result != Step::moved) break;
  }
  return frame;
}

Cursor::Step Cursor::step(Position limit, std::optional<Frame>& frame) {
  if (file_->position() >= limit) return Step::at_limit;
  const auto header = file_->peek();
  if (!header) return Step::stuck;
  if (header->frame_bytes() > limit - file_->position()) return Step::at_limit;
  if (is_skipped(*header)) return file_->skip(*header) ? Step::moved : Step::stuck;
  frame = file_->take(*header);
  if (!frame) return Step::stuck;
  skip_before_ms_ = kBeforeAllTimeMs;
  last_synced_mark_ = header->synced;
  return Step::moved;
}

// A file is complete before the next is made, so one more look after seeing a later name misses nothing.
Cursor::Step Cursor::step_across_files(Position limit, std::optional<Frame>& frame) {
  if (listed_.empty() || listed_.back() <= file_->number()) listed_ = list_files(*disk_, directory_);
  if (const Step result = step(limit, frame); result != Step::stuck) return result;
  obstacle_ = file_->corrupt();
  if (listed_.empty() || listed_.back() <= file_->number() || file_->size() > file_->offset())
    return Step::stuck;
  return enter_next_file();
}

Cursor::Step Cursor::enter_next_file() {
  const std::string path = file_path(directory_, file_->number() + 1);
  auto next = Scanner::open_if_present(*disk_, directory_, file_->number() + 1);
  if (!next) {
    if (!exists(*disk_, file_->path())) throw Pruned(path + " was pruned before it was read");
    obstacle_ = Corrupt(path, 0, "the file is missing");
  } else if (next->follows(*file_)) {
    file_ = std::move(next);
    return Step::moved;
  } else if (!next->header_is_intact()) {
    obstacle_ = next->corrupt();
  } else if (!next->has_header()) {
    throw next->corrupt();
  } else if (next->header().ledger_id != file_->header().ledger_id) {
    throw Corrupt(path, 0, "the file belongs to another ledger");
  } else if (next->header().first_position > file_->position()) {
    obstacle_ = Corrupt(file_->path(), file_->offset(), "the file's end is missing");
  } else {
    throw Corrupt(path, 0, fmt::format("the file does not continue the hash chain of {}", file_->path()));
  }
  return Step::stuck;
}

bool Cursor::stuck_on_synced_bytes() {
  const std::uint64_t ledger_id = file_->header().ledger_id;
  if (file_->proves_synced(file_->position(), ledger_id)) return true;
  return std::any_of(listed_.begin(), listed_.end(), [&](std::uint64_t number) {
    auto later =
        number > file_->number() ? Scanner::open_if_present(*disk_, directory_, number) : std::nullopt;
    if (later && later->header_is_intact() && later->header().ledger_id != ledger_id) {
      throw Corrupt(later->path(), 0, "the file belongs to another ledger");
    }
    return later && later->proves_synced(file_->position(), ledger_id);
  });
}

std::uint64_t Cursor::unread_bytes() const {
  std::uint64_t bytes = std::max(file_->size(), file_->offset()) - file_->offset();
  for (const std::uint64_t number : list_files(*disk_, directory_)) {
    if (number <= file_->number()) continue;
    if (const auto later = File::open_if_present(*disk_, file_path(directory_, number)))
      bytes += later->size();
  }
  return bytes;
}

}  // namespace allot::log
