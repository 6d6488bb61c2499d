#include "ledger/disk/file.hpp"

#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <system_error>
#include <thread>
#include <utility>

namespace allot::log {
namespace {

constexpr std::uint64_t kCopyChunkBytes = 1 << 20;

// A folder that was there already may sit in one that is not ours to read, or that cannot be written at all.
void sync_parent(Disk& disk, const std::string& parent, bool child_is_new) {
  try {
    sync_directory(disk, parent.empty() ? "." : parent);
  } catch (const std::system_error& error) {
    const int code = error.code().value();
    if (child_is_new || (code != EACCES && code != EINVAL && code != EROFS)) throw;
  }
}

}  // namespace

Disk::Result check_io(Disk::Result result, std::string_view verb, std::string_view path) {
  if (result >= 0) return result;
  throw std::system_error(static_cast<int>(-result), std::generic_category(),
                          fmt::format("cannot {} {}", verb, path));
}

File::File(Disk& disk, std::string path, Disk::Handle handle)
    : disk_(&disk), path_(std::move(path)), handle_(handle) {}

File::File(Disk& disk, const std::string& path, Disk::Mode mode)
    : File(disk, path, static_cast<Disk::Handle>(check_io(disk.open(path, mode), "open", path))) {}

std::optional<File> File::open_if_present(Disk& disk, const std::string& path) {
  const Disk::Result result = disk.open(path, Disk::Mode::read);
  if (result == -ENOENT) return std::nullopt;
  return File(disk, path, static_cast<Disk::Handle>(check_io(result, "open", path)));
}

File::File(File&& other) noexcept
    : disk_(other.disk_), path_(std::move(other.path_)), handle_(std::exchange(other.handle_, -1)) {}

File& File::operator=(File&& other) noexcept {
  std::swap(disk_, other.disk_);
  std::swap(path_, other.path_);
  std::swap(handle_, other.handle_);
  return *this;
}

File::~File() {
  if (handle_ >= 0) disk_->close(handle_);
}

std::uint64_t File::size() const { return check_io(disk_->size(handle_), "measure", path_); }

std::size_t File::read(std::uint64_t offset, std::span<std::byte> into) const {
  std::size_t done = 0;
  while (done < into.size()) {
    const auto count = check_io(disk_->read(handle_, offset + done, into.subspan(done)), "read", path_);
    if (count == 0) break;
    done += count;
  }
  return done;
}

void File::write(std::uint64_t offset, Bytes bytes) {
  for (std::size_t done = 0; done < bytes.size();) {
    const Disk::Result count = disk_->write(handle_, offset + done, bytes.subspan(done));
    done += check_io(count == 0 ? -ENOSPC : count, "write", path_);
  }
}

void File::copy_range(const File& source, std::uint64_t begin, std::uint64_t end) {
  std::vector<std::byte> chunk;
  for (std::uint64_t offset = begin; offset < end; offset += chunk.size()) {
    chunk.resize(std::min(kCopyChunkBytes, end - offset));
    if (source.read(offset, chunk) < chunk.size()) check_io(-ENODATA, "read all of", source.path());
    write(offset, chunk);
  }
}

void File::truncate(std::uint64_t size) { check_io(disk_->truncate(handle_, size), "truncate", path_); }

void File::sync() { check_io(disk_->sync(handle_), "sync", path_); }

void File::rename(const std::string& to) {
  check_io(disk_->rename(path_, to), "rename", path_);
  path_ = to;
}

void File::sync_and_rename(const std::string& to) {
  sync();
  rename(to);
}

bool exists(Disk& disk, const std::string& path) { return File::open_if_present(disk, path).has_value(); }

std::string file_name(std::uint64_t number) { return fmt::format("{:010}.log", number); }

std::string file_path(const std::string& directory, std::uint64_t number) {
  return std::filesystem::path(directory) / file_name(number);
}

std::vector<std::string> list_names(Disk& disk, const std::string& directory) {
  std::vector<std::string> names;
  check_io(disk.list(directory, names), "list", directory);
  return names;
}

std::vector<std::uint64_t> list_files(Disk& disk, const std::string& directory) {
  std::vector<std::uint64_t> numbers;
  for (const std::string& name : list_names(disk, directory)) {
    std::uint64_t number = 0;
    std::from_chars(name.data(), name.data() + name.size(), number);
    if (number > 0 && name == file_name(number)) numbers.push_back(number);
  }
  std::sort(numbers.begin(), numbers.end());
  return numbers;
}

void sync_directory(Disk& disk, const std::string& directory) {
  File(disk, directory, Disk::Mode::directory).sync();
}

// Syncs even the names that exist: whoever made one may have died before syncing it.
void make_directories(Disk& disk, const std::string& directory) {
  const std::filesystem::path whole(directory);
  std::filesystem::path path = whole.root_path();
  for (const auto& part : whole.relative_path()) {
    if (part.empty()) continue;
    const std::string parent = path;
    path /= part;
    const Disk::Result made = disk.make_directory(path);
    if (made != -EEXIST) check_io(made, "make the directory", path.native());
    sync_parent(disk, parent, made != -EEXIST);
  }
}

void copy_file(Disk& disk, const File& source, const std::string& to) {
  File copy(disk, to + ".part", Disk::Mode::create);
  copy.copy_range(source, 0, source.size());
  copy.sync_and_rename(to);
}

// The lock is on the directory itself: there is no lock file for anyone to delete.
File lock_directory(const std::string& directory, std::chrono::milliseconds patience) {
  if (::access(directory.c_str(), F_OK) != 0) make_directories(local_disk(), directory);
  File lock(local_disk(), directory, Disk::Mode::directory);
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (::flock(lock.handle(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) check_io(-errno, "lock", directory);
    if (std::chrono::steady_clock::now() >= deadline) {
      throw DirectoryBusy(directory +
                          " is in use by another running process; stop it, or use another directory");
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return lock;
}

}  // namespace allot::log
