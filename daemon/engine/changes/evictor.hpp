// Gives back the records of quotas that are idle and empty. One that has any usage is never forgotten.
//
// A candidate's plan is closed and its path fenced; it goes only if it is still empty once every operation
// that was open by then has been booked.
#pragma once

#include "daemon/engine/changes/registry.hpp"

namespace allot::engine {

class Evictor {
 public:
  Evictor(Context& context, Journals& journals, Quotas& quotas, Allowances& allowances, Registry& registry)
      : context_(context),
        journals_(journals),
        quotas_(quotas),
        allowances_(allowances),
        registry_(registry) {}

  void run();

 private:
  [[nodiscard]] bool is_disposable(std::uint32_t quota) const;
  [[nodiscard]] std::vector<std::uint32_t> with_guarantees(std::uint32_t quota) const;
  void finish(const std::vector<std::uint32_t>& closing);

  Context& context_;
  Journals& journals_;
  Quotas& quotas_;
  Allowances& allowances_;
  Registry& registry_;
  std::uint32_t next_ = 0;
  std::uint64_t started_ms_ = 0;
  std::uint64_t short_until_ms_ = 0;
  bool closing_ = false;
};

}  // namespace allot::engine
