// Lends a sharded quota's room to its shards, and gathers it again near the limit.
//
// 1. A shard's claim is its allowance or, if that is lower, what it used once the lower one was fenced.
// 2. The quota's own counter may use the limit less those claims. Room moves by lowering one side, fencing
//    and reading it, and only then raising the other.
//
// Tolerated race: a charge on one counter does not stop the others until the next review.
#pragma once

#include "daemon/engine/policy/quotas.hpp"

namespace allot::engine {

class Shards {
 public:
  Shards(Context& context, Counters& counters, Quotas& quotas)
      : context_(context), counters_(counters), quotas_(quotas) {}

  // With `gather`, a reserve has found too little room on the quota's own counter.
  void review(std::uint32_t quota, bool gather);
  // At a start, before the quota is published: nothing is granted until the first review.
  void close(std::uint32_t quota);

 private:
  void set_claims(std::uint32_t quota, std::uint64_t claims);

  Context& context_;
  Counters& counters_;
  Quotas& quotas_;
  absl::flat_hash_map<std::uint32_t, std::uint64_t> gathered_until_ms_;
};

}  // namespace allot::engine
