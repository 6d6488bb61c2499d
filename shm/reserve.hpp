// One attempt at a reserve: look, prepare, take, decide, publish.
//
// A death before the entry opens leaves nothing. A death after it leaves an entry that names every counter,
// slot and chain that was touched, and the daemon takes it over.
//
// Tolerated race: an attempt may be refused over units that another has taken and is about to give back.
#pragma once

#include <span>

#include "shm/keys.hpp"
#include "shm/step.hpp"

namespace allot::shm {

struct Terms {
  std::uint64_t ttl_ms;
  const KeyClaim* key = nullptr;
  bool bound = false;
  bool called = false;
};

struct Grant {
  HoldId id;
  std::uint64_t version;
  std::uint64_t available;
};

// Only the part that the verdict calls for is filled: `grant` for ok, `search` for key_found, and `obstacle`
// for a level's refusal.
struct Attempt {
  Grant grant;
  union {
    KeySearch search;
    Obstacle obstacle;
  };
  Attempt() {}  // NOLINT(modernize-use-equals-default): leaves the union unwritten
};

namespace detail {

// With a static extent of one, the loops over demands compile away.
template <std::size_t Extent>
class Reserving {
 public:
  ALLOT_INLINE Reserving(Journal& journal, std::span<const Demand, Extent> demands, const Terms& terms,
                         Now now, Attempt& out)
      : journal_(journal),
        segment_(journal.segment()),
        demands_(demands),
        terms_(terms),
        now_(now),
        out_(out) {}

  ALLOT_INLINE Verdict run() {
    if (!segment_.header->live_at(now_.ms)) [[unlikely]] {
      return Verdict::no_daemon;
    }
    if (terms_.key != nullptr && search() != Verdict::ok) return out_.search.verdict;
    if (!gates_are_open()) [[unlikely]] {
      const Obstacle obstacle = find_obstacle(segment_, demands_, terms_.called, now_);
      if (obstacle.verdict != Verdict::ok) return refuse(obstacle);
    }
    if (terms_.key != nullptr && (segment_.header->keys_full.peek() != 0 || !journal_.has_key_node())) {
      return unless_key_is_taken(Verdict::no_key_node);
    }
    if (!journal_.has_slot()) [[unlikely]] {
      return unless_key_is_taken(Verdict::no_slot);
    }
    std::uint64_t size = first_item_word();
    for (const Demand& demand : demands_) size += 2 + demand.route.shape().length();
    JournalWord* const words = journal_.room(size, Purpose::start);
    if (words == nullptr) [[unlikely]] {
      return Verdict::no_journal;
    }
    return operate(words, size);
  }

 private:
  [[nodiscard]] ALLOT_INLINE unsigned first_item_word() const {
    return kOperationWords + (terms_.key != nullptr ? kKeyWords : 0);
  }

  Verdict search() {
    out_.search = search_key(segment_, terms_.key->key, true);
    return out_.search.verdict;
  }

  // The units that are in the way may be this very key's.
  ALLOT_INLINE Verdict unless_key_is_taken(Verdict refusal) {
    return terms_.key == nullptr || search() == Verdict::ok ? refusal : out_.search.verdict;
  }

  ALLOT_INLINE Verdict refuse(const Obstacle& obstacle) {
    const Verdict verdict = unless_key_is_taken(obstacle.verdict);
    if (verdict == obstacle.verdict) std::construct_at(&out_.obstacle, obstacle);
    return verdict;
  }

  [[nodiscard]] ALLOT_INLINE bool gates_are_open() const {
    const Demand& demand = demands_[0];
    if (demands_.size() > 1 || demand.route.shape().has_rate()) return false;
    const Shape shape = demand.route.shape();
    for (unsigned depth = 0; depth < shape.length(); ++depth) {
      if (shape.at(depth) == Kind::none) continue;
      const Record& record = segment_.level_of(demand.quota, depth);
      if (Counter{record.counter.load()}.used() + demand.amount >= record.gate.load()) return false;
    }
    return true;
  }

