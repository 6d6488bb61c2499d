// Books the commits and releases that clients hand over from the journals of a lost segment.
//
// The ledger keeps how far each journal of such a segment has been booked, so an entry counts once however
// many processes hand it over.
#pragma once

#include "daemon/engine/changes/adjustments.hpp"
#include "daemon/engine/recovery/reaper.hpp"
#include "daemon/engine/tables/key_keeper.hpp"

namespace allot::engine {

struct LostSettlement {
  struct Item {
    std::uint32_t quota;
    std::uint64_t name;  // the low half of its digest
    std::uint64_t used;
    std::uint64_t progress = 0;  // what the hold's expiry has committed already
  };

  std::uint64_t number;
  std::optional<ledger::RecordedId> id;  // none for a consume
  std::vector<Item> items;               // none for a release
  std::optional<shm::KeyClaim> key;      // if the ledger may lack it
};

class LostSettlements {
 public:
  LostSettlements(Context& context, Quotas& quotas, Reaper& reaper, KeyKeeper& keys, Adjustments& adjustments)
      : context_(context), quotas_(quotas), reaper_(reaper), keys_(keys), adjustments_(adjustments) {}

  // Before the next segment starts.
  void note_lost_segment();
  // Nothing unless the segment is among the last that were lost.
  [[nodiscard]] std::optional<std::uint64_t> booked_through(std::uint64_t segment,
                                                            std::uint32_t journal) const;
  void set_booked_through(std::uint64_t segment, std::uint32_t journal, std::uint64_t number);

  // Ends the hold as its owner did, if it still stands.
  shm::ResultCode end(const LostSettlement& settlement);
  // For a commit whose hold has ended otherwise or never reached the ledger. Returns false if it cannot be
  // charged.
  bool charge(const LostSettlement& settlement);

 private:
  static constexpr std::size_t kSegmentsKept = 16;

  Context& context_;
  Quotas& quotas_;
  Reaper& reaper_;
  KeyKeeper& keys_;
  Adjustments& adjustments_;
};

}  // namespace allot::engine
