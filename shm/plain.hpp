// The short way through a reserve and an ending, for one quota of up to four levels with no rate.
//
// Nothing overlaps a CAS, so what an operation costs is what lies between its CASes. Here nothing does: each
// word is loaded and noted before the entry opens. A takeover comes after that, and so fences every one of
// those CASes without being asked. The first CAS that fails hands the open operation to the long way.
//
// Both functions answer `retry` for whatever is not plain, and the caller then takes the long way.
#pragma once

#include <tuple>

#include "shm/ending.hpp"
#include "shm/reserve.hpp"

namespace allot::shm {
namespace plain {

// The records and words of one path, in registers.
template <unsigned Length>
struct Path {
  std::array<Record*, Length> records;
  std::array<Counter, Length> words;
  Shape shape;

  // Shows `visit` each depth that has a quota, until it returns false.
  template <bool LeafFirst = false, class Visit>
  ALLOT_INLINE bool all(Visit visit) const {
#pragma GCC unroll 4
    for (unsigned step = 0; step < Length; ++step) {
      const unsigned depth = LeafFirst ? Length - 1 - step : step;
      if ((depth == Length - 1 || shape.at(depth) != Kind::none) && !visit(depth)) return false;
    }
    return true;
  }

  ALLOT_INLINE Path(const Segment& segment, std::uint32_t quota, Shape of_shape)
      : records{}, words{}, shape(of_shape) {
    Record* const first = segment.records.data();
    Record& leaf = first[quota];
    all([&](unsigned depth) ALLOT_LAMBDA {
      records[depth] = depth == Length - 1 ? &leaf : first + leaf.path[depth].peek();
      words[depth] = {records[depth]->counter.glance()};
      return true;
    });
  }

