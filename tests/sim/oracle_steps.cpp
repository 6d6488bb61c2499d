// The checks that follow each write to a slot or a record.
#include "daemon/engine/state/journal_entry.hpp"
#include "tests/sim/oracle.hpp"

namespace allot::sim {

using shm::SlotState;

namespace {

// The record itself or, for a shard, its quota's.
const shm::Record* owner_of(const shm::Segment& segment, const shm::Record& counted) {
  for (const shm::Record& record : segment.records) {
    const std::span<shm::Record> shards = segment.shards_of(record);
    const auto is_it = [&](const shm::Record& shard) { return &shard == &counted; };
    if (is_it(record) || (is_open(record) && std::ranges::any_of(shards, is_it))) return &record;
  }
  return nullptr;
}

// The head of the entry that the call has open, if the place is that.
const shm::JournalWord* open_entry_at(const Place& place, const Call& call) {
  const shm::Segment& segment = place.memory->segment;
  const shm::Journal& journal = segment.journals[call.journal];
  const std::uint64_t position = journal.head.load();
  if (journal.open.load() == position) return nullptr;
  const shm::JournalWord* head =
      engine::page_of(segment, call.journal, position) + position % shm::kPageWords;
  return static_cast<const void*>(head) == &place.memory->bytes()[place.offset] ? head : nullptr;
}

}  // namespace

void Oracle::before_write(const Place& place, Call* call) {
  if (!trusts_segment) return;
  const Unseen unseen;
  if (place.part == Part::slot && place.within() == 0) {
    word_before_ = place.memory->segment.slots[place.element()].word.load();
  } else if (place.part == Part::record && place.record() != nullptr) {
    word_before_ = place.record()->counter.load();
  } else if (place.part == Part::page && call != nullptr && call->hold.is_consume &&
             open_entry_at(place, *call) != nullptr) {
    word_before_ = open_entry_at(place, *call)->load();
  } else {
    mark("index of keys replaced", place.part == Part::directory && place.memory == machine_.served &&
                                       place.element() < place.memory->segment.key_directory.size());
    return;
  }
  write_ = place;
  writer_ = call;
}

void Oracle::judge_write() {
  const Unseen unseen;
  const shm::Segment& segment = write_.memory->segment;
  const auto index = static_cast<std::uint32_t>(write_.element());
  if (write_.part == Part::record) {
    on_record_write(*write_.record());
  } else if (write_.part == Part::page) {
    on_entry_write({static_cast<std::uint64_t>(word_before_)},
                   {segment.pages[index][write_.within() / sizeof(shm::JournalWord)].load()});
  } else if (const shm::u128 after = segment.slots[index].word.load(); after != word_before_) {
    on_slot_write(index, {word_before_}, {after});
  }
  write_ = {};
}

void Oracle::on_entry_write(shm::EntryHead before, shm::EntryHead after) {
  if (after.kind() != shm::EntryKind::consume) return;
  mark("consume stopped by the daemon", before.result() == shm::EntryResult::stopped);
  mark("consume given back", after.result() == shm::EntryResult::lost);
  if (before.result() != shm::EntryResult::won && after.result() == shm::EntryResult::won)
    grant(*writer_, {0, 0, writer_->now.ms}, 0);
}

void Oracle::on_slot_write(std::uint32_t slot, shm::SlotWord before, shm::SlotWord after) {
  if (writer_ == nullptr && before.bits == 0) return;  // a new segment is being filled
  if (after.generation() != before.generation()) {
    require(before.state() != SlotState::held, "one settlement: slot {} is used again while it is held",
            slot);
    mark("slot reused", shm::has_ended(before.state()));
    mark("generation wrapped", after.generation() == 0);
    return;
  }
  const shm::SlotStamp stamp{write_.memory->segment.slots[slot].stamp.load()};
  const shm::HoldId id{slot, after.generation(), stamp.created_ms()};
  if (before.state() == SlotState::pending) {
    if (after.state() == SlotState::held) return grant(*writer_, id, after.deadline_ms());
    return mark(writer_ == nullptr ? "voided by the daemon" : "voided by a client");
  }
  Hold* const hold = find(id);
  const bool stands = hold != nullptr && hold->state == SlotState::held && before.state() == SlotState::held;
  if (after.state() == SlotState::held && before.state() == SlotState::held &&
      after.deadline_ms() == before.deadline_ms()) {
    if (writer_ != nullptr) writer_->decided = hold;
    if (writer_ != nullptr && stands) raise_to(hold->reported, writer_->hold.reported);
    return;
  }
  require(stands, "one settlement: slot {} changes after its reservation has ended", slot);
  if (!stands) return;
  if (writer_ != nullptr) writer_->decided = hold;
  if (after.state() != SlotState::held) return end(*hold, after.state());
  hold->deadline_ms = after.deadline_ms();
  hold->earliest_deadline_ms = std::min(hold->earliest_deadline_ms, hold->deadline_ms);
}

void Oracle::on_record_write(const shm::Record& record) {
  const shm::Segment& segment = write_.memory->segment;
  const shm::Record* const owner = owner_of(segment, record);
  Level* const level = owner == nullptr ? nullptr : level_of(segment, *owner);
  if (level == nullptr) return;
  if (writer_ == nullptr && owner == &record) follow_rules(*level, record);
  if (write_.memory != machine_.file) return;
  const shm::Counter before{word_before_};
  const shm::Counter after{record.counter.load()};
  check_counter(*level, segment, *owner);

  mark("version wrapped", writer_ != nullptr && before.version() == UINT32_MAX && after.version() == 0);
  if (writer_ == nullptr || writer_->hold.entry_items.empty() || after.used() <= before.used()) return;
  // Tolerated race: a charge on one of a quota's shards does not stop the others at once. At worst they grant
  // as much past the limit as was charged since the daemon's last review, which check_admission holds them
  // to.
  const std::uint64_t used =
      level->sharded && level->may_be_charged ? after.used() : shm::spread_standing(segment, *owner).used();
  require(used <= level->allowed || !trusts_counters,
          "no oversell: a take brings {} to {}, past its limit of {}", level->name, used, level->allowed);
}

void Oracle::follow_rules(Level& level, const shm::Record& record) {
  const std::uint64_t limit = record.limit.load();
  if (level.bucket && limit > level.burst) *level.bucket += static_cast<double>(limit - level.burst);
  if (write_.within() == offsetof(shm::Record, limit)) level.burst = limit;
  if (record.queue_length.load() == 0) level.queued_since = kNever;
  level.allowed = std::max(
      level.allowed,
      shm::CallPlan{record.plan.load()}.has(shm::CallPlan::kShadow | shm::CallPlan::kLent) ? kNever : limit);
  if (level.allowed == kNever) level.bucket.reset();
  // Beside shards it is the ceiling that keeps the sum within the limit. A reload can make it a strict one.
  if (write_.within() == offsetof(shm::Record, ceiling) && level.sharded && configs_.size() == 1) {
    require(record.ceiling.load() <= level.allowed || !is_open(record),
            "no oversell: the ceiling of {} rises before its limit", level.name);
  }
  for (Call& call : calls_) {
    for (Leg& entry_item : call.hold.entry_items) {
      if (entry_item.level == &level) entry_item.loosest = std::max(entry_item.loosest, level.allowed);
    }
  }
}

void Oracle::grant(Call& call, const shm::HoldId& id, std::uint64_t deadline_ms) {
  constexpr std::int64_t kLeaseNs = (shm::kLeaseMs + 2) * 1'000'000;
  require(call.began_at <= daemon_down_since_, "fail closed: a reserve that began with no daemon is granted");
  require(call.began_ns < daemon_ran_ns_ + kLeaseNs, "fail closed: a reserve is granted on a lapsed lease");
  require(call.hold.is_consume || find(id) == nullptr, "one settlement: two reservations have one id");
  require(keeper_of(call.hold.key, !call.again) == nullptr, "one grant a key: key {} is granted twice",
          call.hold.key);
  mark("key used again", call.hold.key != 0 && std::ranges::count(holds_, call.hold.key, &Hold::key) != 0);

  Hold& hold = holds_.emplace_back(call.hold);
  hold.id = id;
  hold.deadline_ms = hold.earliest_deadline_ms = deadline_ms;
  hold.granted_at = machine_.moment;
  call.decided = &hold;
  check_cost(hold, hold.amounts);
  count_hold(hold, 1);
  refill_buckets();
  if (hold.is_consume) end(hold, SlotState::committed);
  for (const Leg& entry_item : hold.entry_items) check_admission(call, entry_item);
  check_counters();
}

void Oracle::check_admission(const Call& call, const Leg& entry_item) {
  const Level& level = *entry_item.level;
  check_pool(*entry_item.level);
  if (entry_item.loosest == kNever || !trusts_counters) return;
  // A consume keeps nothing in a concurrency, so others may have filled that since its step.
  if (call.hold.is_consume && entry_item.kind == shm::Kind::concurrency) return;
  if (entry_item.kind == shm::Kind::rate) {
    require(!level.bucket || static_cast<double>(level.drawn) <= *level.bucket + 1e-6,
            "no oversell: {} grants more than its burst and rate allow", level.name);
  } else {
    const std::uint64_t charged_meanwhile = level.overrun - entry_item.overrun_before;
    require(least_used(level) - std::min(least_used(level), charged_meanwhile) <= entry_item.loosest,
            "no oversell: {} has granted {} of {}", level.name, least_used(level), entry_item.loosest);
    check_guarantees(level);
  }
  const auto has_guarantee = [&](const Leg& other) {
    return other.level->parent == &level && std::ranges::any_of(configs_, [&](const auto& config) {
             const auto rule = config->rule_for(other.level->name);
             return rule && rule->guarantee != 0;
           });
  };
  require(call.called || level.queued_since >= call.began_at ||
              std::ranges::any_of(call.hold.entry_items, has_guarantee),
          "a newcomer jumps the queue of {}", level.name);
}

// Only while nothing but grants has pressed on the parent: a charge or a lower limit may take what is owed.
void Oracle::check_guarantees(const Level& parent) {
  const auto is_being_charged = [&](const Hold& hold) {
    return hold.charged_late && std::ranges::count(hold.entry_items, &parent, &Leg::level) != 0;
  };
  if (configs_.size() != 1 || parent.overrun != 0 || std::ranges::any_of(holds_, is_being_charged)) return;
  std::uint64_t owed = 0;
  for (const auto& [name, child] : levels_) {
    const auto rule = child.parent == &parent ? configs_.front()->rule_for(name) : nullptr;
    if (rule) owed += rule->guarantee - std::min(rule->guarantee, least_used(child));
  }
  require(owed == 0 || least_used(parent) + owed <= parent.allowed,
          "no oversell: {} has granted {} of {} and still owes guarantees of {}", parent.name,
          least_used(parent), parent.allowed, owed);
}

void Oracle::check_cost(const Hold& hold, const std::vector<std::uint64_t>& amounts) {
  if (!is_priced(hold.names)) return;
  require(amounts.front() == cost_of(amounts.back()), "one price: {} units are charged {}", amounts.back(),
          amounts.front());
  mark("priced");
}

void Oracle::end(Hold& hold, SlotState settlement) {
  const std::uint64_t now_ms = machine_.now_in(*write_.memory).ms;
  if (settlement == SlotState::expired) {
    const bool orphaned = hold.bound_session != 0 && !machine_.session_lives(hold.bound_session);
    require(hold.deadline_ms <= now_ms || orphaned, "one settlement: a hold expires before its deadline");
    mark(hold.deadline_ms <= now_ms ? "expired" : "ended with its process");
  }
  count_hold(hold, -1);
  hold.state = settlement;
  hold.ended_at = machine_.moment;
  hold.ended_ms = writer_ != nullptr ? writer_->now.ms : std::min(now_ms, daemon_clock_ms_);
  if (settlement == SlotState::expired) hold.used = hold.reported;
  if (settlement == SlotState::committed)
    hold.used = writer_->hold.used.empty() ? hold.amounts : writer_->hold.used;
  if (hold.used.empty()) return;
  mark("expired with its progress", settlement == SlotState::expired);
  check_cost(hold, hold.used);
  const std::int64_t wall_ms = writer_ != nullptr ? writer_->wall_ms : machine_.wall_ms();
  for (const Leg& entry_item : hold.entry_items) {
    Level& level = *entry_item.level;
    const std::uint64_t used = hold.used[entry_item.item];
    mark("committed above the hold", used > entry_item.amount);
    if (entry_item.kind == shm::Kind::rate && level.bucket)
      *level.bucket -= static_cast<double>(std::min(used, entry_item.amount));
    if (entry_item.kind == shm::Kind::capacity && level.lent) spend_from_pool(level, used);
    if (entry_item.kind != shm::Kind::capacity || level.drops_usage) continue;
    level.changes.push_back({static_cast<std::int64_t>(used), wall_ms, &hold});
    level.overrun += used - std::min(used, entry_item.amount);
  }
  check_counters();
}

void Oracle::count_hold(const Hold& hold, int sign) {
  for (const Leg& entry_item : hold.entry_items)
    (entry_item.kind == shm::Kind::rate ? entry_item.level->drawn : entry_item.level->reserved) +=
        sign * entry_item.amount;
}

// A commit counts for as long as its window surely lasts, and a free for as long as its window may.
std::uint64_t Oracle::least_of(const std::vector<Change>& changes, const config::Window* window) const {
  std::int64_t sum = 0;
  for (const Change& change : changes) {
    const std::int64_t doubt_ms = change.amount > 0 ? -machine_.wall_doubt_ms() : machine_.wall_doubt_ms();
    if (window == nullptr || machine_.wall_ms() - doubt_ms < window->end_after(change.wall_ms + doubt_ms)) {
      sum += change.amount;
    }
  }
  return std::max<std::int64_t>(sum, 0);
}

void Oracle::check_counter(const Level& level, const shm::Segment& segment, const shm::Record& record) {
  if (!trusts_counters || !is_open(record)) return;
  const std::uint64_t counted = shm::spread_standing(segment, record).used();
  require(counted >= std::min(least_used(level), shm::kMaxAmount),
          "no oversell: the counter of {} is {}, below the true {}", level.name, counted, least_used(level));
}

void Oracle::check_counters() {
  // A decision in a segment that is being replaced must be in the new one's counters as well.
  const shm::Segment& segment = machine_.file->segment;
  for (const shm::Record& record : segment.records) {
    if (const Level* level = level_of(segment, record)) check_counter(*level, segment, record);
  }
}

void Oracle::refill_buckets() {
  const std::uint64_t now_us = std::max(refilled_us_, machine_.now_in(*machine_.file).us);
  const auto elapsed_us = static_cast<double>(now_us - std::exchange(refilled_us_, now_us));
  for (auto& [name, level] : levels_) {
    if (level.bucket) *level.bucket += level.units_per_us * elapsed_us;
  }
}

Level* Oracle::level_of(const shm::Segment& segment, const shm::Record& record) {
  if (digests_.empty() || std::exchange(digest_seed_, segment.identity.seed) != segment.identity.seed) {
    digests_.clear();
    for (auto& [name, level] : levels_) digests_.emplace_back(segment.hasher.name(name), &level);
  }
  const shm::Digest name = record.name.load();
  for (const auto& [digest, level] : digests_) {
    if (digest == name) return level;
  }
  return nullptr;
}

}  // namespace allot::sim
