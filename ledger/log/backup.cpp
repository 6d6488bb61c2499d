#include "ledger/log/backup.hpp"

#include "ledger/log/cursor.hpp"
#include "ledger/log/survey.hpp"

namespace allot::log {
namespace {

std::string backup_marker(const std::string& directory) { return directory + "/backup-unfinished"; }

void discard_copies(Disk& disk, const std::string& to) {
  for (const std::uint64_t number : list_files(disk, to)) {
    check_io(disk.remove(file_path(to, number)), "remove", file_path(to, number));
  }
}

void begin_backup(Disk& disk, const std::string& to) {
  make_directories(disk, to);
  if (!is_unfinished_backup(to, disk) && !list_files(disk, to).empty()) {
    throw std::runtime_error(to + " already holds a log; back up to a new directory");
  }
  File(disk, backup_marker(to), Disk::Mode::create).sync();
  sync_directory(disk, to);
  discard_copies(disk, to);
}

// Each listed file but the newest is complete, and the newest only grows, so the copies are a prefix.
// Returns false if pruning has overtaken even the newest.
bool copy_listed_files(Disk& disk, const std::string& directory, const std::string& to,
                       const std::vector<std::uint64_t>& numbers) {
  bool copied = false;
  // By number, as a listing made during a rotation can miss a name.
  for (std::uint64_t number = numbers.front(); number <= numbers.back(); ++number) {
    const auto file = File::open_if_present(disk, file_path(directory, number));
    if (file) {
      copy_file(disk, *file, file_path(to, number));
    } else if (copied && exists(disk, file_path(directory, number - 1))) {
      throw Corrupt(file_path(directory, number), 0, "the file is missing");
    } else {
      discard_copies(disk, to);  // Pruned: the older copies would be cut off from the rest.
    }
    copied = file.has_value();
  }
  return copied;
}

void copy_log(Disk& disk, const std::string& directory, const std::string& to) {
  for (std::vector<std::uint64_t> tried;;) {
    auto numbers = list_files(disk, directory);
    if (numbers.empty() || numbers == tried) check_io(-ENOENT, "find a log in", directory);
    if (copy_listed_files(disk, directory, to, numbers)) return;
    tried = std::move(numbers);
  }
}

}  // namespace

bool is_unfinished_backup(const std::string& directory, Disk& disk) {
  return exists(disk, backup_marker(directory));
}

BackupReport backup(const std::string& directory, const std::string& to, Disk& disk) {
  if (list_files(disk, directory).empty()) check_io(-ENOENT, "find a log in", directory);
  if (is_unfinished_backup(directory, disk)) throw std::runtime_error(directory + " is an unfinished backup");
  begin_backup(disk, to);
  copy_log(disk, directory, to);

  Cursor copy(disk, to);
  copy.open_oldest();
  const FileHeader oldest = copy.file().header();
  while (copy.next()) {
  }
  const Survey survey = survey_log(disk, to);
  settle_log(disk, survey);
  check_io(disk.remove(backup_marker(to)), "remove", backup_marker(to));
  sync_directory(disk, to);
  return {survey.state.file_number - oldest.number + 1, survey.state.end - oldest.first_position,
          survey.state.content_end};
}

}  // namespace allot::log
