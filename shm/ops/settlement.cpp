#include "shm/ops/settlement.hpp"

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

ALLOT_INLINE bool is_due(SlotWord word, const Settlement& settlement, Now now) {
  if (settlement.state != SlotState::expired) return true;
  if (word.has_progress() &&
      (settlement.progress_as_of == nullptr || settlement.progress_as_of->bits != word.bits))
    return false;
  return !settlement.only_if_due || word.deadline_ms() <= now.ms;
}

ALLOT_INLINE ResultCode may_end(SlotWord word, const HoldId& id, const Settlement& settlement, Now now,
                                SettleResult& out) {
  if (word.is(id.generation, SlotState::held) && is_due(word, settlement, now)) [[likely]] {
    return ResultCode::ok;
  }
  out.found = word;
  if (word.generation() != id.generation || word.state() < SlotState::held) return ResultCode::moved_on;
  return word.state() == SlotState::held ? ResultCode::not_due : ResultCode::ended;
}

bool may_overrun(const Segment& segment, const HoldView& hold, std::span<const std::uint64_t> amounts) {
  for (unsigned index = 0; index < hold.count; ++index) {
    const CallPlan plan{segment.records[hold.items[index].quota].plan.load()};
    if (amounts[index] > hold.items[index].amount && !plan.has(CallPlan::kChargeOverrun)) return false;
  }
  return true;
}

// The excess is reserved before the decision, so that no counter runs low if this thread dies after it.
[[gnu::noinline]] ResultCode take_excess(JournalWriter& writer, Operation operation, const HoldView& hold,
                                         std::span<const std::uint64_t> amounts,
                                         std::span<const Return> steps, JournalWord* versions,
                                         std::size_t& taken) {
  const Segment& segment = writer.segment();
  for (; taken < steps.size(); ++taken) {
    const Return& step = steps[taken];
    if (step.excess() == 0 || !is_counted(step.kind)) continue;
    // While the hold stands its records cannot be evicted, and after that none may be touched.
    const auto admit = [&](std::uint64_t used) {
      const SlotWord word{segment.slots[operation.head().slot()].word.load()};
      if (!word.is(hold.word.generation(), SlotState::held)) return ResultCode::retry;
      // Asked again, so that no overrun follows a reload that has forbidden it and fenced the path.
      return used + step.excess() <= kMaxAmount && may_overrun(segment, hold, amounts)
                 ? ResultCode::ok
                 : ResultCode::exceeds_hold;
    };
    Counter after{};
    const ResultCode code = step_up(writer, operation, step.record->counter, versions[taken],
                                    as_reserved(step.excess()), admit, after);
    if (code != ResultCode::ok) return code;
  }
  return ResultCode::ok;
}

[[gnu::noinline]] bool return_excess(JournalWriter& writer, Operation operation,
                                     std::span<const Return> taken, JournalWord* versions) {
  for (std::size_t index = taken.size(); index-- > 0;) {
    const Return& step = taken[index];
    const auto returned = [&](Counter word) { return word.settled(step.excess(), 0); };
    if (step.excess() != 0 && is_counted(step.kind) &&
        !step_back(writer, operation, step.record->counter, versions[index], returned))
      return false;
  }
  return true;
}

ALLOT_INLINE ResultCode decide(JournalWriter& writer, const Operation& operation, SlotWord seen,
                               const HoldId& id, const Settlement& settlement, Now now, SettleResult& out) {
  const SlotWord ended = SlotWord::ended(id.generation, settlement.state, writer.journal_index(),
                                         operation.number(), out.receipt);
  WideWord& word = writer.segment().slots[id.slot].word;
  for (;;) {
    if (operation.revoked()) [[unlikely]] {
      return ResultCode::retry;
    }
    if (word.replace(seen.bits, ended.bits)) [[likely]] {
      return ResultCode::ok;
    }
    seen = {word.load()};
    if (const ResultCode code = may_end(seen, id, settlement, now, out); code != ResultCode::ok) return code;
  }
}

