// Hands a dead process's journals and blocks back. This is the only thing that needs proof of death.
#pragma once

#include "daemon/engine/drain/drain.hpp"

namespace allot::engine {

class Sessions {
 public:
  Sessions(Context& context, Journals& journals, Drain& drain, FreeLists& free_lists)
      : context_(context), journals_(journals), drain_(drain), free_lists_(free_lists) {}

  // Asks after the owners of a few journals, and of those that are waiting; of all, if a thread has found no
  // journal.
  void check();
  void on_death(std::uint32_t journal);
  // Frees the dead journals that have been drained.
  void reclaim();

  [[nodiscard]] bool is_dead(std::uint32_t journal) const { return dead_.contains(journal); }
  [[nodiscard]] bool any_dead() const { return !dead_.empty(); }
  // The processes that have a journal.
  std::size_t count_clients();

 private:
  void check(std::uint32_t journal);

  Context& context_;
  Journals& journals_;
  Drain& drain_;
  FreeLists& free_lists_;
  std::set<std::uint32_t> dead_;
  std::uint32_t next_ = 0;
  Every waiters_{50};
};

}  // namespace allot::engine
