#include "shm/ops/ending.hpp"

namespace allot::shm {
namespace {

// One level of one item of the hold.
struct Return {
  Record* record;  // null for a bucket that stays as it is
  std::uint64_t held;
  std::uint64_t used;
  Kind kind;

  [[nodiscard]] ALLOT_INLINE std::uint64_t excess() const { return used - std::min(used, held); }
};

// Stands for the amounts of a commit in 48 bits: the amount itself if there is only one.
ALLOT_INLINE std::uint64_t add_to_receipt(std::uint64_t receipt, std::uint64_t amount) {
  const u128 product = u128{receipt} * 0x9e37'79b9'7f4a'7c15;
  return (static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64)) + amount;
}

ALLOT_INLINE Verdict may_end(SlotWord word, const HoldId& id, const Ending& ending, Now now, Ended& out) {
  if (word.is(id.generation, State::held) && (!ending.only_if_due || word.deadline_ms() <= now.ms))
      [[likely]] {
    return Verdict::ok;
  }
  out.found = word;
  if (word.generation() != id.generation || word.state() < State::held) return Verdict::moved_on;
  return word.state() == State::held ? Verdict::not_due : Verdict::ended;
}

bool may_overrun(const Segment& segment, const HoldView& hold, std::span<const std::uint64_t> amounts) {
  for (unsigned index = 0; index < hold.count; ++index) {
    const Route route{segment.records[hold.items[index].quota].route.load()};
    if (amounts[index] > hold.items[index].amount && !route.has(Route::kChargeOverrun)) return false;
  }
  return true;
}

// The excess is reserved before the decision, so that no counter runs low if this thread dies after it.
[[gnu::noinline]] Verdict take_excess(Journal& journal, Operation operation, const HoldView& hold,
                                      std::span<const std::uint64_t> amounts, std::span<const Return> steps,
                                      JournalWord* notes, std::size_t& taken) {
  const Segment& segment = journal.segment();
  for (; taken < steps.size(); ++taken) {
    const Return& step = steps[taken];
    if (step.excess() == 0 || !is_counted(step.kind)) continue;
    // While the hold stands its records cannot be evicted, and after that none may be touched.
    const auto admit = [&](std::uint64_t used) {
      const SlotWord word{segment.slots[operation.head().slot()].word.load()};
      if (!word.is(hold.word.generation(), State::held)) return Verdict::retry;
      // Asked again, so that no overrun follows a reload that has forbidden it and fenced the path.
      return used + step.excess() <= kMaxAmount && may_overrun(segment, hold, amounts)
                 ? Verdict::ok
                 : Verdict::exceeds_hold;
    };
    Counter after{};
    const Verdict verdict = step_up(journal, operation, step.record->counter, notes[taken],
                                    as_reserved(step.excess()), admit, after);
    if (verdict != Verdict::ok) return verdict;
  }
  return Verdict::ok;
}

[[gnu::noinline]] bool return_excess(Journal& journal, Operation operation, std::span<const Return> taken,
                                     JournalWord* notes) {
  for (std::size_t index = taken.size(); index-- > 0;) {
    const Return& step = taken[index];
    const auto returned = [&](Counter word) { return word.settled(step.excess(), 0); };
    if (step.excess() != 0 && is_counted(step.kind) &&
        !step_back(journal, operation, step.record->counter, notes[index], returned))
      return false;
  }
  return true;
}

ALLOT_INLINE Verdict decide(Journal& journal, const Operation& operation, SlotWord seen, const HoldId& id,
                            const Ending& ending, Now now, Ended& out) {
  const SlotWord ended =
      SlotWord::ended(id.generation, ending.state, journal.lane_index(), operation.number(), out.receipt);
  WideWord& word = journal.segment().slots[id.slot].word;
  for (;;) {
    if (operation.revoked()) [[unlikely]] {
      return Verdict::retry;
    }
    if (word.replace(seen.bits, ended.bits)) [[likely]] {
      return Verdict::ok;
    }
    seen = {word.load()};
    if (const Verdict verdict = may_end(seen, id, ending, now, out); verdict != Verdict::ok) return verdict;
  }
}

// Each path from its leaf up. False if the daemon has taken the counters over.
ALLOT_INLINE bool settle(Journal& journal, const Operation& operation, std::span<const Return> steps,
                         JournalWord* notes, const HoldId& id, Now now, Ended& out) {
  unsigned waiting = 0;
  for (std::size_t index = steps.size(); index-- > 0;) {
    const Return& step = steps[index];
    if (step.kind != Kind::rate) {
      const auto settled = [&](Counter word) ALLOT_LAMBDA {
        return word.settled(std::max(step.held, step.used), step.kind == Kind::capacity ? step.used : 0);
      };
      if (!step_back(journal, operation, step.record->counter, notes[index], settled)) return false;
    } else if (step.used == step.held) {
      continue;
    } else if (operation.revoked()) {
      return false;  // the record may be evicted and renamed at any time
    } else if (step.used < step.held) {
      return_to_bucket(*step.record, step.held - step.used, id.created_ms);
    } else {
      overdraw_bucket(*step.record, step.excess(), now);
    }
    step.record->updated_ms.put(now.ms);
    waiting |= step.record->queue_length.peek();
  }
  out.others_wait = waiting != 0;
  return true;
}

}  // namespace

