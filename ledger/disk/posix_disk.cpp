#include "ledger/disk/posix_disk.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

namespace allot::log {
namespace {

template <class Call>
Disk::Result system_call(Call call) {
  const Disk::Result result = TEMP_FAILURE_RETRY(call());
  return result < 0 ? -errno : result;
}

int open_flags(Disk::Mode mode) {
  if (mode == Disk::Mode::read) return O_RDONLY;
  if (mode == Disk::Mode::directory) return O_RDONLY | O_DIRECTORY;
  return mode == Disk::Mode::write ? O_RDWR : O_RDWR | O_CREAT | O_TRUNC | O_NOFOLLOW;
}

}  // namespace

Disk::Result PosixDisk::list(const std::string& directory, std::vector<std::string>& names) {
  std::error_code error;
  for (std::filesystem::directory_iterator entry(directory, error), end; !error && entry != end;
       entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  return -error.value();
}

Disk::Result PosixDisk::make_directory(const std::string& path) {
  return system_call([&] { return ::mkdir(path.c_str(), 0700); });
}

Disk::Result PosixDisk::rename(const std::string& from, const std::string& to) {
  return system_call([&] { return ::rename(from.c_str(), to.c_str()); });
}

Disk::Result PosixDisk::remove(const std::string& path) {
  return system_call([&] { return ::unlink(path.c_str()); });
}

Disk::Result PosixDisk::open(const std::string& path, Mode mode) {
  return system_call([&] { return ::open(path.c_str(), open_flags(mode) | O_CLOEXEC, 0600); });
}

void PosixDisk::close(Handle file) { ::close(file); }

Disk::Result PosixDisk::size(Handle file) {
  return system_call([&] { return ::lseek(file, 0, SEEK_END); });
}

Disk::Result PosixDisk::read(Handle file, std::uint64_t offset, std::span<std::byte> into) {
  return system_call([&] { return ::pread(file, into.data(), into.size(), static_cast<off_t>(offset)); });
}

Disk::Result PosixDisk::write(Handle file, std::uint64_t offset, Bytes bytes) {
  return system_call([&] { return ::pwrite(file, bytes.data(), bytes.size(), static_cast<off_t>(offset)); });
}

Disk::Result PosixDisk::truncate(Handle file, std::uint64_t size) {
  return system_call([&] { return ::ftruncate(file, static_cast<off_t>(size)); });
}

Disk::Result PosixDisk::sync(Handle file_or_directory) {
  return system_call([&] { return ::fdatasync(file_or_directory); });
}

std::optional<Disk::Result> PosixDisk::poll(Ticket ticket) {
  collect(false);
  const auto found = std::find_if(completed_.begin(), completed_.end(),
                                  [&](const auto& done) { return done.first == ticket; });
  if (found == completed_.end()) return std::nullopt;
  const Result result = found->second;
  completed_.erase(found);
  return result;
}

Disk::Result PosixDisk::wait(Ticket ticket) {
  for (;; collect(true)) {
    if (const auto result = poll(ticket)) return *result;
  }
}

OpenedDisk open_disk(IoChoice choice) {
  if (choice == IoChoice::pwrite) return {make_pwrite_disk(), ""};
  try {
    return {make_uring_disk(), ""};
  } catch (const std::system_error& refusal) {
    if (choice == IoChoice::uring) throw;
    return {make_pwrite_disk(), refusal.what()};
  }
}

Disk& local_disk() {
  static const std::unique_ptr<Disk> disk = make_pwrite_disk();
  return *disk;
}

}  // namespace allot::log
