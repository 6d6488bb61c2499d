// The daemon's end of the key table: it writes endings into nodes, and unlinks those that lost or have passed
// their retention. A node is unlinked before the frame that says so and reused only after it, so whatever a
// restart finds linked is in the books or in a lane.
#pragma once

#include "daemon/engine/supply.hpp"

namespace allot::engine {

class KeyKeeper {
 public:
  KeyKeeper(Context& context, Stockroom& nodes) : context_(context), nodes_(nodes) {}

  // Fills a new segment from the books.
  void restore();
  // In a segment that an earlier daemon left, which may have died between an unlink and its bump.
  void fence_all();

  void on_grant(std::uint32_t node) { nodes_.keep(node); }
  void on_ending(std::uint32_t node, shm::State ending, std::uint64_t deadline_ms) const;
  void on_loss(std::uint32_t node, shm::Digest key);
  void fence(shm::Digest key) const { bump(context_.segment.chain_of(key)); }

  // Returns whether more are due.
  bool forget_old();

 private:
  static void bump(shm::Shared<std::uint64_t>& chain);
  void unlink(std::uint32_t node, shm::Digest key);

  Context& context_;
  Stockroom& nodes_;
};

}  // namespace allot::engine