Verdict try_end(Journal& journal, const HoldId& id, const Ending& ending, Now now, Ended& out) {
  const Segment& segment = journal.segment();
  HoldView hold;
  if (const Verdict verdict = hold.read(segment, id); verdict != Verdict::ok) [[unlikely]] {
    return verdict;
  }
  if (!ending.amounts.empty() && ending.amounts.size() != hold.count) [[unlikely]] {
    return Verdict::bad_amounts;
  }
  for (const Item& item : std::span(hold.items).first(hold.count)) {
    if (!item.shape.has_counter()) continue;
    prefetch_to_write(&segment.records[item.quota]);
    prefetch(&segment.records[item.quota].path);
  }
  JournalWord* const entry = journal.room(most_entry_words(hold.count), Purpose::finish);
  if (entry == nullptr) [[unlikely]] {
    return Verdict::no_journal;
  }
  // A coarse clock may be behind the precise one that the reserve read.
  now.ms = std::max(now.ms, id.created_ms);

  std::array<Return, kMaxItems * kMaxDepth> steps;
  std::size_t count = 0;
  JournalWord* const notes = entry + kOperationWords + 3 * std::size_t{hold.count};
  std::uint64_t receipt = 0;
  std::uint64_t all_used = 0;
  bool overruns = false;
  for (unsigned index = 0; index < hold.count; ++index) {
    const Item& item = hold.items[index];
    const std::uint64_t used = ending.state != State::committed ? 0
                               : ending.amounts.empty()         ? item.amount
                                                                : ending.amounts[index];
    JournalWord* const words = entry + kOperationWords + 3 * std::size_t{index};
    words[0].put(item.target());
    words[1].put(item.amount);
    words[2].put(used);
    receipt = add_to_receipt(receipt, used);
    all_used |= used;
    overruns |= used > item.amount;
    for (unsigned kinds = item.shape.bits, depth = 0; kinds != 0; kinds >>= 2, ++depth) {
      const auto kind = static_cast<Kind>(kinds & 3);
      if (kind == Kind::none) continue;
      Record* record = nullptr;
      if (kind != Kind::rate || used != item.amount) {
        record = kind == Kind::rate ? &segment.level_of(item.quota, depth) : &segment.counted_at(item, depth);
        prefetch_to_write(record);
      }
      notes[count].put(0);
      steps[count++] = {record, item.amount, used, kind};
    }
  }
  if (all_used > kMaxAmount) [[unlikely]] {
    return Verdict::bad_amounts;
  }
  out.receipt = receipt & kMaxAmount;
  Verdict verdict = may_end(hold.word, id, ending, now, out);
  if (verdict != Verdict::ok) [[unlikely]] {
    return verdict;
  }
  if (overruns) [[unlikely]] {
    if (!may_overrun(segment, hold, ending.amounts)) return Verdict::exceeds_hold;
    if (now.us == 0) return Verdict::retry;
  }

  const Timing timing = Timing::of(id.generation, now.ms);
  entry[1].put(timing.first);
  entry[2].put(timing.second);
  const std::uint64_t words = notes + count - entry;
  const Operation operation =
      journal.open(EntryHead::of(EntryKind::ending, words, id.slot, hold.count).with(ending.state), words);
  std::size_t taken = 0;
  if (overruns) [[unlikely]] {
    verdict = take_excess(journal, operation, hold, ending.amounts, {steps.data(), count}, notes, taken);
  }
  if (verdict == Verdict::ok) verdict = decide(journal, operation, hold.word, id, ending, now, out);
  if (verdict == Verdict::ok) [[likely]] {
    const bool whole = settle(journal, operation, {steps.data(), count}, notes, id, now, out);
    operation.publish(whole ? Result::won : Result::stopped);
  } else {
    const bool whole =
        verdict != Verdict::retry && return_excess(journal, operation, {steps.data(), taken}, notes);
    operation.publish(whole ? Result::lost : Result::stopped);
  }
  return verdict;
}

Verdict try_extend(Journal& journal, const HoldId& id, std::uint64_t deadline_ms, Ended& out) {
  constexpr unsigned kWords = 2;
  const Segment& segment = journal.segment();
  HoldView hold;
  if (const Verdict verdict = hold.read(segment, id); verdict != Verdict::ok) return verdict;
  out.found = hold.word;
  if (hold.word.state() != State::held) return Verdict::ended;
  JournalWord* const words = journal.room(kWords, Purpose::finish);
  if (words == nullptr) return Verdict::no_journal;
  words[1].put(id.generation);
  const Operation operation = journal.open(EntryHead::of(EntryKind::extend, kWords, id.slot), kWords);
  WideWord& word = segment.slots[id.slot].word;
  const bool won = !operation.revoked() && word.replace(hold.word.bits, hold.word.fenced(deadline_ms).bits);
  operation.publish(won ? Result::won : Result::lost);
  if (!won) return Verdict::retry;
  for (const Item& item : std::span(hold.items).first(hold.count)) cover_deadline(segment, item, deadline_ms);
  return Verdict::ok;
}

void cover_deadline(const Segment& segment, const Item& item, std::uint64_t deadline_ms) {
  for (unsigned depth = 0; depth < item.shape.length(); ++depth) {
    if (is_counted(item.shape.at(depth))) segment.counted_at(item, depth).cover_deadline(deadline_ms);
  }
}

}  // namespace allot::shm
