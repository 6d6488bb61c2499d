#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "ledger/disk/disk.hpp"

namespace allot::log {

// An open file or directory. Failures are thrown as std::system_error, naming the path.
class File {
 public:
  File(Disk& disk, const std::string& path, Disk::Mode mode);
  static std::optional<File> open_if_present(Disk& disk, const std::string& path);
  File(File&& other) noexcept;
  File& operator=(File&& other) noexcept;
  ~File();

  const std::string& path() const { return path_; }
  Disk::Handle handle() const { return handle_; }

  std::uint64_t size() const;
  // Reads less than was asked only at the file's end.
  std::size_t read(std::uint64_t offset, std::span<std::byte> into) const;
  void write(std::uint64_t offset, Bytes bytes);
  // Writes the bytes of `source` in [begin, end) at the same offsets here. It may be this very file.
  void copy_range(const File& source, std::uint64_t begin, std::uint64_t end);
  void truncate(std::uint64_t size);
  void sync();
  void rename(const std::string& to);
  // So that the file appears there whole or not at all. Its directory is left for the caller to sync.
  void sync_and_rename(const std::string& to);

 private:
  File(Disk& disk, std::string path, Disk::Handle handle);

  Disk* disk_;
  std::string path_;
  Disk::Handle handle_;
};

// Returns `result` unless it is an error, which is thrown as "cannot <verb> <path>".
Disk::Result check_io(Disk::Result result, std::string_view verb, std::string_view path);

bool exists(Disk& disk, const std::string& path);
std::string file_name(std::uint64_t number);
std::string file_path(const std::string& directory, std::uint64_t number);
std::vector<std::string> list_names(Disk& disk, const std::string& directory);
// The numbers of the log's files, ascending.
std::vector<std::uint64_t> list_files(Disk& disk, const std::string& directory);

void sync_directory(Disk& disk, const std::string& directory);
// Makes the directory and any missing parents, durably.
void make_directories(Disk& disk, const std::string& directory);
// `to` appears whole or not at all. Its directory is left for the caller to sync.
void copy_file(Disk& disk, const File& source, const std::string& to);

class DirectoryBusy : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Makes the directory if need be, and takes it for this process alone until the result is closed. A forked
// child shares the lock until it calls exec. A killed owner keeps it until its I/O has ended, hence
// `patience`; after that, throws DirectoryBusy.
[[nodiscard]] File lock_directory(const std::string& directory,
                                  std::chrono::milliseconds patience = std::chrono::seconds(2));

}  // namespace allot::log
