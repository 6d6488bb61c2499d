#include "ledger/log/recover.hpp"

#include <random>

#include "ledger/log/backup.hpp"
#include "ledger/log/cursor.hpp"
#include "ledger/log/survey.hpp"

namespace allot::log {
namespace {

bool holds_log(Disk& disk, const std::string& directory) {
  std::vector<std::string> names;
  return disk.list(directory, names) != -ENOENT && !list_files(disk, directory).empty();
}

std::uint64_t random_ledger_id() {
  std::random_device random;
  return std::uniform_int_distribution<std::uint64_t>(1)(random);
}

// The first file appears with its header on disk, so the oldest file's header is never torn.
void create_log(Disk& disk, const std::string& directory, const NewLog& new_log) {
  FileHeader header{.ledger_id = new_log.ledger_id != 0 ? new_log.ledger_id : random_ledger_id(),
                    .number = kFirstFileNumber,
                    .first_time_ms = new_log.time_ms};
  header.checksum = own_checksum(header);
  make_directories(disk, directory);
  const std::string path = file_path(directory, kFirstFileNumber);
  File file(disk, path + ".part", Disk::Mode::create);
  file.write(0, bytes_of(header));
  file.sync_and_rename(path);
}

void replay(Disk& disk, const WriterState& state, const Visitor& visitor) {
  Cursor cursor(disk, state.directory);
  cursor.open(state.file_number);
  while (const auto frame = cursor.next(state.end)) {
    if (frame->kind != FrameKind::seal) visitor(*frame);
  }
  if (cursor.position() != state.end) throw cursor.file().corrupt();
}

}  // namespace

Recovered recover(Disk& disk, const std::string& directory, const Visitor& visitor, NewLog new_log) {
  if (is_unfinished_backup(directory, disk)) {
    throw std::runtime_error(directory + " is a backup that was interrupted; take the backup again");
  }
  if (!holds_log(disk, directory)) create_log(disk, directory, new_log);
  const Survey survey = survey_log(disk, directory);
  replay(disk, survey.state, visitor);
  return {survey.state, settle_log(disk, survey)};
}

}  // namespace allot::log
