// Walks each lane from where the last walk stopped, and hands its entries to the bookkeeper in order.
#pragma once

#include "daemon/engine/drain/bookkeeper.hpp"

namespace allot::engine {

class Drain {
 public:
  Drain(Context& context, Lanes& lanes, Activity& activity, const Counters& counters, Recount& recount,
        KeyKeeper& keys, Bookkeeper& bookkeeper)
      : context_(context),
        lanes_(lanes),
        activity_(activity),
        counters_(counters),
        recount_(recount),
        keys_(keys),
        bookkeeper_(bookkeeper) {}

  // A bounded walk over every lane. Returns how many words it drained.
  std::uint64_t run();
  // The lane's owner is dead or revoked for good, so an entry that it has open is not waited for.
  void abandon(std::uint32_t lane) {
    watches_.resize(lanes_.used());
    watches_[lane].abandoned_at = context_.segment.lanes[lane].open.load();
  }
  // Whether the last walk left entries that were published.
  [[nodiscard]] bool behind() const { return behind_; }

 private:
  struct Watch {
    std::uint64_t open_at = 0;  // the operation that was last seen open, and since when
    std::uint64_t open_since_ms = 0;
    std::uint64_t abandoned_at = 0;
    // While an ending waits for its reserve: all that was open when it began to.
    std::optional<Barrier> stalled_behind;
    std::optional<std::pair<std::size_t, std::uint64_t>>
        stalled_progress;  // marks left, and their lanes' positions
  };

  std::uint64_t walk(std::uint32_t lane, std::uint64_t position);
  bool is_overdue(std::uint32_t lane, std::uint64_t open);
  // Returns where the entry ends, or `position` if it must stay.
  std::uint64_t drain_entry(std::uint32_t lane, std::uint64_t position, shm::JournalWord* page,
                            std::uint64_t end, bool published);
  bool take_over_and_book(std::uint32_t lane);
  bool accept(std::uint32_t lane, Booking booking);
  void stall(std::uint32_t lane);

  Context& context_;
  Lanes& lanes_;
  Activity& activity_;
  const Counters& counters_;
  Recount& recount_;
  KeyKeeper& keys_;
  Bookkeeper& bookkeeper_;
  std::vector<Watch> watches_;
  const Fences no_fences_;
  Operation operation_{};
  bool behind_ = false;
};

}  // namespace allot::engine
