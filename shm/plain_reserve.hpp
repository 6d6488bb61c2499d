// The short way through a reserve, for one quota of up to four levels with no rate. It writes the words that
// reserve.hpp does, and a death leaves the same behind.
//
// Little overlaps a CAS, so what an operation costs is what lies between its CASes. Here nothing does: each
// word is loaded and noted before the entry opens. A takeover comes after that, and so fences every one of
// those CASes without being asked. The first CAS that fails hands the open operation to the long way.
//
// It answers `retry` for whatever is not plain, and the caller then takes the long way. It follows paths
// without bounds checks, so it is for clients; the daemon trusts no path.
#pragma once

#include <utility>

#include "shm/plain_path.hpp"
#include "shm/reserve.hpp"

namespace allot::shm::plain {

// The longest entries of a reserve and its ending. The daemon books them fastest from one page.
inline constexpr std::uint64_t kPairWords = 2 * kOperationWords + kKeyWords + 5 + 2 * kMaxLength;

// Takes the levels from `taken` on, unless `so_far` says that the reserve has lost. It reads the operation
// back from its entry, so that the short way need not keep it.
std::optional<Grant> hand_over(Journal& journal, std::uint64_t size, Route route, Verdict so_far,
                               unsigned taken, std::uint64_t available);

// Whether a shut gate is a refusal, with no other rule to ask.
ALLOT_INLINE bool is_last_word(const Record& record, std::uint64_t gate, std::uint64_t limit) {
  return gate == limit + 1 && !Route{record.route.load()}.has(Route::kShadow | Route::kLent | Route::kShared);
}

// The look alone, for a path without shards: `over_limit` if each shut gate is the last word, and ok if none
// is shut.
template <class Path>
ALLOT_INLINE Verdict look(const Segment& segment, const Demand& demand, Now now, Obstacle& out) {
  Path path(segment, demand.item());
  bool refused = false;
  std::int64_t wait_ms = 0;
  const bool is_plain = path.all([&](auto depth) ALLOT_LAMBDA {
    const Level& level = path.load(depth);
    const Record& record = *level.record;
    const std::uint64_t used = level.used(record.counter.low());
    const std::uint64_t gate = record.gate.load();
    if (used + demand.amount < gate) return true;
    const std::int64_t window_ms = until_next_window_ms(segment, record, now);
    // A counter that is unchanged now was neither torn, nor emptied before its new window was read.
    if (record.counter.high() != level.high) return false;
    const std::uint64_t limit = record.limit.load();
    if (!std::exchange(refused, true)) {
      out.depth = depth;
      out.record = path.index_at(depth);
      out.available = limit - std::min(limit, used);
    }
    wait_ms = std::max(wait_ms, window_ms);
    return window_ms >= 0 && demand.amount <= limit && is_last_word(record, gate, limit);
  });
  if (!is_plain || path.leaf().route.load() != demand.route.bits) return Verdict::retry;
  if (wait_ms != 0) out.retry_after_us = wait_ms * 1000;
  return out.verdict = refused ? Verdict::over_limit : Verdict::ok;
}

// `promise` is given the grant before the first CAS, so that none of it is kept across them. The last that it
// was given stands if the verdict is ok. `over_limit` says only that `look` is likely to refuse, and
// `no_journal` asks for Journal::restock.
template <class Path, class Promise>
ALLOT_INLINE Verdict reserve(Journal& journal, const Demand& demand, const Terms& terms, Now now,
                             Promise promise) {
  const Segment& segment = journal.segment();
  const bool keyed = terms.key != nullptr;
  if (!segment.header->live_at(now.ms)) [[unlikely]] {
    return Verdict::no_daemon;
  }
  if (!journal.is_stocked(kPairWords, keyed)) [[unlikely]] {
    return Verdict::no_journal;
  }
  JournalWord* const words = journal.next_entry();
  JournalWord* const item = words + first_item_word(terms);
  Path path(segment, demand.item());
  std::array<std::uint64_t, Path::kLength> lows{};
  auto available = INT64_MAX;
  std::uint64_t version = 0;
  Verdict if_shut = Verdict::retry;
  const bool gates_are_open = path.all([&](auto depth) ALLOT_LAMBDA {
    const Level& level = path.load(depth);
    // The halves may be torn, which fails the CAS that they are for.
    lows[depth] = level.record->counter.low();
    const std::uint64_t used = level.used(lows[depth]) + demand.amount;
    if (const std::uint64_t gate = level.record->gate.load(); used >= gate) [[unlikely]] {
      if (is_last_word(*level.record, gate, level.record->limit.peek())) if_shut = Verdict::over_limit;
      return false;
    }
    available = settled(std::min(available, static_cast<std::int64_t>(level.record->limit.peek() - used)));
    item[2 + depth].put(level.take_note());
    if (const Record& leaf = path.leaf(); path.is_leaf(depth))
      version = Path::kSharded && level.record != &leaf
                    ? leaf.version()
                    : settled(leaf.widen(level.next_version(), leaf.bucket));
    return true;
  });
  if (!gates_are_open) [[unlikely]] {
    return if_shut;
  }
  ChainHead chain{};
  if ((path.leaf().route.load() != demand.route.bits && in_place(Safeguard::route_check)) ||
      (keyed && (segment.header->keys_full.peek() != 0 || !is_plainly_new(segment, terms.key->key, chain))))
      [[unlikely]] {
    return Verdict::retry;
  }
  const std::uint64_t size = first_item_word(terms) + 2 + path.length();
  const Demand known{demand.quota, {path.item().shape.bits}, demand.amount, path.item().shard};
  item[0].put(known.item().target());
  item[1].put(demand.amount);
  Journal::prefetch_after(words, size);
  // Not const, or GCC 12 would keep it in memory.
  OpenReserve open =
      open_reserve(journal, std::span<const Demand, 1>(&known, 1), terms, now, words, size, Result::won);
  available = std::max<std::int64_t>(available, 0);
  promise(Grant{open.id, version, static_cast<std::uint64_t>(available)});

  bool linked = true;
  if (keyed) {
    segment.key_nodes[open.key_node].next.store(chain.first());
    linked = segment.chain_of(terms.key->key).replace(chain.bits, chain.next(open.key_node + 1).bits);
  }
  unsigned taken = 0;
  const Step step = Step::taking(demand.amount);
  const bool took_all = linked && path.all([&](auto depth) ALLOT_LAMBDA {
    taken = depth;
    return path[depth].add(lows[depth], step, now);
  });
  if (took_all && !journal.is_revoked() && decide_reserve(open, terms)) [[likely]] {
    journal.publish_as_opened();
    return Verdict::ok;
  }
  const std::optional<Grant> grant =
      hand_over(journal, size, demand.route, linked && !took_all ? Verdict::ok : Verdict::retry,
                took_all ? path.length() : taken, available);
  if (!grant) return Verdict::retry;
  promise(*grant);
  return Verdict::ok;
}

}  // namespace allot::shm::plain
