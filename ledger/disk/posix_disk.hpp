#pragma once

#include <utility>

#include "ledger/disk/disk.hpp"

namespace allot::log {

// What the two real disks share: the blocking calls, and results that await their owner.
class PosixDisk : public Disk {
 public:
  Result list(const std::string& directory, std::vector<std::string>& names) final;
  Result make_directory(const std::string& path) final;
  Result rename(const std::string& from, const std::string& to) final;
  Result remove(const std::string& path) final;
  Result open(const std::string& path, Mode mode) final;
  void close(Handle file) final;
  Result size(Handle file) final;
  Result read(Handle file, std::uint64_t offset, std::span<std::byte> into) final;
  Result write(Handle file, std::uint64_t offset, Bytes bytes) final;
  Result truncate(Handle file, std::uint64_t size) final;
  Result sync(Handle file_or_directory) final;
  std::optional<Result> poll(Ticket ticket) final;
  Result wait(Ticket ticket) final;
  void await_any(std::chrono::microseconds timeout) final {
    if (completed_.empty()) collect_within(timeout);
  }

 protected:
  Ticket new_ticket() { return ++last_ticket_; }
  void complete(Ticket ticket, Result result) { completed_.emplace_back(ticket, result); }

 private:
  // Calls `complete` for all that has ended. If `block`, first waits for something to.
  virtual void collect(bool block) = 0;
  virtual void collect_within(std::chrono::microseconds timeout) = 0;

  Ticket last_ticket_ = 0;
  std::vector<std::pair<Ticket, Result>> completed_;
};

std::unique_ptr<Disk> make_pwrite_disk();
std::unique_ptr<Disk> make_uring_disk();  // Throws std::system_error if the kernel refuses.

}  // namespace allot::log
