#pragma once

#include <boost/interprocess/mapped_region.hpp>
#include <cstdint>
#include <stdexcept>
#include <utility>

#include "shm/layout/segment.hpp"

namespace allot::shm {

class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  [[nodiscard]] int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_;
};

struct BadSegment : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Throws BadSegment, naming the cause, unless the file is a whole segment of this layout version.
Identity read_identity(const Descriptor& file);
bool is_unlinked(const Descriptor& file);

class Mapping {
 public:
  Mapping(const Descriptor& file, const Identity& identity);
  [[nodiscard]] const Segment& segment() const { return segment_; }

 private:
  boost::interprocess::mapped_region region_;
  Segment segment_;
};

// A process shows that it lives by a lock on the byte of the segment's file that has its session's number.
// The kernel drops the lock when the process ends, whatever its PID namespace, and it outlasts a daemon.
// Whoever forks must close the descriptor in the child.
bool lock_session(const Descriptor& file, std::uint32_t session);
bool session_is_locked(const Descriptor& file, std::uint32_t session);
bool any_session_is_locked(const Descriptor& file);

}  // namespace allot::shm
