// The short way through a reserve and an ending, for one quota of up to four levels with no rate.
//
// Nothing overlaps a CAS, so what an operation costs is what lies between its CASes. Here nothing does: each
// word is loaded and noted before the entry opens. A takeover comes after that, and so fences every one of
// those CASes without being asked. The first CAS that fails hands the open operation to the long way.
//
// Both functions answer `retry` for whatever is not plain, and the caller then takes the long way.
#pragma once

#include "shm/ending.hpp"
#include "shm/reserve.hpp"

namespace allot::shm {
namespace plain {

// The records and words of one path. Its loops are written out at compile time, and it is never copied or
// passed on, so that the compiler can keep each member apart.
template <unsigned Length>
struct Path {
  std::array<Record*, Length> records;
  std::array<std::uint64_t, Length> lows;
  std::array<std::uint64_t, Length> highs;
  Shape shape;

  // Shows `visit` each depth until it returns false.
  template <bool LeafFirst = false, class Visit>
  ALLOT_INLINE static bool each(Visit visit) {
    return [&]<unsigned... Step>(std::integer_sequence<unsigned, Step...>) ALLOT_LAMBDA {
      return (visit(std::integral_constant<unsigned, LeafFirst ? Length - 1 - Step : Step>()) && ...);
    }(std::make_integer_sequence<unsigned, Length>());
  }
  // The same for each depth that has a quota.
  template <bool LeafFirst = false, class Visit>
  ALLOT_INLINE bool all(Visit visit) const {
    return each<LeafFirst>([&](auto depth) ALLOT_LAMBDA {
      return (depth != Length - 1 && shape.at(depth) == Kind::none) || visit(depth);
    });
  }

  // A bare prefix has a record too, and loading it is cheaper than asking.
  template <bool Sharded>
  ALLOT_INLINE Path(const Segment& segment, const Item& item, std::bool_constant<Sharded> /*unused*/)
      : shape(item.shape) {
    Record* const first = segment.records.data();
    Record& leaf = first[item.quota];
    each([&](auto depth) ALLOT_LAMBDA {
      records[depth] = Sharded               ? &segment.counted_at(item, depth)
                       : depth == Length - 1 ? &leaf
                                             : first + leaf.path[depth].peek();
      // The pair may be torn, which fails the CAS that it is for.
      highs[depth] = records[depth]->counter.high();
      lows[depth] = records[depth]->counter.low();
      return true;
    });
  }

