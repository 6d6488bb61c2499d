#include "shm/ending.hpp"

namespace allot::shm {
namespace {

class Finishing {
 public:
  Finishing(Journal& journal, const HoldId& id, const Ending& ending, Now now, Ended& out)
      : journal_(journal), segment_(journal.segment()), id_(id), ending_(ending), now_(now), out_(out) {}

  Verdict run() {
    if (const Verdict verdict = hold_.read(segment_, id_); verdict != Verdict::ok) {
      return verdict;
    }
    if (!ending_.amounts.empty() && ending_.amounts.size() != count()) {
      return Verdict::bad_amounts;
    }
    bool overrun = false;
    std::uint64_t size = kOperationWords;
    for (unsigned index = 0; index < count(); ++index) {
      const Item& item = hold_.items[index];
      used_[index] = ending_.state != State::committed ? 0
                     : ending_.amounts.empty()         ? item.amount
                                                       : ending_.amounts[index];
      if (used_[index] > kMaxAmount || item.quota >= segment_.records.size()) {
        return Verdict::bad_amounts;
      }
      overrun |= used_[index] > item.amount;
      size += 3 + item.shape.length();
    }
    out_.receipt =
        ending_.state == State::committed ? receipt_for(segment_.hasher, {used_.data(), count()}) : 0;
    if (const Verdict verdict = standing(hold_.word); verdict != Verdict::ok) {
      return verdict;
    }
    if (overrun && !may_overrun()) {
      return Verdict::exceeds_hold;
    }
    JournalWord* const words = journal_.room(size, Purpose::finish);
    if (words == nullptr) {
      return Verdict::no_journal;
    }
    return operate(words, size, overrun);
  }

 private:
  [[nodiscard]] unsigned count() const { return hold_.count; }
  [[nodiscard]] std::uint64_t excess(unsigned index) const {
    return used_[index] - std::min(used_[index], hold_.items[index].amount);
  }

  Verdict standing(SlotWord word) {
    if (word.is(id_.generation, State::held) && (!ending_.only_if_due || word.deadline_ms() <= now_.ms)) {
      return Verdict::ok;
    }
    out_.found = word;
    if (word.generation() != id_.generation || word.state() < State::held) return Verdict::moved_on;
    return word.state() == State::held ? Verdict::not_due : Verdict::ended;
  }

  [[nodiscard]] bool may_overrun() const {
    for (unsigned index = 0; index < count(); ++index) {
      const Route route{segment_.records[hold_.items[index].quota].route.load()};
      if (excess(index) != 0 && !route.has(Route::kChargeOverrun)) return false;
    }
    return true;
  }

  Verdict operate(JournalWord* words, std::uint64_t size, bool overrun) {
    fill_entry(words);
    const Operation operation =
        journal_.open(EntryHead::of(EntryKind::ending, size, id_.slot, count()).with(ending_.state), size);
    words += kOperationWords;
    unsigned taken = 0;
    Verdict verdict = overrun ? take_excess(operation, words, taken) : Verdict::ok;
    if (verdict == Verdict::ok) verdict = decide(operation);
    if (verdict == Verdict::ok) {
      operation.publish(settle(operation, words) ? Result::won : Result::stopped);
    } else {
      operation.publish(verdict != Verdict::retry && return_excess(operation, words, taken)
                            ? Result::lost
                            : Result::stopped);
    }
    return verdict;
  }

  void fill_entry(JournalWord* words) const {
    words = fill_ending_timing(words, id_, now_);
    for (unsigned index = 0; index < count(); ++index) {
      const Item& item = hold_.items[index];
      words = fill_ending_item(words, item.target(), item.amount, used_[index]);
      for (unsigned depth = 0; depth < item.shape.length(); ++depth) (words++)->put(0);
    }
  }

  // The excess is reserved before the decision, so that no counter runs low if this thread dies after it.
  Verdict take_excess(const Operation& operation, JournalWord* words, unsigned& taken) const {
    for (unsigned index = 0; index < count(); ++index) {
      const Item& item = hold_.items[index];
      const std::uint64_t amount = excess(index);
      // While the hold stands its records cannot be evicted, and after that none may be touched.
      const auto admit = [&](std::uint64_t used) {
        const SlotWord word{segment_.slots[id_.slot].word.load()};
        if (!word.is(id_.generation, State::held)) return Verdict::retry;
        // Asked again, so that no overrun follows a reload that has forbidden it and fenced the path.
        return used + amount <= kMaxAmount && may_overrun() ? Verdict::ok : Verdict::exceeds_hold;
      };
      for (unsigned depth = 0; depth < item.shape.length(); ++depth, ++taken) {
        if (amount == 0 || !is_counted(item.shape.at(depth))) continue;
        Counter after{};
        const Verdict verdict = step_up(operation, segment_.counted_at(item, depth).counter, words[3 + depth],
                                        amount, admit, after);
        if (verdict != Verdict::ok) return verdict;
      }
      words += 3 + item.shape.length();
    }
    return Verdict::ok;
  }

