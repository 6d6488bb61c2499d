// Decides which sleeping threads may try again. It keeps no queue: each pass sorts the journals that are
// waiting, so a restart or a death loses nothing.
//
// A level that is too full for a waiter is closed to all who come after it, newcomers included, so a large
// request is not starved by small ones.
#pragma once

#include "daemon/engine/policy/shares.hpp"

namespace allot::engine {

class WaitQueue {
 public:
  WaitQueue(Context& context, Journals& journals, Quotas& quotas, Shares& shares)
      : context_(context),
        journals_(journals),
        quotas_(quotas),
        shares_(shares),
        called_(context.segment.identity.geometry.journals) {}

  // Returns how soon time alone could change the answer.
  std::optional<std::uint64_t> run();

 private:
  struct Waiter {
    std::uint32_t journal;
    bool called;
    absl::InlinedVector<shm::Item, 1> items;
    std::uint32_t child = shm::kNone;  // its quota under the shared level that it competes for
    std::uint64_t cost = 0;
    // The order of service.
    int rank = 0;
    bool over_share = false;
    double service = 0;
    std::uint64_t ticket;
  };
  // What a child has had of its parent, for each unit of weight, since it began to compete.
  struct Service {
    double received;
    std::uint64_t seen_ms;
  };
  struct Call {
    std::uint64_t ticket = 0;
    std::uint64_t at_ms = 0;
  };
  struct Level {
    std::uint64_t promised = 0;
    std::uint16_t waiting = 0;
    bool closed = false;
  };

  std::vector<Waiter> gather();
  [[nodiscard]] bool is_current(const Waiter& waiter) const;
  void find_contest(Waiter& waiter);
  void accrue_service();
  Service& service_of(std::uint32_t child);
  void sort(std::vector<Waiter>& waiters);
  // The level that the waiter must wait at, or kNone.
  std::uint32_t blocker_of(const Waiter& waiter);
  void promise(const Waiter& waiter);
  void call(const Waiter& waiter);
  void publish_lengths();

  Context& context_;
  Journals& journals_;
  Quotas& quotas_;
  Shares& shares_;
  std::vector<Call> called_;
  std::map<std::uint32_t, Service> services_;
  std::uint64_t accrued_us_ = 0;
  std::map<std::uint32_t, Level> levels_;
  std::vector<std::uint32_t> queued_;
  std::optional<std::uint64_t> again_in_us_;
};

}  // namespace allot::engine
