#include "shm/ops/settlement.hpp"

namespace allot::shm {
namespace {

// One level of one item of the hold. A bucket that stays as it is has none.
struct Return {
  Record* record;
  JournalWord* note;
  std::uint64_t held;
  std::uint64_t used;
  Kind kind;

  [[nodiscard]] ALLOT_INLINE std::uint64_t excess() const { return used - std::min(used, held); }
};

ALLOT_INLINE std::uint64_t mix(std::uint64_t value) {
  value *= 0x9e37'79b9'7f4a'7c15;
  return value ^ value >> 32;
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

// Even a whole commit of such a hold is priced anew, since its quota may no longer be billed.
bool is_metered_price(const Segment& segment, const Item& price) {
  return price.quota < segment.quota_extent() &&
         CallPlan{segment.records[price.quota].plan.load()}.needs_credit();
}

bool may_overrun(const Segment& segment, const HoldView& hold, std::span<const std::uint64_t> amounts) {
  for (unsigned index = 0; index < hold.count; ++index) {
    const CallPlan plan{segment.records[hold.items[index].quota].plan.load()};
    if (amounts[index] > hold.items[index].amount && !plan.has(CallPlan::kChargeOverrun)) return false;
  }
  return true;
}

[[gnu::noinline]] ResultCode check_overrun(const Segment& segment, const HoldId& id,
                                           std::span<const std::uint64_t> amounts) {
  HoldView hold;
  if (hold.read(segment, id) != ResultCode::ok || hold.word.state() != SlotState::held ||
      hold.count != amounts.size())
    return ResultCode::retry;
  return may_overrun(segment, hold, amounts) ? ResultCode::ok : ResultCode::exceeds_hold;
}

// The excess is reserved before the decision, so that no counter runs low if this thread dies after it. It
// leaves `step` at the first that was not taken.
[[gnu::noinline]] ResultCode take_excess(JournalWriter& writer, Operation operation, const HoldId& id,
                                         std::span<const std::uint64_t> amounts, const Return*& step,
                                         const Return* end) {
  for (; step != end; ++step) {
    if (step->excess() == 0 || !is_counted(step->kind)) continue;
    // Asked again: the records cannot be evicted only while the hold stands, and no overrun may follow a
    // reload that has forbidden it and fenced the path.
    const auto admit = [&](std::uint64_t used) {
      const ResultCode code = check_overrun(writer.segment(), id, amounts);
      return code == ResultCode::ok && used + step->excess() > kMaxAmount ? ResultCode::exceeds_hold : code;
    };
    Counter after{};
    const ResultCode code = step_up(writer, operation, step->record->counter, *step->note,
                                    as_reserved(step->excess()), admit, after);
    if (code != ResultCode::ok) return code;
  }
  return ResultCode::ok;
}

[[gnu::noinline]] bool return_excess(JournalWriter& writer, Operation operation, const Return* first,
                                     const Return* untaken) {
  for (const Return* step = untaken; step-- != first;) {
    const auto returned = [&](Counter word) { return word.settled(step->excess(), 0); };
    if (step->excess() != 0 && is_counted(step->kind) &&
        !step_back(writer, operation, step->record->counter, *step->note, returned))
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
ALLOT_INLINE bool settle(JournalWriter& writer, const Operation& operation, const Return* first,
                         const Return* step, const HoldId& id, Now now, SettleResult& out) {
  unsigned waiting = 0;
  while (step-- != first) {
    Record& record = *step->record;
    if (step->kind != Kind::rate) [[likely]] {
      const auto settled = [&](Counter word) ALLOT_LAMBDA {
        return word.settled(std::max(step->held, step->used), step->kind == Kind::capacity ? step->used : 0);
      };
      if (!step_back(writer, operation, record.counter, *step->note, settled)) return false;
    } else if (operation.revoked()) {
      return false;  // the record may be evicted and renamed at any time
    } else if (step->used < step->held) {
      return_to_bucket(record, step->held - step->used, id.created_ms);
    } else {
      overdraw_bucket(record, step->excess(), now);
    }
    record.updated_ms.put(now.ms);
    waiting |= record.queue_length.peek();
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
  HoldHead hold;
  if (const ResultCode code = hold.read(segment, id); code != ResultCode::ok) [[unlikely]] {
    return code;
  }
  const Item last = segment.item_of(id.slot, hold.count - 1).load();
  const bool is_priced = last.shape.bits == 0;
  const std::uint64_t* amount = settlement.amounts.empty() ? nullptr : settlement.amounts.data();
  if ((amount != nullptr && settlement.amounts.size() != hold.count) ||
      (is_priced && settlement.is_plain && (amount != nullptr || is_metered_price(segment, last))))
      [[unlikely]] {
    return HoldHead::finish(segment, id, false);
  }
  JournalWord* const entry = writer.room(most_entry_words(hold.count), Purpose::finish);
  if (entry == nullptr) [[unlikely]] {
    return ResultCode::journal_full;
  }

  std::array<Return, kMaxItems * kMaxDepth> steps;
  Return* end = steps.data();
  JournalWord* word = entry + kOperationWords;
  JournalWord* note = word + 3 * std::size_t{hold.count};
  const std::uint32_t quotas = segment.quota_extent();
  // It stands for the amounts in 48 bits, and is the amount itself if there is only one. A cost is left out,
  // so that a repeat is known for one after its price has changed.
  std::uint64_t receipt = 0;
  std::uint64_t mixed = 0;
  if (is_priced && (amount != nullptr || settlement.state == SlotState::committed))
    mixed -= amount != nullptr ? *amount : segment.item_of(id.slot, 0).amount.load();
  bool is_sound = true;
  bool overruns = false;
  segment.for_each_item(id.slot, hold.count, [&](const SharedItem& shared) ALLOT_LAMBDA {
    const std::uint64_t target = shared.target.load();
    const Item item = Item::of(target, shared.amount.load());
    const std::uint64_t used = amount != nullptr                          ? *amount++
                               : settlement.state == SlotState::committed ? item.amount
                                                                          : 0;
    word++->put(target);
    word++->put(item.amount);
    word++->put(used);
    mixed = mix(receipt = mixed + used);
    if (item.quota >= quotas || used > item.amount) [[unlikely]] {
      is_sound &= item.quota < quotas && used <= kMaxAmount;
      overruns |= item.shape.bits != 0;
      if (!is_sound) return;
    }
    for_each_step(segment, item, [&](Record& record, unsigned kinds) ALLOT_LAMBDA {
      const auto kind = static_cast<Kind>(kinds & 3);
      note->put(0);
      if (kind != Kind::rate || used != item.amount) {
        prefetch_to_write(&record);
        *end++ = {&record, note, item.amount, used, kind};
      }
      ++note;
    });
  });
  out.receipt = receipt & kMaxAmount;
  // A coarse clock may be behind the precise one that the reserve read.
  now.ms = std::max(now.ms, id.created_ms);
  ResultCode code = HoldHead::finish(segment, id, is_sound);
  if (code == ResultCode::ok) code = may_end(hold.word, id, settlement, now, out);
  if (code == ResultCode::ok && overruns) [[unlikely]] {
    code = check_overrun(segment, id, settlement.amounts);
    if (code == ResultCode::ok && now.us == 0) return ResultCode::retry;
  }
  if (code != ResultCode::ok) [[unlikely]] {
    return code;
  }

  const Timing timing = Timing::of(id.generation, now.ms);
  entry[1].put(timing.first);
  entry[2].put(timing.second);
  const std::uint64_t words = note - entry;
  const Operation operation = writer.open(
      EntryHead::of(EntryKind::settlement, words, id.slot, hold.count).with(settlement.state), words);
  const Return* untaken = steps.data();
  if (overruns) [[unlikely]] {
    code = take_excess(writer, operation, id, settlement.amounts, untaken, end);
  }
  if (code == ResultCode::ok) code = decide(writer, operation, hold.word, id, settlement, now, out);
  if (code == ResultCode::ok) [[likely]] {
    const bool whole = settle(writer, operation, steps.data(), end, id, now, out);
    operation.publish(whole ? EntryResult::won : EntryResult::stopped);
  } else {
    const bool whole = code != ResultCode::retry && return_excess(writer, operation, steps.data(), untaken);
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
