#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ledger/disk/frame.hpp"

namespace allot::log {

// All of the log's file I/O. As in the kernel, a negative result is an errno.
//
// On the real disks any thread may make the blocking calls. The asynchronous ones belong to one thread at a
// time, which may drive several writers.
class Disk {
 public:
  using Result = std::int64_t;
  using Handle = int;
  using Ticket = std::uint64_t;
  enum class Mode { read, write, create, directory };  // `create` empties a file that exists.

  virtual ~Disk() = default;
  virtual std::string_view name() const = 0;

  virtual Result list(const std::string& directory, std::vector<std::string>& names) = 0;
  virtual Result make_directory(const std::string& path) = 0;
  virtual Result rename(const std::string& from, const std::string& to) = 0;
  virtual Result remove(const std::string& path) = 0;
  virtual Result open(const std::string& path, Mode mode) = 0;
  virtual void close(Handle file) = 0;
  virtual Result size(Handle file) = 0;
  virtual Result read(Handle file, std::uint64_t offset, std::span<std::byte> into) = 0;
  virtual Result write(Handle file, std::uint64_t offset, Bytes bytes) = 0;
  virtual Result truncate(Handle file, std::uint64_t size) = 0;
  virtual Result sync(Handle file_or_directory) = 0;

  // The handle and the bytes must stay as they are until `poll` or `wait` has given the result, once.
  virtual Ticket start_write(Handle file, std::uint64_t offset, Bytes bytes) = 0;
  virtual Ticket start_sync(Handle file_or_directory) = 0;
  // The write's ticket, and that of a sync which begins when the write ends, with no word from this thread.
  // The sync may be cancelled, but need not be if the write falls short.
  virtual std::pair<Ticket, Ticket> start_write_and_sync(Handle file, std::uint64_t offset, Bytes bytes) = 0;
  virtual std::optional<Result> poll(Ticket ticket) = 0;
  virtual Result wait(Ticket ticket) = 0;
  // Returns once anything that was started has ended, or the time is up.
  virtual void await_any(std::chrono::microseconds /*timeout*/) {}
};

enum class IoChoice { automatic, uring, pwrite };

struct OpenedDisk {
  std::unique_ptr<Disk> disk;   // Its name is "io_uring" or "pwrite".
  std::string fallback_reason;  // Empty unless `automatic` had to settle for pwrite.
};

// Throws std::system_error if `uring` is demanded and the kernel refuses it.
OpenedDisk open_disk(IoChoice choice);

// The real file system, shared by the whole process: for blocking calls only.
Disk& local_disk();

}  // namespace allot::log