  ALLOT_INLINE Verdict operate(JournalWord* words, std::uint64_t size) {
    const std::uint32_t index = journal_.take_slot();
    Slot& slot = segment_.slots[index];
    prefetch_to_write(&slot + 4);
    const HoldId id{index, static_cast<std::uint32_t>(slot.word.high() >> 32) + 1, now_.ms};
    const std::uint64_t deadline_ms = now_.ms + terms_.ttl_ms;
    const SlotWord pending = SlotWord::of(id.generation, State::pending, 0, deadline_ms);
    slot.word.reset(pending.bits);
    slot.stamp.store(SlotStamp::of(now_.ms, demands_.size()).bits);
    slot.holder.store(journal_.holder());
    fill_entry(words, id);
    const std::uint32_t node =
        terms_.key != nullptr ? fill_key(words + kOperationWords, id, deadline_ms) : kNone;
    const Operation operation = journal_.open(EntryHead::of(EntryKind::reserve, size, index, demands_.size())
                                                  .with_flags(terms_.key != nullptr, terms_.bound),
                                              size);

    Verdict verdict = Verdict::ok;
    if (terms_.key != nullptr)
      verdict = link_key_node(segment_, operation, node, terms_.key->key, out_.search);
    if (verdict == Verdict::ok) verdict = take_all(operation, words + first_item_word());
    if (verdict == Verdict::ok) [[likely]] {
      const SlotWord held = SlotWord::of(id.generation, State::held, 0, deadline_ms);
      if (!operation.revoked() && slot.word.replace(pending.bits, held.bits)) [[likely]] {
        operation.publish(Result::won);
        out_.grant.id = id;
        return Verdict::ok;
      }
    }
    slot.void_if_pending(id.generation);
    operation.publish(give_back(segment_, operation, demands_, words + first_item_word(), taken_, now_.ms));
    // The next attempt's look says what was in the way, if it still is.
    return verdict == Verdict::key_found || verdict == Verdict::rerouted ? verdict : Verdict::retry;
  }

  ALLOT_INLINE void fill_entry(JournalWord* words, const HoldId& id) {
    const Timing timing = Timing::of(id.generation, now_.ms, terms_.ttl_ms);
    words[1].put(timing.first);
    words[2].put(timing.second);
    words += first_item_word();
    for (unsigned index = 0; index < demands_.size(); ++index) {
      const Item item = demands_[index].item();
      segment_.item_of(id.slot, index).store(item);
      (words++)->put(item.target());
      (words++)->put(item.amount);
      for (unsigned depth = 0; depth < item.shape.length(); ++depth) (words++)->put(0);
    }
  }

  ALLOT_INLINE std::uint32_t fill_key(JournalWord* words, const HoldId& id, std::uint64_t deadline_ms) {
    const std::uint32_t node = journal_.take_key_node();
    prefetch_to_write(&segment_.key_nodes[node] + 2);
    fill_key_node(segment_.key_nodes[node], *terms_.key, id, deadline_ms, State::held);
    words[0].put(node);
    words[1].put(terms_.key->key.low);
    words[2].put(terms_.key->key.high);
    words[3].put(terms_.key->request);
    return node;
  }

  ALLOT_INLINE Verdict take_all(const Operation& operation, JournalWord* words) {
    out_.grant.available = UINT64_MAX;
    for (const Demand& demand : demands_) {
      const Shape shape = demand.route.shape();
      for (unsigned depth = 0; depth < shape.length(); ++depth, ++taken_) {
        if (shape.at(depth) == Kind::none) continue;
        const Verdict verdict = shape.at(depth) == Kind::rate ? draw(demand, depth, words)
                                                              : take(operation, demand, depth, words);
        if (verdict != Verdict::ok) [[unlikely]] {
          return verdict;
        }
      }
      words += 2 + shape.length();
    }
    return Verdict::ok;
  }

  // Asked after the load of a word, like `revoked`: the daemon changes a route and then fences its path.
  [[nodiscard]] ALLOT_INLINE bool rerouted(const Demand& demand) const {
    return segment_.records[demand.quota].route.load() != demand.route.bits;
  }