// Each path from its leaf up. False if the daemon has taken the counters over.
ALLOT_INLINE bool settle(JournalWriter& writer, const Operation& operation, std::span<const Return> steps,
                         JournalWord* versions, const HoldId& id, Now now, SettleResult& out) {
  unsigned waiting = 0;
  for (std::size_t index = steps.size(); index-- > 0;) {
    const Return& step = steps[index];
    if (step.kind != Kind::rate) {
      const auto settled = [&](Counter word) ALLOT_LAMBDA {
        return word.settled(std::max(step.held, step.used), step.kind == Kind::capacity ? step.used : 0);
      };
      if (!step_back(writer, operation, step.record->counter, versions[index], settled)) return false;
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

ResultCode renew(JournalWriter& writer, const HoldId& id, SlotWord seen, SlotWord next,
                 std::span<const std::uint64_t> progress) {
  const std::size_t count = 2 + progress.size();
  JournalWord* const words = writer.room(count, Purpose::finish);
  if (words == nullptr) return ResultCode::journal_full;
  words[1].put(id.generation);
  for (std::size_t index = 0; index < progress.size(); ++index) words[2 + index].put(progress[index]);
  const Operation operation = writer.open(EntryHead::of(EntryKind::extend, count, id.slot), count);
  const bool won = !operation.revoked() && writer.segment().slots[id.slot].word.replace(seen.bits, next.bits);
  operation.publish(won ? EntryResult::won : EntryResult::lost);
  return won ? ResultCode::ok : ResultCode::retry;
}

}  // namespace

ResultCode try_end(JournalWriter& writer, const HoldId& id, const Settlement& settlement, Now now,
                   SettleResult& out) {
  const Segment& segment = writer.segment();
  HoldView hold;
  if (const ResultCode code = hold.read(segment, id); code != ResultCode::ok) [[unlikely]] {
    return code;
  }
  if (!settlement.amounts.empty() &&
      (settlement.amounts.size() != hold.count || (settlement.is_plain && hold.is_priced()))) [[unlikely]] {
    return ResultCode::bad_amounts;
  }
  for (const Item& item : std::span(hold.items).first(hold.count)) {
    if (!item.shape.has_counter()) continue;
    prefetch_to_write(&segment.records[item.quota]);
    if (item.shape.steps() > 1) prefetch(&segment.records[item.quota].path);
  }
  JournalWord* const entry = writer.room(most_entry_words(hold.count), Purpose::finish);
  if (entry == nullptr) [[unlikely]] {
    return ResultCode::journal_full;
  }
  // A coarse clock may be behind the precise one that the reserve read.
  now.ms = std::max(now.ms, id.created_ms);

  std::array<Return, kMaxItems * kMaxDepth> steps;
  std::size_t count = 0;
  JournalWord* const versions = entry + kOperationWords + 3 * std::size_t{hold.count};
  std::uint64_t receipt = 0;
  std::uint64_t all_used = 0;
  bool overruns = false;
  for (unsigned index = 0; index < hold.count; ++index) {
    const Item& item = hold.items[index];
    const std::uint64_t used = !settlement.amounts.empty()                ? settlement.amounts[index]
                               : settlement.state == SlotState::committed ? item.amount
                                                                          : 0;
    JournalWord* const words = entry + kOperationWords + 3 * std::size_t{index};
    words[0].put(item.target());
    words[1].put(item.amount);
    words[2].put(used);
    // Not a cost, so that a repeat is known for one after its price has changed.
    if (index != 0 || hold.items[hold.count - 1].shape.bits != 0) receipt = add_to_receipt(receipt, used);
    all_used |= used;
    overruns |= used > item.amount && item.shape.bits != 0;
    for (unsigned kinds = item.shape.bits, depth = 0; kinds != 0; kinds >>= 2, ++depth) {
      const auto kind = static_cast<Kind>(kinds & 3);
      if (kind == Kind::none) continue;
      Record* record = nullptr;
      if (kind != Kind::rate || used != item.amount) {
        record = &record_of_step(segment, item, depth, kind, kinds >> 2 == 0);
        prefetch_to_write(record);
      }
      versions[count].put(0);
      steps[count++] = {record, item.amount, used, kind};
    }
  }
  if (all_used > kMaxAmount) [[unlikely]] {
    return ResultCode::bad_amounts;
  }
  out.receipt = receipt & kMaxAmount;
  ResultCode code = may_end(hold.word, id, settlement, now, out);
  if (code != ResultCode::ok) [[unlikely]] {
    return code;
  }
  if (overruns) [[unlikely]] {
    if (!may_overrun(segment, hold, settlement.amounts)) return ResultCode::exceeds_hold;
    if (now.us == 0) return ResultCode::retry;
  }

  const Timing timing = Timing::of(id.generation, now.ms);
  entry[1].put(timing.first);
  entry[2].put(timing.second);
  const std::uint64_t words = versions + count - entry;
  const Operation operation = writer.open(
      EntryHead::of(EntryKind::settlement, words, id.slot, hold.count).with(settlement.state), words);
  std::size_t taken = 0;
  if (overruns) [[unlikely]] {
    code = take_excess(writer, operation, hold, settlement.amounts, {steps.data(), count}, versions, taken);
  }
  if (code == ResultCode::ok) code = decide(writer, operation, hold.word, id, settlement, now, out);
  if (code == ResultCode::ok) [[likely]] {
    const bool whole = settle(writer, operation, {steps.data(), count}, versions, id, now, out);
    operation.publish(whole ? EntryResult::won : EntryResult::stopped);
  } else {
    const bool whole =
        code != ResultCode::retry && return_excess(writer, operation, {steps.data(), taken}, versions);
    operation.publish(whole ? EntryResult::lost : EntryResult::stopped);
  }
  return code;
}

ResultCode read_held(const Segment& segment, const HoldId& id, HoldView& hold, SettleResult& out) {
  if (const ResultCode code = hold.read(segment, id); code != ResultCode::ok) return code;
  out.found = hold.word;
  return hold.word.state() == SlotState::held ? ResultCode::ok : ResultCode::ended;
}

ResultCode try_extend(JournalWriter& writer, const HoldId& id, std::uint64_t deadline_ms, SettleResult& out) {
  HoldView hold;
  if (const ResultCode code = read_held(writer.segment(), id, hold, out); code != ResultCode::ok) return code;
  const ResultCode code = renew(writer, id, hold.word, hold.word.fenced(deadline_ms), {});
  if (code != ResultCode::ok) return code;
  for (const Item& item : std::span(hold.items).first(hold.count))
    cover_deadline(writer.segment(), item, deadline_ms);
  return ResultCode::ok;
}

ResultCode try_progress(JournalWriter& writer, const HoldId& id, std::span<const std::uint64_t> amounts,
                        Now now, SettleResult& out) {
  HoldView hold;
  if (const ResultCode code = read_held(writer.segment(), id, hold, out); code != ResultCode::ok) return code;
  if (amounts.size() != hold.count || std::ranges::max(amounts) > kMaxAmount) return ResultCode::bad_amounts;
  if (!may_overrun(writer.segment(), hold, amounts)) return ResultCode::exceeds_hold;
  // Or a stream of reports could keep its expiry from ever winning.
  if (hold.word.deadline_ms() <= now.ms) return ResultCode::overdue;
  return renew(writer, id, hold.word, hold.word.fenced(hold.word.deadline_ms() | SlotWord::kHasProgress),
               amounts);
}

void cover_deadline(const Segment& segment, const Item& item, std::uint64_t deadline_ms) {
  for (unsigned depth = 0; depth < item.shape.length(); ++depth) {
    if (is_counted(item.shape.at(depth))) segment.counted_at(item, depth).cover_deadline(deadline_ms);
  }
}

}  // namespace allot::shm