  [[nodiscard]] ALLOT_INLINE std::uint64_t used(unsigned depth) const {
    return (lows[depth] & kMaxAmount) + (lows[depth] >> 48) + ((highs[depth] & 0xffff'ffff) << 16);
  }
  [[nodiscard]] ALLOT_INLINE std::uint32_t next_version(unsigned depth) const {
    return static_cast<std::uint32_t>(highs[depth] >> 32) + 1;
  }
  [[nodiscard]] ALLOT_INLINE std::uint64_t note(unsigned depth) const {
    return Note::of(next_version(depth)).bits;
  }
  [[nodiscard]] ALLOT_INLINE bool add(unsigned depth, u128 step) const {
    const u128 seen = u128{highs[depth]} << 64 | lows[depth];
    return __builtin_expect(records[depth]->counter.replace(seen, seen + step), true);
  }
};

// By value and member by member, so that only the rare branch that calls it puts these in memory.
[[gnu::noinline]] inline std::optional<Grant> hand_over(const Journal& journal, JournalWord* words,
                                                        std::uint64_t number, std::uint64_t route,
                                                        std::uint64_t target, std::uint64_t amount,
                                                        std::uint64_t ttl_ms, std::uint32_t generation,
                                                        std::uint64_t now_ms, Verdict so_far, unsigned taken,
                                                        std::uint64_t available) {
  if (so_far == Verdict::ok) Backoff().wait();
  const EntryHead head{words[0].peek()};
  const OpenReserve open{{journal.lane(), words, head, number},
                         {head.slot(), generation, now_ms},
                         kNone,
                         words + kOperationWords + (head.keyed() ? kKeyWords : 0)};
  const Item item = Item::of(target, amount);
  const Demand demand{item.quota, {route}, amount, item.shard};
  Grant grant{.available = available};
  const Verdict verdict =
      finish_reserve(journal.segment(), open, {&demand, 1}, {ttl_ms}, {now_ms, 0}, so_far, taken, grant);
  return verdict == Verdict::ok ? std::optional(grant) : std::nullopt;
}

[[gnu::noinline]] inline bool step_back_again(const Journal& journal, std::uint64_t number, WideWord& counter,
                                              JournalWord& notes, std::uint64_t reserved,
                                              std::uint64_t committed) {
  Backoff().wait();
  return step_back({journal.lane(), nullptr, {}, number}, counter, notes, reserved, committed);
}

// Where the gate is the limit itself, the refusal needs none of the other rules.
template <unsigned Length>
ALLOT_INLINE Verdict refuse(const Segment& segment, const Demand& demand, const Path<Length>& path, Now now,
                            Obstacle& out) {
  unsigned first = Length;
  std::uint64_t available = 0;
  std::uint64_t wait_us = 0;
  const bool is_plain = path.all([&](auto depth) ALLOT_LAMBDA {
    const Record& record = *path.records[depth];
    const std::int64_t window_ms = until_next_window_ms(segment, record, now);
    const Counter counter{record.counter.load()};
    const std::uint64_t gate = record.gate.load();
    if (counter.used() + demand.amount < gate) return true;
    const std::uint64_t limit = record.limit.load();
    if (window_ms < 0 || gate != limit + 1 || demand.amount > limit ||
        Route{record.route.load()}.has(Route::kShadow | Route::kLent))
      return false;
    if (first == Length) {
      first = depth;
      available = Standing{limit, counter.used(), 0}.available();
    }
    wait_us = std::max<std::uint64_t>(wait_us, window_ms * 1000);
    return true;
  });
  if (!is_plain || first == Length) return Verdict::retry;
  out.verdict = Verdict::over_limit;
  out.depth = static_cast<std::uint8_t>(first);
  out.record = segment.index_at(demand.quota, first);
  out.available = available;
  if (wait_us != 0) out.retry_after_us = wait_us;
  return Verdict::over_limit;
}

template <unsigned Length, bool Sharded>
ALLOT_INLINE Verdict reserve(Journal& journal, const Demand& demand, const Terms& terms, Now now,
                             Attempt& out) {
  const Segment& segment = journal.segment();
  const bool keyed = terms.key != nullptr;
  KeySearch search;
  if (keyed) {
    search = search_key(segment, terms.key->key, true);
    if (search.verdict != Verdict::ok) return Verdict::retry;
  }
  const Path<Length> path(segment, demand.item(), std::bool_constant<Sharded>());
  const Record& leaf = Sharded ? segment.records[demand.quota] : *path.records[Length - 1];
  std::uint64_t available = UINT64_MAX;
  const bool gates_are_open = path.all([&](auto depth) ALLOT_LAMBDA {
    const std::uint64_t used = path.used(depth) + demand.amount;
    available = std::min(available, Standing{path.records[depth]->limit.peek(), used, 0}.available());
    return __builtin_expect(used < path.records[depth]->gate.load(), true) != 0;
  });
  if (leaf.route.load() != demand.route.bits && in_place(Safeguard::route_check)) [[unlikely]] {
    return Verdict::retry;
  }
  if (!gates_are_open) [[unlikely]] {
    return keyed || Sharded ? Verdict::retry : refuse(segment, demand, path, now, out.obstacle);
  }
  const std::uint64_t size = first_item_word(terms) + 2 + Length;
  if (!journal.has_slot() || (keyed && (segment.header->keys_full.peek() != 0 || !journal.has_key_node())))
      [[unlikely]] {
    return Verdict::retry;
  }
  JournalWord* const words = journal.room(size, Purpose::start);
  if (words == nullptr) [[unlikely]] {
    return Verdict::retry;
  }

  JournalWord* const item = words + first_item_word(terms);
  item[0].put(demand.item().target());
  item[1].put(demand.amount);
  path.each([&](auto depth) ALLOT_LAMBDA {
    item[2 + depth].put(path.note(depth));
    return true;
  });
  const std::uint64_t version = &leaf == path.records[Length - 1]
                                    ? leaf.widen(path.next_version(Length - 1), leaf.bucket)
                                    : leaf.version();
  const OpenReserve open =
      open_reserve(journal, std::span<const Demand, 1>(&demand, 1), terms, now, words, size);
  const Verdict linked =
      keyed ? link_key_node(segment, Operation(open.operation), open.key_node, terms.key->key, search)
            : Verdict::ok;

  unsigned taken = 0;
  const u128 step = taking(demand.amount);
  const bool took_all = linked == Verdict::ok && path.all([&](auto depth) ALLOT_LAMBDA {
    if (!path.add(depth, step)) return false;
    taken = depth + 1;
    return true;
  });
  const bool won = took_all && decide_reserve(segment, open, terms);
  path.all([&](auto depth) ALLOT_LAMBDA {
    if (won || depth < taken) path.records[depth]->updated_ms.put(now.ms);
    return true;
  });
  if (won) [[likely]] {
    open.operation.publish(Result::won);
    out.grant = {open.id, version, available};
    return Verdict::ok;
  }
  const std::optional<Grant> grant = hand_over(
      journal, words, open.operation.number(), demand.route.bits, demand.item().target(), demand.amount,
      terms.ttl_ms, open.id.generation, now.ms, took_all ? Verdict::retry : linked, taken, available);
  if (!grant) return Verdict::retry;
  out.grant = {open.id, grant->version, grant->available};
  return Verdict::ok;
}

template <unsigned Length, bool Sharded>
ALLOT_INLINE Verdict end(Journal& journal, const HoldId& id, const Ending& ending, Now now, SlotWord held,
                         const Item& item, Ended& out) {
  const Segment& segment = journal.segment();
  const std::uint64_t used = ending.state != State::committed ? 0
                             : ending.amounts.empty()         ? item.amount
                                                              : ending.amounts[0];
  constexpr std::uint64_t kSize = kOperationWords + 3 + Length;
  JournalWord* const words = used <= item.amount ? journal.room(kSize, Purpose::finish) : nullptr;
  if (words == nullptr) [[unlikely]] {
    return Verdict::retry;
  }
  const Path<Length> path(segment, item, std::bool_constant<Sharded>());
  JournalWord* const notes = fill_ending_item(fill_ending_timing(words, id, now), item, used);
  path.each([&](auto depth) ALLOT_LAMBDA {
    notes[depth].put(path.note(depth) << 32);
    return true;
  });
  const Operation operation =
      journal.open(EntryHead::of(EntryKind::ending, kSize, id.slot, 1).with(ending.state), kSize);

  const SlotWord ended =
      SlotWord::ended(id.generation, ending.state, journal.lane_index(), operation.number(), used);
  if (operation.revoked() || !segment.slots[id.slot].word.replace(held.bits, ended.bits)) [[unlikely]] {
    operation.publish(Result::lost);
    return Verdict::retry;
  }
  const bool whole = path.template all<true>([&](auto depth) ALLOT_LAMBDA {
    const std::uint64_t committed = item.shape.at(depth) == Kind::capacity ? used : 0;
    return path.add(depth, giving_back(item.amount, committed)) ||
           step_back_again(journal, operation.number(), path.records[depth]->counter, notes[depth],
                           item.amount, committed);
  });
  unsigned waiting = 0;
  path.all([&](auto depth) ALLOT_LAMBDA {
    path.records[depth]->updated_ms.put(now.ms);
    waiting |= path.records[depth]->queue_length.peek();
    return true;
  });
  operation.publish(whole ? Result::won : Result::stopped);
  out.others_wait = waiting != 0;
  return Verdict::ok;
}

// Calls `run` with the shape's length as a constant.
template <class Run>
ALLOT_INLINE Verdict with_length(Shape shape, Run run) {
  if (shape.has_rate()) return Verdict::retry;
  if (shape.bits < 1 << 2) return run(std::integral_constant<unsigned, 1>());
  if (shape.bits < 1 << 4) return run(std::integral_constant<unsigned, 2>());
  if (shape.bits < 1 << 6) return run(std::integral_constant<unsigned, 3>());
  return shape.bits < 1 << 8 ? run(std::integral_constant<unsigned, 4>()) : Verdict::retry;
}

}  // namespace plain

// These two follow paths without bounds checks, so they are for clients; the daemon trusts no path.
// `Sharded` says whether the demand, or the hold, names a shard.
template <bool Sharded = false>
ALLOT_INLINE Verdict try_plain_reserve(Journal& journal, const Demand& demand, const Terms& terms, Now now,
                                       Attempt& out) {
  if (!journal.segment().header->live_at(now.ms)) [[unlikely]] {
    return Verdict::no_daemon;
  }
  return plain::with_length(demand.route.shape(), [&](auto length) ALLOT_LAMBDA {
    return plain::reserve<length, Sharded>(journal, demand, terms, now, out);
  });
}

template <bool Sharded = false>
ALLOT_INLINE Verdict try_plain_end(Journal& journal, const HoldId& id, const Ending& ending, Now now,
                                   Ended& out) {
  HoldView<1> hold;
  if (hold.read(journal.segment(), id) != Verdict::ok || hold.word.state() != State::held ||
      ending.amounts.size() > 1 || ending.only_if_due || (hold.items[0].shard != 0) != Sharded) [[unlikely]] {
    return Verdict::retry;
  }
  return plain::with_length(hold.items[0].shape, [&](auto length) ALLOT_LAMBDA {
    return plain::end<length, Sharded>(journal, id, ending, now, hold.word, hold.items[0], out);
  });
}

}  // namespace allot::shm
