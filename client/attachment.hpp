// One process's mapping of one segment, with the session that shows the process to be alive.
#pragma once

#include <allot/allot.hpp>
#include <ctime>

#include "shm/mapping.hpp"
#include "shm/verdict.hpp"

namespace allot::detail {

// Steady time as the daemon counts it, whatever this process's time namespace. Each thread has its own copy.
class SteadyClock {
 public:
  explicit SteadyClock(std::int64_t offset_ns) : offset_ns_(offset_ns) {}

  // The coarse clock is seven times cheaper and good to a few milliseconds, which only a rate would notice.
  // It seldom moves, so the processor goes ahead with the last answer while it checks that.
  ALLOT_INLINE shm::Now now(bool precise = false) const {
    timespec time;
    clock_gettime(precise ? CLOCK_MONOTONIC : CLOCK_MONOTONIC_COARSE, &time);
    if (precise) return {steady_ns(time) / 1'000'000, steady_ns(time) / 1000};
    if (time.tv_nsec != coarse_.tv_nsec || time.tv_sec != coarse_.tv_sec) [[unlikely]] {
      coarse_ = time;
      coarse_ms_ = steady_ns(time) / 1'000'000;
    }
    return {coarse_ms_, 0};
  }

 private:
  [[nodiscard]] ALLOT_INLINE std::uint64_t steady_ns(const timespec& time) const {
    return time.tv_sec * 1'000'000'000 + time.tv_nsec + offset_ns_;
  }

  std::int64_t offset_ns_;
  mutable timespec coarse_{.tv_sec = -1};
  mutable std::uint64_t coarse_ms_ = 0;
};

class Attachment {
 public:
  // Throws Error.
  static std::shared_ptr<Attachment> make(const ConnectOptions& options);
  Attachment(const shm::Descriptor& to_map, shm::Descriptor to_lock, std::int64_t daemon_less_own_ns,
             std::uint32_t pid);

  [[nodiscard]] const shm::Segment& segment() const { return mapping_.segment(); }
  [[nodiscard]] shm::Header& header() const { return *segment().header; }
  [[nodiscard]] SteadyClock clock() const { return clock_; }
  [[nodiscard]] shm::Holder holder() const { return holder_; }

  // No daemon will ever read another operation from this segment.
  [[nodiscard]] bool is_defunct() const { return header().retired.load() != 0 || shm::is_unlinked(lock_); }
  // Frees all but the header of a removed segment, if its successor would not fit beside it. A daemon that
  // starts after the removal has no way to reach that memory.
  void make_way() const;
  // Whether some operation in it, of any process, may never have reached the ledger.
  [[nodiscard]] bool has_unwritten() const;
  // In a forked child, which must not keep its parent's session alive.
  void disown() { lock_ = shm::Descriptor(); }

 private:
  shm::Mapping mapping_;
  shm::Descriptor lock_;
  SteadyClock clock_;
  shm::Holder holder_;
};

}  // namespace allot::detail
