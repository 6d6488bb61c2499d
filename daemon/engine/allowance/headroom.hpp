// A quota that may use less than its limit grants only up to a ceiling. A strict one's is a step ahead of its
// usage and already on disk; lent and sharded ones are handed on to Allowances and Shards.
//
// 1. The ceiling that clients see is never above the one that a power loss would leave in the ledger: a
//    higher one is published after its sync, and a lower one is recorded after it is published.
// 2. When a segment is lost, all that lay under the ceiling counts as committed.
#pragma once

#include "daemon/engine/allowance/allowances.hpp"
#include "daemon/engine/allowance/shards.hpp"
#include "daemon/engine/policy/windows.hpp"

namespace allot::engine {

class Headroom {
 public:
  Headroom(Context& context, Counters& counters, Quotas& quotas, Allowances& allowances, Shards& shards)
      : context_(context), counters_(counters), quotas_(quotas), allowances_(allowances), shards_(shards) {}

  // Keeps about one step above the quota's usage, and room for a request of `wanted`.
  void review(std::uint32_t quota, std::uint64_t wanted = 0);
  // At a start, when all that the ledger state says is durable.
  void publish_recovered(std::uint32_t quota);
  void charge_for_lost_segment(Windows& windows);

 private:
  void review_strict(std::uint32_t quota, std::uint64_t wanted);
  void publish(std::uint32_t quota, std::uint64_t ceiling);

  Context& context_;
  Counters& counters_;
  Quotas& quotas_;
  Allowances& allowances_;
  Shards& shards_;
  absl::flat_hash_map<std::uint32_t, unsigned> raising_;
};

}  // namespace allot::engine
