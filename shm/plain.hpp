// The short way through a reserve and an ending, for one quota of up to four levels with no rate.
//
// Nothing overlaps a CAS, so what an operation costs is what lies between its CASes. Here nothing does: each
// word is loaded and noted before the entry opens. A takeover comes after that, and so fences every one of
// those CASes without being asked. The first CAS that fails hands the open operation to the long way.
//
// Both ways answer `retry` for whatever is not plain, and the caller then takes the long way. They follow
// paths without bounds checks, so they are for clients; the daemon trusts no path.
#pragma once

#include "shm/ending.hpp"
#include "shm/plain_path.hpp"
#include "shm/reserve.hpp"

namespace allot::shm {

// The longest entries of a plain reserve and its ending.
inline constexpr std::uint64_t kPlainPairWords = 2 * kOperationWords + kKeyWords + 5 + 2 * plain::kMaxLength;

namespace plain {

// These two read the operation back from its entry, so that the short way need not keep it for them.
// The first takes the levels from `taken` on, unless `so_far` says that it has lost.
std::optional<Grant> hand_over(Journal& journal, std::uint64_t size, Route route, Verdict so_far,
                               unsigned taken, std::uint64_t available);
// Gives back at `depth` and above, and publishes. Returns whether others wait there.
bool step_back_again(Journal& journal, std::uint64_t size, unsigned depth);

// For a gate that is shut at `first`. Where a gate is the limit itself, a refusal needs none of the other
// rules.
ALLOT_INLINE Verdict refuse(const Segment& segment, const Demand& demand, unsigned first, Now now,
                            Obstacle& out) {
  const Shape shape = demand.route.shape();
  const Record& leaf = segment.records[demand.quota];
  std::int64_t wait_ms = 0;
  for (unsigned depth = first; shape.bits >> 2 * depth != 0; ++depth) {
    if (shape.at(depth) == Kind::none) continue;
    const std::uint32_t index = leaf.path[depth].peek();
    const Record& record = segment.records[index];
    const std::int64_t window_ms = until_next_window_ms(segment, record, now);
    const std::uint64_t used = Counter{record.counter.load()}.used();
    const std::uint64_t gate = record.gate.load();
    if (used + demand.amount < gate) {
      if (depth == first) return Verdict::retry;
      continue;
    }
    const std::uint64_t limit = record.limit.load();
    if (window_ms < 0 || gate != limit + 1 || demand.amount > limit ||
        Route{record.route.load()}.has(Route::kShadow | Route::kLent | Route::kShared))
      return Verdict::retry;
    if (depth == first) {
      out.record = index;
      out.available = limit - std::min(limit, used);
    }
    wait_ms = std::max(wait_ms, window_ms);
  }
  if (leaf.route.load() != demand.route.bits) return Verdict::retry;
  out.verdict = Verdict::over_limit;
  out.depth = static_cast<std::uint8_t>(first);
  if (wait_ms != 0) out.retry_after_us = wait_ms * 1000;
  return Verdict::over_limit;
}

template <class Path>
ALLOT_INLINE Verdict reserve(Journal& journal, const Demand& demand, const Terms& terms, Now now,
                             Attempt& out) {
  const Segment& segment = journal.segment();
  const bool keyed = terms.key != nullptr;
  Path path(demand.route.shape());
  const std::uint64_t size = first_item_word(terms) + 2 + path.length();
  if (!journal.is_stocked(size, keyed) || (keyed && segment.header->keys_full.peek() != 0)) [[unlikely]] {
    return Verdict::retry;
  }
  JournalWord* const words = journal.next_entry(size);
  JournalWord* const item = words + first_item_word(terms);
  const Record& leaf = segment.records[demand.quota];
  auto available = INT64_MAX;
  std::uint64_t version = 0;
  unsigned reached = 0;
  const bool gates_are_open = path.all([&](auto depth) ALLOT_LAMBDA {
    reached = depth;
    const Level& level = path.load(segment, demand.item(), depth);
    const std::uint64_t used = level.used() + demand.amount;
    if (used >= level.record->gate.load()) [[unlikely]] {
      return false;
    }
    available = std::min(available, static_cast<std::int64_t>(level.record->limit.peek() - used));
    item[2 + depth].put(level.note());
    if (path.is_leaf(depth))
      version = Path::kSharded && level.record != &leaf ? leaf.version()
                                                        : leaf.widen(level.next_version(), leaf.bucket);
    return true;
  });
  if (!gates_are_open) [[unlikely]] {
    return keyed || Path::kSharded ? Verdict::retry : refuse(segment, demand, reached, now, out.obstacle);
  }
  ChainHead chain{};
  if ((leaf.route.load() != demand.route.bits && in_place(Safeguard::route_check)) ||
      (keyed && !is_plainly_new(segment, terms.key->key, chain))) [[unlikely]] {
    return Verdict::retry;
  }
  asm("" : "+r"(version));  // now, or the compiler keeps three inputs across the CASes in place of one result
  out.grant.version = version;
  out.grant.available = std::max<std::int64_t>(available, 0);
  const Demand known{demand.quota, {path.shape().bits}, demand.amount, demand.shard};
  item[0].put(known.item().target());
  item[1].put(demand.amount);
  const auto [operation, id, key_node, items] =
      open_reserve(journal, std::span<const Demand, 1>(&known, 1), terms, now, words, size);
  out.grant.id = id;

  bool linked = true;
  if (keyed) {
    segment.key_nodes[key_node].next.store(chain.first());
    linked = segment.chain_of(terms.key->key).replace(chain.bits, chain.next(key_node + 1).bits);
  }
  unsigned taken = 0;
  const Step step = Step::taking(demand.amount);
  const bool took_all = linked && path.all([&](auto depth) ALLOT_LAMBDA {
    if (!path[depth].add(step, now)) return false;
    taken = depth + 1;
    return true;
  });
  if (took_all && !journal.is_revoked() && decide_reserve(segment, out.grant.id, terms)) [[likely]] {
    journal.opened(size).publish(Result::won);
    return Verdict::ok;
  }
  const std::optional<Grant> grant =
      hand_over(journal, size, demand.route, linked && !took_all ? Verdict::ok : Verdict::retry, taken,
                out.grant.available);
  if (!grant) return Verdict::retry;
  out.grant = *grant;
  return Verdict::ok;
}

template <class Path>
ALLOT_INLINE Verdict end(Journal& journal, const HoldId& id, const Ending& ending, Now now, SlotWord held,
                         const Item& item, Ended& out) {
  const Segment& segment = journal.segment();
  const std::uint64_t used = ending.state != State::committed ? 0
                             : ending.amounts.empty()         ? item.amount
                                                              : ending.amounts[0];
  Path path(item.shape);
  const std::uint64_t size = kOperationWords + 3 + path.length();
  if (used > item.amount || !journal.fits(size)) [[unlikely]] {
    return Verdict::retry;
  }
  JournalWord* const words = journal.next_entry(size);
  JournalWord* const notes = fill_ending_item(fill_ending_timing(words, id, now), item, used);
  path.all([&](auto depth) ALLOT_LAMBDA {
    notes[depth].put(path.load(segment, item, depth).note() << 32);
    return true;
  });
  const std::uint64_t number =
      journal.open(words, EntryHead::of(EntryKind::ending, size, id.slot, 1).with(ending.state), size)
          .number();

  const SlotWord ended = SlotWord::ended(id.generation, ending.state, journal.lane_index(), number, used);
  if (journal.is_revoked() || !segment.slots[id.slot].word.replace(held.bits, ended.bits)) [[unlikely]] {
    journal.opened(size).publish(Result::lost);
    return Verdict::retry;
  }
  unsigned reached = 0;
  unsigned waiting = 0;
  const bool whole = path.template all<true>([&](auto depth) ALLOT_LAMBDA {
    reached = depth;
    if (!path[depth].add(Step::giving_back(item.amount, path.shape().at(depth) == Kind::capacity ? used : 0),
                         now))
      return false;
    waiting |= path[depth].record->queue_length.peek();
    return true;
  });
  if (whole) [[likely]] {
    journal.opened(size).publish(Result::won);
  } else if (step_back_again(journal, size, reached)) {
    waiting = 1;
  }
  out.others_wait = waiting != 0;
  return Verdict::ok;
}

}  // namespace plain

// `Sharded` says whether the demand, or the hold, names a shard.
template <bool Sharded = false>
ALLOT_INLINE Verdict try_plain_reserve(Journal& journal, const Demand& demand, const Terms& terms, Now now,
                                       Attempt& out) {
  if (!journal.segment().header->live_at(now.ms)) [[unlikely]] {
    return Verdict::no_daemon;
  }
  return plain::with_path<Sharded>(demand.route.shape(),
                                   [&]<class Path>(std::type_identity<Path>) ALLOT_LAMBDA {
                                     return plain::reserve<Path>(journal, demand, terms, now, out);
                                   });
}

template <bool Sharded = false>
ALLOT_INLINE Verdict try_plain_end(Journal& journal, const HoldId& id, const Ending& ending, Now now,
                                   Ended& out) {
  const std::span<Slot> slots = journal.segment().slots;
  if (id.slot >= slots.size() || ending.amounts.size() > 1 || ending.only_if_due) [[unlikely]] {
    return Verdict::retry;
  }
  // The word may be torn, which fails its CAS. Its high half is read again, as a reused slot has other items.
  const Slot& slot = slots[id.slot];
  const std::uint64_t high = slot.word.high();
  const SlotWord held{u128{high} << 64 | slot.word.low()};
  const Item item = slot.items[0].load();
  if (high >> 28 != (std::uint64_t{id.generation} << 4 | static_cast<unsigned>(State::held)) ||
      slot.stamp.load() != SlotStamp::of(id.created_ms, 1).bits || slot.word.high() != high ||
      (item.shard != 0) != Sharded) [[unlikely]] {
    return Verdict::retry;
  }
  return plain::with_path<Sharded>(item.shape, [&]<class Path>(std::type_identity<Path>) ALLOT_LAMBDA {
    return plain::end<Path>(journal, id, ending, now, held, item, out);
  });
}

}  // namespace allot::shm
