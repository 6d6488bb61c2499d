#include "ledger/log/reader.hpp"

#include <fmt/core.h>

namespace allot::log {
namespace {

void open_file_holding(Cursor& cursor, Position position) {
  cursor.open_last([&](const FileHeader& header) { return header.first_position <= position; });
  const Position oldest = cursor.file().header().first_position;
  if (position >= oldest) return;
  throw Pruned(fmt::format("position {} was pruned: the log now begins at {}, in {}", position, oldest,
                           cursor.file().path()));
}

bool jump_within_file(Scanner& file, Position position) {
  return position >= file.header().first_position && file.jump(position - file.header().first_position);
}

}  // namespace

Reader::Reader(std::string directory, Disk& disk) : cursor_(disk, std::move(directory)) {
  cursor_.open_oldest();
}

void Reader::seek(Position position) {
  open_file_holding(cursor_, position);
  if (!jump_within_file(cursor_.file(), position)) cursor_.skip_until(position, kBeforeAllTimeMs);
}

void Reader::seek_file(Position position) {
  open_file_holding(cursor_, position);
  while (!cursor_.file().has_whole_checkpoint() && cursor_.open_if_present(cursor_.file().number() - 1)) {
  }
  cursor_.file().rewind();
}

void Reader::seek_time(std::int64_t time_ms) {
  cursor_.open_last([&](const FileHeader& header) { return header.latest_earlier_time_ms < time_ms; });
  cursor_.skip_until(0, time_ms);
}

std::optional<Frame> Reader::next(Position limit) {
  auto frame = cursor_.next(limit);
  while (frame && frame->kind == FrameKind::seal) frame = cursor_.next(limit);
  return frame;
}

Frame Reader::read_at(Position position) {
  if (!jump_within_file(cursor_.file(), position)) {
    open_file_holding(cursor_, position);
    if (!jump_within_file(cursor_.file(), position)) {
      throw Corrupt(cursor_.file().path(), position - cursor_.file().header().first_position,
                    "no sound frame begins there");
    }
  }
  cursor_.skip_until(0, kBeforeAllTimeMs);
  Scanner& file = cursor_.file();
  const auto frame = file.next();
  if (!frame) throw file.corrupt();
  if (frame->kind == FrameKind::seal) throw Corrupt(*frame, "a seal is there, not the frame expected");
  return *frame;
}

}  // namespace allot::log
