// Hands a dead process's lanes and blocks back. This is the only thing that needs proof of death.
#pragma once

#include "daemon/engine/drain/drain.hpp"

namespace allot::engine {

class Sessions {
 public:
  Sessions(Context& context, Lanes& lanes, Drain& drain, Supply& supply)
      : context_(context), lanes_(lanes), drain_(drain), supply_(supply) {}

  // Asks after the owners of a few lanes, and of those that are waiting; of all, if a thread has found no
  // lane.
  void check();
  void on_death(std::uint32_t lane);
  // Frees the dead lanes that have been drained.
  void reclaim();

  [[nodiscard]] bool is_dead(std::uint32_t lane) const { return dead_.contains(lane); }
  [[nodiscard]] bool any_dead() const { return !dead_.empty(); }
  // The processes that have a lane.
  std::size_t count_clients();

 private:
  void check(std::uint32_t lane);

  Context& context_;
  Lanes& lanes_;
  Drain& drain_;
  Supply& supply_;
  std::set<std::uint32_t> dead_;
  std::uint32_t next_ = 0;
  Every waiters_{50};
};

}  // namespace allot::engine
