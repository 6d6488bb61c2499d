#include "ledger/log/survey.hpp"

#include <algorithm>

#include "ledger/log/cursor.hpp"

namespace allot::log {
namespace {

void keep_file(Survey& survey, const Scanner& file) {
  const FileHeader& header = file.header();
  survey.files.push_back({header.number, header.first_position});
  survey.state.ledger_id = header.ledger_id;
  survey.state.file_number = header.number;
  survey.state.file_position = header.first_position;
  survey.state.end = file.position();
  survey.state.last_checksum = file.last_checksum();
  survey.state.last_time_ms = header.first_time_ms;
  survey.state.latest_time_ms = header.latest_earlier_time_ms;
}

void keep_frame(Survey& survey, const Frame& frame, Cursor& cursor) {
  WriterState& state = survey.state;
  state.end = frame.end;
  state.last_checksum = cursor.file().last_checksum();
  survey.synced = cursor.last_synced_mark();
  if (frame.kind == FrameKind::seal) return;
  state.content_end = frame.end;
  state.last_time_ms = frame.time_ms;
  state.latest_time_ms = std::max(state.latest_time_ms, frame.time_ms);
}

// Newest first, and durably, so that no file can come back beside a new one of the number before it.
std::optional<TornTail> remove_later_files(Disk& disk, const WriterState& state) {
  std::optional<TornTail> torn;
  for (auto numbers = list_files(disk, state.directory); numbers.back() > state.file_number;
       numbers.pop_back()) {
    const std::string path = file_path(state.directory, numbers.back());
    torn = TornTail{path, 0, File(disk, path, Disk::Mode::read).size() + (torn ? torn->bytes : 0)};
    check_io(disk.remove(path), "remove", path);
  }
  sync_directory(disk, state.directory);
  return torn;
}

}  // namespace

Survey survey_log(Disk& disk, const std::string& directory) {
  const std::uint64_t start = newest_settled_file(disk, directory, list_files(disk, directory));
  Cursor cursor(disk, directory);
  cursor.open(start);
  Survey survey;
  survey.state.directory = directory;
  if (start == kFirstFileNumber) keep_file(survey, cursor.file());
  while (const auto frame = cursor.next()) {
    if (frame->kind == FrameKind::checkpoint_last) keep_file(survey, cursor.file());
    if (cursor.file().number() == survey.state.file_number) keep_frame(survey, *frame, cursor);
  }
  if (survey.files.empty()) {
    throw Corrupt(cursor.file().path(), cursor.file().offset(),
                  "the checkpoint is incomplete, and there is no earlier one");
  }
  survey.state.needs_seal = survey.synced < survey.state.content_end;
  return survey;
}

std::optional<TornTail> settle_log(Disk& disk, const Survey& survey) {
  const WriterState& state = survey.state;
  std::optional<TornTail> torn = remove_later_files(disk, state);
  for (std::size_t index = 0; index < survey.files.size(); ++index) {
    const auto [number, begin] = survey.files[index];
    const Position end = number == state.file_number ? state.end : survey.files[index + 1].first_position;
    File file = open_uncompressed(disk, file_path(state.directory, number));
    if (const std::uint64_t size = file.size(); size > end - begin) {
      torn = TornTail{file.path(), end - begin, size - (end - begin) + (torn ? torn->bytes : 0)};
      file.truncate(end - begin);
    }
    // After a failed fdatasync Linux keeps the pages but calls them clean: only writing them again helps.
    file.copy_range(file, std::max(survey.synced, begin) - begin, end - begin);
    file.sync();
  }
  return torn;
}

}  // namespace allot::log
