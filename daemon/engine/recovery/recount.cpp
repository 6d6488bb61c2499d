#include "daemon/engine/recovery/recount.hpp"

#include <algorithm>

namespace allot::engine {
namespace {

constexpr std::size_t kCutsAtOnce = 8192;
constexpr unsigned kRepairAttempts = 1000;

// Where a step is booked: at the version that it noted, and in a takeover no later than the fence.
shm::RecordedVersion booked_at(shm::RecordedVersion note, std::uint32_t counter, const Fences& fences) {
  const auto fence = fences.find(counter);
  if (fence == fences.end()) return note;
  return note.noted() && note.at_or_before(fence->second) ? note : fence->second;
}

// A surplus of up to `kept` is left where it is.
std::int64_t shortfall(std::uint64_t wanted, std::uint64_t field, std::uint64_t kept) {
  return static_cast<std::int64_t>(wanted - field + std::min(saturating_sub(field, wanted), kept));
}

}  // namespace

Recount::Recount(Context& context, Journals& journals, Counters& counters)
    : context_(context), journals_(journals), counters_(counters) {}

void Recount::request(std::uint32_t quota, Why why) {
  if (quota >= queued_for_.size()) queued_for_.resize(context_.segment.records.size());
  if (queued_for_[quota] == Why{}) {
    queue_.push_back(quota);
    ++requested_;
  }
  queued_for_[quota] = std::max(queued_for_[quota], why);
}

void Recount::run() {
  if (phase_ == Phase::idle && !queue_.empty()) cut();
  if (phase_ == Phase::summing &&
      (journals_.passed(barrier_) || !shm::in_place(shm::Safeguard::recount_wait))) {
    phase_ = Phase::writing;
    const auto repair = [this] { repair_all(); };
    const auto must_be_durable = [](const Cut& cut) { return cut.why == Why::durable_change; };
    if (!shm::in_place(shm::Safeguard::delayed_repair)) {
      repair();
    } else if (std::ranges::any_of(cuts_, must_be_durable) && shm::in_place(shm::Safeguard::durable_room)) {
      context_.recorder.after_sync(repair);
    } else {
      context_.recorder.after_write(repair);
    }
  }
  while (!callbacks_.empty() && callbacks_.front().first <= finished_) {
    const Recorder::Callback callback = std::move(callbacks_.front().second);
    callbacks_.pop_front();
    callback();
  }
}

void Recount::cut() {
  for (; !queue_.empty() && cuts_.size() < kCutsAtOnce; queue_.pop_front()) {
    const std::uint32_t quota = queue_.front();
    const ledger::Account& account = context_.ledger_state.account(quota);
    const Why why = std::exchange(queued_for_[quota], Why{});
    const auto cut_counter = [&](std::uint32_t counter, std::uint64_t committed) {
      cut_of_[counter] = static_cast<std::uint32_t>(cuts_.size());
      cuts_.push_back({quota, counter, account.serial, account.depth, why, counters_.read(counter), committed,
                       counters_.reserved_in(quota, counter), account.window_end_wall_ms});
    };
    cut_counter(quota, account.committed);
    for (const std::uint32_t shard : counters_.shards_of(quota)) cut_counter(shard, 0);
  }
  barrier_ = journals_.barrier();
  open_at_cut_.assign(journals_.used(), 0);
  for (const JournalMark& mark : barrier_) open_at_cut_[mark.journal] = mark.position;
  phase_ = Phase::summing;
}

void Recount::count(const JournalEntry& operation, bool won, const Fences& fences) {
  // One that was opened after the cut has no step at or below it.
  if (fences.empty() &&
      (operation.journal >= open_at_cut_.size() || operation.number > open_at_cut_[operation.journal]))
    return;
  for (const EntryItem& entry_item : operation.entry_items()) {
    if (context_.ledger_state.fits(booked(entry_item.item)))
      count(entry_item, operation.head.kind(), won, fences);
  }
}

// An operation that won is booked whole. One that lost books a take only where it noted the give-back.
void Recount::count(const EntryItem& entry_item, shm::EntryKind entry, bool won, const Fences& fences) {
  const bool is_settlement = entry == shm::EntryKind::settlement;
  const bool consumes = entry == shm::EntryKind::consume;
  const std::uint64_t take = is_settlement ? entry_item.excess() : entry_item.item.amount;
  for_each_level(
      context_.ledger_state, entry_item.item, [&](std::uint32_t quota, unsigned depth, shm::Kind kind) {
        const std::uint32_t counter = counters_.used_by(entry_item.item, quota);
        const auto found = cut_of_.find(counter);
        if (found == cut_of_.end() || !shm::is_counted(kind) || (consumes && kind != shm::Kind::capacity))
          return;
        Cut& cut = cuts_[found->second];
        if (cut.quota != quota) return;  // the shard has changed hands since the cut
        if (!fences.empty() && quota != entry_item.item.quota &&
            shm::in_place(shm::Safeguard::children_first))
          (consumes ? cut.committed_below : cut.reserved_below) +=
              entry_item.item.amount + entry_item.excess();
        const std::uint64_t versions = entry_item.versions[entry_item.item.shape.steps_above(depth)].peek();
        const shm::RecordedVersion taken{static_cast<std::uint32_t>(versions)};
        const shm::RecordedVersion returned{static_cast<std::uint32_t>(versions >> 32)};
        if (!won && !returned.noted()) return;
        const auto before_cut = [&](shm::RecordedVersion note) {
          return booked_at(note, counter, fences).at_or_before(shm::RecordedVersion::of(cut.word.version()));
        };
        std::uint64_t& taken_into = consumes ? cut.committed : cut.reserved;
        if (before_cut(taken)) taken_into += take;
        if ((won && !is_settlement) || !before_cut(returned)) return;
        taken_into -= won ? entry_item.item.amount + take : take;
        if (won && kind == shm::Kind::capacity) cut.committed += entry_item.used;
      });
}

// The ledger state knows only the sum. Each counter keeps what it has, and then gets what replaces the holds
// that it loses, so that none rises past its allowance or shows room that is not there; a charge goes to the
// quota's own.
void Recount::share_out_committed(std::span<Cut> group) {
  std::uint64_t left = 0;
  for (Cut& cut : group) left += std::exchange(cut.committed, 0);
  const auto give = [&left](Cut& cut, std::uint64_t most) {
    cut.committed += std::min(left, most);
    left = saturating_sub(left, most);
  };
  for (Cut& cut : group) give(cut, cut.word.committed());
  for (Cut& cut : group) give(cut, saturating_sub(cut.word.reserved(), cut.reserved));
  give(group.front(), left);
}

void Recount::repair_all() {
  for (auto first = cuts_.begin(); first != cuts_.end(); ++finished_, ++context_.tally.recounts) {
    const auto last =
        std::find_if(first, cuts_.end(), [&](const Cut& cut) { return cut.quota != first->quota; });
    if (last - first > 1) share_out_committed({first, last});
    first = last;
  }
  // Children first, as every give-back goes: room in a parent must not show before a child's guarantee does.
  std::ranges::stable_sort(cuts_, std::greater(), &Cut::depth);
  for (const Cut& cut : cuts_) repair(cut);
  for (const Cut& cut : cuts_) show_window(cut);
  cuts_.clear();
  cut_of_.clear();
  phase_ = Phase::idle;
}

// Only now, so that no client is told to wait a whole window for the usage of the last one.
void Recount::show_window(const Cut& cut) const {
  if (context_.ledger_state.account(cut.quota).window_end_wall_ms == cut.window_end_wall_ms)
    context_.segment.records[cut.quota].window_end_ms.update(cut.window_end_wall_ms);
}

void Recount::repair(const Cut& cut) {
  const ledger::Account& account = context_.ledger_state.account(cut.quota);
  const auto wanted = shm::Counter::capped(cut.committed, cut.reserved, 0);
  const std::int64_t committed = shortfall(wanted.committed(), cut.word.committed(), cut.committed_below);
  const std::int64_t reserved = shortfall(wanted.reserved(), cut.word.reserved(), cut.reserved_below);
  if ((committed == 0 && reserved == 0) || !account.is_open() || account.serial != cut.serial) return;
  shm::Record& record = counters_.record(cut.counter);
  for (unsigned attempt = 0; attempt < kRepairAttempts; ++attempt) {
    const shm::Counter seen{record.counter.load()};
    // At its top a counter drops what is committed, so the difference no longer holds.
    if (committed < 0 && seen.committed() == shm::kMaxAmount && seen.bits != cut.word.bits) break;
    const auto repaired =
        shm::Counter::capped(seen.committed() + static_cast<std::uint64_t>(committed),
                             seen.reserved() + static_cast<std::uint64_t>(reserved), seen.version() + 1);
    if (!record.counter.replace(seen.bits, repaired.bits)) continue;
    record.updated_ms.put(context_.now.ms);
    repaired_.push_back(cut.quota);
    if (cut.why != Why::suspicion) return;
    ++context_.tally.repairs;
    context_.recorder.record(ledger::Repaired{cut.quota, committed, reserved});
    break;
  }
  // Either the CAS kept losing, or a stray write may have upset the cut's version too.
  request(cut.quota, cut.why);
}

}  // namespace allot::engine
