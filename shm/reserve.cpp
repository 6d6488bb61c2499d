#include "shm/reserve.hpp"

namespace allot::shm {
namespace {

class Taking {
 public:
  Taking(const Segment& segment, const OpenReserve& open, std::span<const Demand> demands, const Terms& terms,
         Now now, Grant& grant)
      : segment_(segment), open_(open), demands_(demands), terms_(terms), now_(now), grant_(grant) {}

  // Each path from its root down. `taken` counts levels, with or without a quota, across all the demands.
  Verdict take_rest(unsigned& taken) {
    JournalWord* words = open_.items;
    unsigned level = 0;
    for (const Demand& demand : demands_) {
      const Shape shape = demand.route.shape();
      for (unsigned depth = 0; depth < shape.length(); ++depth, taken = std::max(taken, ++level)) {
        if (level < taken || shape.at(depth) == Kind::none) continue;
        const Verdict verdict =
            shape.at(depth) == Kind::rate ? draw(demand, depth, words) : take(demand, depth, words);
        if (verdict != Verdict::ok) return verdict;
      }
      words += 2 + shape.length();
    }
    return Verdict::ok;
  }

  // Each path from its leaf up.
  [[nodiscard]] Result give_back(unsigned taken) const {
    JournalWord* words = open_.items;
    bool stopped = open_.operation.revoked();
    for (const Demand& demand : demands_) {
      const Shape shape = demand.route.shape();
      const unsigned levels = std::min(taken, shape.length());
      for (unsigned depth = levels; depth-- > 0;) {
        if (shape.at(depth) == Kind::none) continue;
        Record& record = segment_.level_of(demand.quota, depth);
        if (shape.at(depth) == Kind::rate) {
          // Once revoked, the record may have been evicted and renamed.
          const bool same_name =
              Route{segment_.records[demand.quota].route.load()}.serial() == demand.route.serial();
          if (!stopped || same_name) return_to_bucket(record, demand.amount, now_.ms);
        } else if (!stopped) {
          stopped = !step_back(open_.operation, segment_.counted_at(demand.item(), depth).counter,
                               words[2 + depth], demand.amount, 0);
        }
      }
      taken -= levels;
      words += 2 + shape.length();
    }
    return stopped ? Result::stopped : Result::lost;
  }

 private:
  // Asked after the load of a word, like `revoked`: the daemon changes a route and then fences its path.
  [[nodiscard]] bool rerouted(const Demand& demand) const {
    return segment_.records[demand.quota].route.load() != demand.route.bits &&
           in_place(Safeguard::route_check);
  }

  Verdict take(const Demand& demand, unsigned depth, JournalWord* words) {
    const Record& level = segment_.level_of(demand.quota, depth);
    Record& record = segment_.counted_at(demand.item(), depth);
    Ruling ruling{};
    const auto admit = [&](std::uint64_t used) {
      if (rerouted(demand)) return Verdict::rerouted;
      const bool gate_is_open = used + demand.amount < record.gate.load();
      if (!gate_is_open && &record != &level) return Verdict::retry;  // a shard has no other rules
      ruling = gate_is_open ? Ruling{Verdict::ok}
                            : rule_on_counter(segment_, {demand.item(), terms_.called}, depth, used);
      if (gate_is_open || ruling.verdict != Verdict::ok) return ruling.verdict;
      return leaves_siblings_their_guarantees(segment_, demand.item(), depth, used) ? Verdict::ok
                                                                                    : Verdict::guaranteed;
    };
    Counter after{};
    const Verdict verdict =
        step_up(open_.operation, record.counter, words[2 + depth], demand.amount, admit, after);
    if (verdict == Verdict::ok)
      note_level(demand, depth, record, words[0], ruling, after.used(),
                 &record == &level ? record.widen(after.version(), record.bucket) : level.version());
    return verdict;
  }