  bool return_excess(const Operation& operation, JournalWord* words, unsigned taken) const {
    for (unsigned index = 0; index < count(); ++index) {
      const Item& item = hold_.items[index];
      const unsigned levels = std::min(taken, item.shape.length());
      for (unsigned depth = levels; depth-- > 0;) {
        if (excess(index) == 0 || !is_counted(item.shape.at(depth))) continue;
        if (!step_back(operation, segment_.counted_at(item, depth).counter, words[3 + depth], excess(index),
                       0))
          return false;
      }
      taken -= levels;
      words += 3 + item.shape.length();
    }
    return true;
  }

  Verdict decide(const Operation& operation) {
    const SlotWord ended = SlotWord::ended(id_.generation, ending_.state, journal_.lane_index(),
                                           operation.number(), out_.receipt);
    WideWord& word = segment_.slots[id_.slot].word;
    for (SlotWord seen = hold_.word;;) {
      if (operation.revoked()) {
        return Verdict::retry;
      }
      if (word.replace(seen.bits, ended.bits)) {
        return Verdict::ok;
      }
      seen = {word.load()};
      if (const Verdict verdict = standing(seen); verdict != Verdict::ok) return verdict;
    }
  }

  // Each path from its leaf up. False if the daemon has taken the counters over.
  bool settle(const Operation& operation, JournalWord* words) {
    bool whole = true;
    for (unsigned index = 0; index < count(); ++index) {
      const Item& item = hold_.items[index];
      for (unsigned depth = item.shape.length(); depth-- > 0;) {
        const Kind kind = item.shape.at(depth);
        if (kind == Kind::none) continue;
        Record& record =
            kind == Kind::rate ? segment_.level_of(item.quota, depth) : segment_.counted_at(item, depth);
        if (kind == Kind::rate) {
          settle_bucket(operation, record, item.amount, used_[index], id_.created_ms, now_);
        } else if (whole) {
          whole = step_back(operation, record.counter, words[3 + depth], item.amount + excess(index),
                            kind == Kind::capacity ? used_[index] : 0);
        }
        record.updated_ms.put(now_.ms);
        out_.others_wait |= record.queue_length.peek() != 0;
      }
      words += 3 + item.shape.length();
    }
    return whole;
  }

  // Once revoked, the record may be evicted and renamed at any time, so it is left alone.
  static void settle_bucket(Operation operation, Record& record, std::uint64_t held, std::uint64_t used,
                            std::uint64_t drawn_ms, Now now) {
    if (operation.revoked()) return;
    if (used < held) return_to_bucket(record, held - used, drawn_ms);
    if (used > held) overdraw_bucket(record, used - held, {now.ms, std::max(now.us, now.ms * 1000)});
  }

  Journal& journal_;
  const Segment& segment_;
  const HoldId& id_;
  const Ending& ending_;
  Now now_;
  Ended& out_;
  HoldView<> hold_;
  std::array<std::uint64_t, kMaxItems> used_;
};

}  // namespace

Verdict try_end(Journal& journal, const HoldId& id, const Ending& ending, Now now, Ended& out) {
  return Finishing(journal, id, ending, now, out).run();
}

Verdict try_extend(Journal& journal, const HoldId& id, std::uint64_t deadline_ms, Ended& out) {
  constexpr unsigned kWords = 2;
  HoldView hold;
  if (const Verdict verdict = hold.read(journal.segment(), id); verdict != Verdict::ok) return verdict;
  out.found = hold.word;
  if (hold.word.state() != State::held) return Verdict::ended;
  JournalWord* const words = journal.room(kWords, Purpose::finish);
  if (words == nullptr) return Verdict::no_journal;
  words[1].put(id.generation);
  const Operation operation = journal.open(EntryHead::of(EntryKind::extend, kWords, id.slot), kWords);
  WideWord& word = journal.segment().slots[id.slot].word;
  const bool won = !operation.revoked() && word.replace(hold.word.bits, hold.word.fenced(deadline_ms).bits);
  operation.publish(won ? Result::won : Result::lost);
  return won ? Verdict::ok : Verdict::retry;
}

}  // namespace allot::shm