  ALLOT_INLINE Verdict take(const Operation& operation, const Demand& demand, unsigned depth,
                            JournalWord* words) {
    Record& record = segment_.level_of(demand.quota, depth);
    bool shadowed = false;
    const auto admit = [&](std::uint64_t used) __attribute__((always_inline)) {
      if (rerouted(demand)) [[unlikely]] {
        return Verdict::rerouted;
      }
      if (used + demand.amount < record.gate.load()) [[likely]] {
        return Verdict::ok;
      }
      const Ruling ruling = rule_on_counter(segment_, {demand.item(), terms_.called}, depth, used);
      shadowed = ruling.shadowed;
      return ruling.verdict;
    };
    Counter after{};
    const Verdict verdict = step_up(operation, record.counter, words[2 + depth], demand.amount, admit, after);
    if (verdict != Verdict::ok) return verdict;
    note_level(demand, depth, record, words[0], shadowed, after.used(), after.version(), record.bucket);
    return Verdict::ok;
  }

  ALLOT_INLINE Verdict draw(const Demand& demand, unsigned depth, JournalWord* words) {
    Record& record = segment_.level_of(demand.quota, depth);
    const auto admit = [&](u128 debt, Rate rate) {
      return rerouted(demand) ? Ruling{Verdict::rerouted}
                              : rule_on_bucket(record, {demand.item(), terms_.called}, debt, rate);
    };
    RateBucket after{};
    const Ruling ruling = draw_from_bucket(record, demand.amount, now_, admit, after);
    if (ruling.verdict != Verdict::ok) return ruling.verdict;
    const Rate rate = record.rate_of(after);
    const std::uint64_t owed = rate.amount_owed(after.debt(rate.ticks_at(now_.us)));
    note_level(demand, depth, record, words[0], ruling.shadowed, owed, version_of(after.bits),
               record.counter);
    return Verdict::ok;
  }

  ALLOT_INLINE void note_level(const Demand& demand, unsigned depth, Record& record, JournalWord& target,
                               bool shadowed, std::uint64_t used, std::uint32_t version,
                               const WideWord& other_word) {
    record.updated_ms.put(now_.ms);
    if (shadowed) [[unlikely]] {
      target.put(target.peek() | std::uint64_t{1} << (kShadowShift + depth));
    }
    if (&demand != demands_.data()) return;
    out_.grant.available = std::min(out_.grant.available, Standing{record.limit.peek(), used, 0}.available());
    if (depth + 1 == demand.route.shape().length()) out_.grant.version = record.widen(version, other_word);
  }

  // Undoes the first `taken` levels, each path from its leaf up.
  [[gnu::cold]] static Result give_back(const Segment& segment, Operation operation,
                                        std::span<const Demand> demands, JournalWord* words, unsigned taken,
                                        std::uint64_t now_ms) {
    bool stopped = operation.revoked();
    for (const Demand& demand : demands) {
      const Shape shape = demand.route.shape();
      const unsigned levels = std::min(taken, shape.length());
      for (unsigned depth = levels; depth-- > 0;) {
        if (shape.at(depth) == Kind::none) continue;
        Record& record = segment.level_of(demand.quota, depth);
        if (shape.at(depth) == Kind::rate) {
          // Once revoked, the record may have been evicted and renamed.
          const bool same_name =
              Route{segment.records[demand.quota].route.load()}.serial() == demand.route.serial();
          if (!stopped || same_name) return_to_bucket(record, demand.amount, now_ms);
        } else if (!stopped) {
          stopped = !step_back(operation, record.counter, words[2 + depth], demand.amount, 0);
        }
      }
      taken -= levels;
      words += 2 + shape.length();
    }
    return stopped ? Result::stopped : Result::lost;
  }

  Journal& journal_;
  const Segment& segment_;
  std::span<const Demand, Extent> demands_;
  const Terms& terms_;
  Now now_;
  Attempt& out_;
  unsigned taken_ = 0;
};

}  // namespace detail

// Amounts are at most kMaxAmount and the TTL at most kMaxTtlMs.
template <std::size_t Extent>
ALLOT_INLINE Verdict try_reserve(Journal& journal, std::span<const Demand, Extent> demands,
                                 const Terms& terms, Now now, Attempt& out) {
  return detail::Reserving<Extent>(journal, demands, terms, now, out).run();
}

}  // namespace allot::shm
