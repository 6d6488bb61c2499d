// One attempt at a reserve or a consume: precheck, open, take, decide, publish.
//
// The precheck turns the call into a flat list of steps, each with the word that it expects and the word that
// it will write. Little overlaps a CAS, so the CASes then run with next to nothing between them. A step whose
// CAS is lost, or whose effective limit was shut, is taken in place by the full rules.
//
// 1. A word that was loaded before the entry opened needs no look at `revoked`: a takeover comes after that,
//    and its fence fails the CAS.
// 2. A consume takes straight into `committed`. It has no slot, so the CAS on its entry is its decision.
//
// A death before the entry opens leaves nothing. A death after it leaves an entry that names every counter,
// slot and chain that was touched, and the daemon takes it over.
//
// Tolerated race: an attempt may be refused over units that another has taken and is about to give back.
#pragma once

#include <span>

#include "shm/ops/keys.hpp"
#include "shm/ops/step.hpp"

namespace allot::shm {

struct ReserveTerms {
  std::uint64_t ttl_ms;
  const KeyClaim* key = nullptr;
  KeyUse key_use = KeyUse::reserve;
  bool bound = false;
  bool called = false;
};

struct Grant {
  HoldId id;
  std::uint64_t version;
  std::array<Tightest, kMaxItems> tightest;  // one for each demand on a quota
};

// Only the part that the result calls for is filled: `grant` for ok, `search` for key_found, and
// `level_refusal` for a level's refusal.
struct Attempt {
  Grant grant;
  KeySearch search;
  LevelRefusal level_refusal;
};

// There are 1 to kMaxItems demands, of which any on prices come last. Amounts are at most kMaxAmount and the
// TTL at most kMaxTtlMs.
ResultCode try_reserve(JournalWriter& writer, std::span<const BoundDemand> demands, const ReserveTerms& terms,
                       Now now, Attempt& out);
// Of the terms, only `called` applies. The grant has no id.
ResultCode try_consume(JournalWriter& writer, std::span<const BoundDemand> demands, const ReserveTerms& terms,
                       Now now, Attempt& out);

}  // namespace allot::shm