  Verdict draw(const Demand& demand, unsigned depth, JournalWord* words) {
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
    note_level(demand, depth, record, words[0], ruling, owed,
               record.widen(version_of(after.bits), record.counter));
    return Verdict::ok;
  }

  void note_level(const Demand& demand, unsigned depth, Record& record, JournalWord& target, Ruling ruling,
                  std::uint64_t used, std::uint64_t version) {
    record.updated_ms.put(now_.ms);
    if (ruling.shadowed) target.put(target.peek() | std::uint64_t{1} << (kShadowShift + depth));
    if (&demand != demands_.data()) return;
    grant_.available = std::min(grant_.available, Standing{record.limit.peek(), used, 0}.available());
    grant_.version = version;  // the leaf's comes last
  }

  const Segment& segment_;
  const OpenReserve& open_;
  std::span<const Demand> demands_;
  const Terms& terms_;
  Now now_;
  Grant& grant_;
};

Verdict search(const Segment& segment, const Terms& terms, Attempt& out) {
  if (terms.key == nullptr) return Verdict::ok;
  out.search = search_key(segment, terms.key->key, true);
  return out.search.verdict;
}

Verdict lack_of_supplies(Journal& journal, const Terms& terms) {
  if (terms.key != nullptr && (journal.segment().header->keys_full.peek() != 0 || !journal.has_key_node()))
    return Verdict::no_key_node;
  return journal.has_slot() ? Verdict::ok : Verdict::no_slot;
}

}  // namespace

Verdict try_reserve(Journal& journal, std::span<const Demand> demands, const Terms& terms, Now now,
                    Attempt& out) {
  const Segment& segment = journal.segment();
  if (!segment.header->live_at(now.ms)) return Verdict::no_daemon;
  if (const Verdict found = search(segment, terms, out); found != Verdict::ok) return found;
  const Obstacle obstacle = find_obstacle(segment, demands, terms.called, now);
  if (const Verdict refusal =
          obstacle.verdict != Verdict::ok ? obstacle.verdict : lack_of_supplies(journal, terms);
      refusal != Verdict::ok) {
    // What is in the way may be this very key's.
    if (const Verdict found = search(segment, terms, out); found != Verdict::ok) return found;
    out.obstacle = obstacle;
    return refusal;
  }

  std::uint64_t size = first_item_word(terms);
  for (const Demand& demand : demands) size += 2 + demand.route.shape().length();
  JournalWord* const words = journal.room(size, Purpose::start);
  if (words == nullptr) return Verdict::no_journal;
  for (JournalWord* next = words + first_item_word(terms); const Demand& demand : demands) {
    (next++)->put(demand.item().target());
    (next++)->put(demand.amount);
    for (unsigned depth = 0; depth < demand.route.shape().length(); ++depth) (next++)->put(0);
  }
  const OpenReserve open = open_reserve(journal, demands, terms, now, words, size);
  const Verdict linked = terms.key == nullptr ? Verdict::ok
                                              : link_key_node(segment, open.operation, open.key_node,
                                                              terms.key->key, out.search);
  out.grant.available = UINT64_MAX;
  return finish_reserve(segment, open, demands, terms, now, linked, 0, out.grant);
}

Verdict finish_reserve(const Segment& segment, const OpenReserve& open, std::span<const Demand> demands,
                       const Terms& terms, Now now, Verdict so_far, unsigned taken, Grant& grant) {
  Taking taking(segment, open, demands, terms, now, grant);
  const Verdict verdict = so_far == Verdict::ok ? taking.take_rest(taken) : so_far;
  if (verdict == Verdict::ok && !open.operation.revoked() && decide_reserve(open, terms)) {
    open.operation.publish(Result::won);
    grant.id = open.id;
    return Verdict::ok;
  }
  open.slot.void_if_pending(open.id.generation);
  open.operation.publish(taking.give_back(taken));
  // The next attempt's look says what was in the way, if it still is.
  return verdict == Verdict::key_found || verdict == Verdict::rerouted ? verdict : Verdict::retry;
}

}  // namespace allot::shm
