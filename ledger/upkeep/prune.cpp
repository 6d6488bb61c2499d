#include "ledger/upkeep/prune.hpp"

#include <numeric>

#include "ledger/log/scanner.hpp"

namespace allot::log {
namespace {

FileHeader header_of(Disk& disk, const std::string& directory, std::uint64_t number) {
  const Scanner file(File(disk, file_path(directory, number), Disk::Mode::read), number);
  if (!file.has_header()) throw file.corrupt();
  return file.header();
}

// `next` heads the file after the one being judged.
bool is_expendable(const Retention& retention, const FileHeader& next, std::uint64_t log_bytes,
                   std::int64_t now_ms) {
  if (next.first_position > retention.keep_from_position) return false;
  if (retention.keep_bytes && log_bytes > *retention.keep_bytes) return true;
  return retention.keep_for && next.first_time_ms < now_ms - retention.keep_for->count();
}

// One may have been compressed since the other was copied from it.
bool have_same_contents(Disk& disk, const std::string& left_path, const std::string& right_path) {
  Contents left(File(disk, left_path, Disk::Mode::read));
  Contents right(File(disk, right_path, Disk::Mode::read));
  if (left.size() != right.size()) return false;
  std::vector<std::byte> ours(64 << 10);
  std::vector<std::byte> theirs(ours.size());
  for (std::uint64_t offset = 0; offset < left.size(); offset += ours.size()) {
    if (left.read(offset, ours) != right.read(offset, theirs) || ours != theirs) return false;
  }
  return true;
}

// Copies, as the archive is often on another file system. A copy left by an interrupted run is accepted.
void archive_file(Disk& disk, const File& file, const std::string& archive_dir, std::uint64_t number) {
  const std::string to = file_path(archive_dir, number);
  const bool present = exists(disk, to);
  if (present && !have_same_contents(disk, file.path(), to)) {
    throw std::runtime_error(to + " differs from " + file.path() + "; give each log its own archive");
  }
  if (!present) copy_file(disk, file, to);
  sync_directory(disk, archive_dir);
}

// Paths can differ and still lead to one place, where each file would pass for its own copy and be lost.
void prepare_archive(Disk& disk, const std::string& directory, const std::string& archive_dir) {
  make_directories(disk, archive_dir);
  const std::string probe = "/archive-probe";
  const File created(disk, archive_dir + probe, Disk::Mode::create);
  const bool is_same = exists(disk, directory + probe);
  check_io(disk.remove(created.path()), "remove", created.path());
  if (is_same) throw std::runtime_error("the archive " + archive_dir + " is the log's own directory");
}

std::uint64_t total_bytes(Disk& disk, const std::string& directory,
                          const std::vector<std::uint64_t>& numbers) {
  return std::accumulate(numbers.begin(), numbers.end(), std::uint64_t{0}, [&](auto bytes, auto number) {
    return bytes + File(disk, file_path(directory, number), Disk::Mode::read).size();
  });
}

}  // namespace

PruneReport prune(const std::string& directory, const Retention& retention, std::int64_t now_ms, Disk& disk) {
  PruneReport report;
  if (!retention.keep_for && !retention.keep_bytes) return report;
  const auto numbers = list_files(disk, directory);
  if (numbers.size() < 2) return report;
  const std::uint64_t needed = newest_settled_file(disk, directory, numbers);
  const std::uint64_t log_bytes = retention.keep_bytes ? total_bytes(disk, directory, numbers) : 0;
  for (std::size_t index = 0; numbers[index] < needed; ++index) {
    const FileHeader next = header_of(disk, directory, numbers[index + 1]);
    if (!is_expendable(retention, next, log_bytes - report.bytes, now_ms)) break;
    const File file(disk, file_path(directory, numbers[index]), Disk::Mode::read);
    if (!retention.archive_dir.empty()) {
      if (index == 0) prepare_archive(disk, directory, retention.archive_dir);
      archive_file(disk, file, retention.archive_dir, numbers[index]);
    }
    report.bytes += file.size();
    report.files.push_back(file.path());
    // Syncing before as well as after covers an earlier run's removal: a power cut must not leave a gap.
    if (index == 0) sync_directory(disk, directory);
    check_io(disk.remove(file.path()), "remove", file.path());
    sync_directory(disk, directory);
  }
  return report;
}

}  // namespace allot::log
