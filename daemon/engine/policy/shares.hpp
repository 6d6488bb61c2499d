// Works out each child's share of a parent while they compete for it. The result is two numbers in the
// parent's record, a share for each unit of weight and the priority that it applies to; clients only read
// them.
//
// A child that the parent has lately refused wants all that it can get. Any other wants what it has lately
// used, so the rest of its share is lent to its siblings.
#pragma once

#include <absl/container/btree_map.h>

#include <map>

#include "daemon/engine/policy/quotas.hpp"

namespace allot::engine {

class Shares {
 public:
  Shares(Context& context, Quotas& quotas) : context_(context), quotas_(quotas) {}

  void on_activity(std::uint32_t child) { contender(child); }
  void on_refusal(std::uint32_t child);
  void run();

  // What `child` has of its shared parent, by the ledger state.
  [[nodiscard]] std::uint64_t usage(std::uint32_t parent, std::uint32_t child) const;

 private:
  struct Contender {
    std::uint64_t hungry_until_ms = 0;
    std::uint64_t peak = 0;
    std::uint64_t peak_until_ms = 0;
    double lead = 0;  // unit-milliseconds above its share, since it began to compete
    std::uint64_t led_until_ms = 0;
  };
  using Family = absl::btree_map<std::uint32_t, Contender>;

  Contender* contender(std::uint32_t child);
  void observe(std::uint32_t parent, std::uint32_t child, Contender& contender) const;
  void track_lead(std::uint32_t parent, std::uint32_t child, Contender& contender);
  void set_ahead(std::uint32_t child, bool ahead);
  void divide(std::uint32_t parent, Family& family);

  Context& context_;
  Quotas& quotas_;
  std::map<std::uint32_t, Family> families_;
  std::map<std::uint32_t, std::uint64_t> competing_until_ms_;
  std::uint64_t next_run_ms_ = 0;
};

}  // namespace allot::engine
