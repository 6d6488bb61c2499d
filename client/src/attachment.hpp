// One process's mapping of one segment, with the session that shows the process to be alive.
#pragma once

#include <allot/allot.hpp>

#include <atomic>

#include "client/src/steady_clock.hpp"
#include "shm/layout/mapping.hpp"

namespace allot::detail {

struct Unwritten;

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
  void make_way();
  // Whether some operation in it, of any process, may never have reached the ledger.
  [[nodiscard]] bool has_unwritten() const;
  [[nodiscard]] Unwritten unwritten() const;
  // True only at the first call.
  bool mark_loss() { return !is_loss_marked_.exchange(true); }
  // In a forked child, which must not keep its parent's session alive.
  void disown() { lock_ = shm::Descriptor(); }

 private:
  [[nodiscard]] bool is_given_up() const;

  shm::Mapping mapping_;
  shm::Descriptor lock_;
  SteadyClock clock_;
  shm::Holder holder_;
  std::atomic<bool> is_loss_marked_ = false;
  std::atomic<std::shared_ptr<const Unwritten>> saved_;  // before its memory was given up
};

}  // namespace allot::detail