  [[nodiscard]] ALLOT_INLINE std::uint64_t note(unsigned depth) const {
    return Note::of(words[depth].version() + 1).bits;
  }
};

// Where the gate is the limit itself, the refusal needs none of the other rules.
template <unsigned Length>
ALLOT_INLINE Verdict refuse(const Segment& segment, const Demand& demand, const Path<Length>& path, Now now,
                            Obstacle& out) {
  unsigned first = Length;
  std::uint64_t available = 0;
  std::uint64_t wait_us = 0;
  const bool is_plain = path.all([&](unsigned depth) ALLOT_LAMBDA {
    const Record& record = *path.records[depth];
    const Counter counter{record.counter.load()};
    const std::uint64_t gate = record.gate.load();
    if (counter.used() + demand.amount < gate) return true;
    const std::uint64_t limit = record.limit.load();
    if (gate != limit + 1 || demand.amount > limit || Route{record.route.load()}.has(Route::kShadow))
      return false;
    if (first == Length)
      std::tie(first, available) = std::pair(depth, Standing{limit, counter.used(), 0}.available());
    wait_us = std::max(wait_us, until_next_window_us(segment, record, now));
    return true;
  });
  if (!is_plain || first == Length) return Verdict::retry;
  std::construct_at(&out, Verdict::over_limit, std::uint8_t{0}, static_cast<std::uint8_t>(first),
                    segment.index_at(demand.quota, first), available);
  if (wait_us != 0) out.retry_after_us = wait_us;
  return Verdict::over_limit;
}

template <unsigned Length>
ALLOT_INLINE Verdict reserve(Journal& journal, const Demand& demand, const Terms& terms, Now now,
                             Attempt& out) {
  const Segment& segment = journal.segment();
  const bool keyed = terms.key != nullptr;
  if (keyed && (out.search = search_key(segment, terms.key->key, true)).verdict != Verdict::ok)
    return out.search.verdict;
  const Path<Length> path(segment, demand.quota, demand.route.shape());
  Record& leaf = *path.records[Length - 1];
  std::uint64_t available = UINT64_MAX;
  const bool gates_are_open = path.all([&](unsigned depth) ALLOT_LAMBDA {
    const std::uint64_t used = path.words[depth].used() + demand.amount;
    available = std::min(available, Standing{path.records[depth]->limit.peek(), used, 0}.available());
    return used < path.records[depth]->gate.load();
  });
  if (leaf.route.load() != demand.route.bits) [[unlikely]] {
    return Verdict::retry;
  }
  if (!gates_are_open) [[unlikely]] {
    return keyed ? Verdict::retry : refuse(segment, demand, path, now, out.obstacle);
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
#pragma GCC unroll 4
  for (unsigned depth = 0; depth < Length; ++depth) item[2 + depth].put(path.note(depth));
  const std::uint64_t version = leaf.widen(path.words[Length - 1].version() + 1, leaf.bucket);
  const OpenReserve open = open_reserve(journal, {&demand, 1}, terms, now, words, size);
  const Verdict linked =
      keyed ? link_key_node(segment, Operation(open.operation), open.key_node, terms.key->key, out.search)
            : Verdict::ok;

  unsigned taken = 0;
  const u128 step = taking(demand.amount);
  const bool took_all = linked == Verdict::ok && path.all([&](unsigned depth) ALLOT_LAMBDA {
    if (!path.records[depth]->counter.replace(path.words[depth].bits, path.words[depth].bits + step))
      return false;
    taken = depth + 1;
    return true;
  });
  const bool won = took_all && decide_reserve(segment, open, terms);
  path.all([&](unsigned depth) ALLOT_LAMBDA {
    if (won || depth < taken) path.records[depth]->updated_ms.put(now.ms);
    return true;
  });
  if (won) [[likely]] {
    open.operation.publish(Result::won);
    out.grant = {open.id, version, available};
    return Verdict::ok;
  }
  if (!took_all) Backoff().wait();
  // Copies, so that only this branch needs them in memory.
  Grant grant{.available = available};
  const Demand copy = demand;
  const Verdict verdict = finish_reserve(segment, OpenReserve(open), {&copy, 1}, Terms(terms), now,
                                         took_all ? Verdict::retry : linked, taken, grant);
  out.grant = grant;
  return verdict;
}

template <unsigned Length>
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
  const Path<Length> path(segment, item.quota, item.shape);
  JournalWord* const notes = fill_ending_item(fill_ending_timing(words, id, now), item, used);
#pragma GCC unroll 4
  for (unsigned depth = 0; depth < Length; ++depth) notes[depth].put(path.note(depth) << 32);
  const Operation operation =
      journal.open(EntryHead::of(EntryKind::ending, kSize, id.slot, 1).with(ending.state), kSize);

  const SlotWord ended =
      SlotWord::ended(id.generation, ending.state, journal.lane_index(), operation.number(), used);
  if (operation.revoked() || !segment.slots[id.slot].word.replace(held.bits, ended.bits)) [[unlikely]] {
    operation.publish(Result::lost);
    return Verdict::retry;
  }
  const bool whole = path.template all<true>([&](unsigned depth) ALLOT_LAMBDA {
    WideWord& counter = path.records[depth]->counter;
    const std::uint64_t committed = item.shape.at(depth) == Kind::capacity ? used : 0;
    if (counter.replace(path.words[depth].bits, path.words[depth].bits + giving_back(item.amount, committed)))
        [[likely]] {
      return true;
    }
    return step_back(Operation(operation), counter, notes[depth], item.amount, committed);
  });
  unsigned waiting = 0;
  path.all([&](unsigned depth) ALLOT_LAMBDA {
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
ALLOT_INLINE Verdict try_plain_reserve(Journal& journal, const Demand& demand, const Terms& terms, Now now,
                                       Attempt& out) {
  if (!journal.segment().header->live_at(now.ms)) [[unlikely]] {
    return Verdict::no_daemon;
  }
  return plain::with_length(demand.route.shape(), [&](auto length) ALLOT_LAMBDA {
    return plain::reserve<length>(journal, demand, terms, now, out);
  });
}

ALLOT_INLINE Verdict try_plain_end(Journal& journal, const HoldId& id, const Ending& ending, Now now,
                                   Ended& out) {
  HoldView<1> hold;
  if (hold.read(journal.segment(), id) != Verdict::ok || hold.word.state() != State::held ||
      ending.amounts.size() > 1 || ending.only_if_due) [[unlikely]] {
    return Verdict::retry;
  }
  return plain::with_length(hold.items[0].shape, [&](auto length) ALLOT_LAMBDA {
    return plain::end<length>(journal, id, ending, now, hold.word, hold.items[0], out);
  });
}

}  // namespace allot::shm
