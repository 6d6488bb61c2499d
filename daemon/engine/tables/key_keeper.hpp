// The daemon's end of the keys: it moves each from its slot's chain to the archive, and forgets it after its
// retention. A slot is unlinked before the frame that ends its hold and reused only after it, so whatever a
// restart finds linked is in the ledger state or in a journal.
#pragma once

#include "daemon/engine/tables/growth.hpp"
#include "daemon/engine/tables/key_archivist.hpp"

namespace allot::engine {

class KeyKeeper {
 public:
  KeyKeeper(Context& context, Growth& growth) : context_(context), growth_(growth), archive_(context) {}

  // Fills a new segment from the ledger.
  void restore();
  // In a segment that an earlier daemon left, which may have died between an unlink and its bump.
  void take_up();

  // The work waits a few settlements, for its cache lines to arrive.
  void on_settlement(const shm::KeyClaim& key, const shm::HoldId& id, shm::SlotState settlement);
  // Before the frame ends.
  void finish_settlements();
  // For a reservation that the ledger never had.
  void remember_commit(const shm::KeyClaim& key, const shm::HoldId& id);
  void on_loss(std::uint32_t slot, const shm::KeyClaim& key) { unlink(slot, key); }
  void fence(const shm::KeyClaim& key) const { bump(context_.segment.chain_of(key)); }

  void forget_old();

  // Of holds, and ended.
  [[nodiscard]] std::uint64_t count() const { return archive_.size() + context_.ledger_state.keyed_holds(); }
  // A settlement cannot be refused, so the archive has room for each key that clients could claim before the
  // daemon looks again, with so many slots. False if it cannot grow to that.
  bool make_room(std::uint64_t slots);
  [[nodiscard]] std::uint32_t spare_chunks() const { return spare_chunks_; }

 private:
  struct Settlement {
    shm::KeyClaim key;
    shm::HoldId id;
    shm::SlotState state;
  };

  static void bump(shm::Shared<std::uint64_t>& chain);
  void finish(const Settlement& settlement);
  void unlink(std::uint32_t slot, const shm::KeyClaim& key);
  [[nodiscard]] std::uint64_t retained_since_ms() const;

  Context& context_;
  Growth& growth_;
  KeyArchivist archive_;
  std::array<Settlement, 8> waiting_{};
  std::uint64_t arrived_ = 0;
  std::uint64_t finished_ = 0;
  std::uint32_t spare_chunks_ = 0;
};

}  // namespace allot::engine
