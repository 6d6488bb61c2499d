#include "ledger/quota/ledger_state.hpp"

#include <algorithm>
#include <cmath>

#include "ledger/quota/huge_pages.hpp"
#include "ledger/quota/snapshot.hpp"

namespace allot::ledger {
namespace {

constexpr unsigned kDeepest = 7;

[[noreturn, gnu::noinline]] void refuse(const char* why) { throw BadEvent(why); }

[[gnu::always_inline]] inline void require(bool holds, const char* otherwise) {
  if (!holds) refuse(otherwise);
}

[[gnu::always_inline]] inline void require_settlement(SettlementKind settlement) {
  require(settlement >= SettlementKind::committed && settlement <= SettlementKind::expired, "unknown ending");
}

// Each level of the item that has a quota, from the leaf up.
template <class Visit>
[[gnu::always_inline]] inline void for_each_level(Account* accounts, const RecordedItem& item, Visit visit) {
  Account* account = accounts + item.quota;
  // The kinds that are left, with this level's in the top two bits.
  for (std::uint32_t kinds = item.shape << (30 - 2 * account->depth);;) {
    if (kinds >> 30 != 0) [[likely]] {
      visit(*account, static_cast<RecordedKind>(kinds >> 30));
    }
    kinds <<= 2;
    if (kinds == 0) return;
    account = accounts + account->parent;
  }
}

// Grows the table in one allocation, whose pages cost nothing until they are reached.
template <class T>
T& grown_to(std::vector<T>& table, std::uint32_t index, std::uint32_t capacity) {
  if (index >= table.size()) {
    if (table.capacity() < capacity) {
      table.reserve(capacity);
      // Not at its start, so that a small daemon stays small.
      const std::size_t small = std::min<std::size_t>(capacity, (256 << 10) / sizeof(T));
      prefer_huge_pages(table.data() + small, (capacity - small) * sizeof(T));
    }
    table.resize(std::size_t{index} + 1);
  }
  return table[index];
}

template <class T, class InUse>
bool none_from(const std::vector<T>& table, std::size_t first, InUse in_use) {
  return std::none_of(table.begin() + std::min(first, table.size()), table.end(), in_use);
}

}  // namespace

LedgerState::LedgerState() : names_(kNameSets, NameSet(0, ByName{&accounts_}, ByName{&accounts_})) {}

// It calls nothing, so that the loops around it keep their registers.
[[gnu::always_inline]] inline void LedgerState::note_touched(Account& account) {
  if (account.touched) return;
  account.touched = true;
  touched_[touched_count_++] = static_cast<std::uint32_t>(&account - accounts_.data());
}

[[gnu::always_inline]] inline void LedgerState::touch(Account& account, RecordedKind kind,
                                                      std::uint64_t time_ms) {
  if (kind == RecordedKind::rate) account.owed = account.owed_at(time_ms);
  account.updated_ms = std::max(account.updated_ms, time_ms);
  if (account.watched) [[unlikely]] {
    note_touched(account);
  }
}

[[gnu::always_inline]] inline void LedgerState::spend(Account& account, RecordedKind kind,
                                                      std::uint64_t amount) {
  if (kind == RecordedKind::capacity) {
    if (account.committed == 0 && amount != 0) [[unlikely]] {
      note_touched(account);
    }
    account.committed += amount;
    return;
  }
  account.lapsed += amount;
  // With no rate, as in a ledger of version 1, the debt would only ever grow.
  if (kind == RecordedKind::rate && account.refill_per_ms != 0)
    account.owed += static_cast<double>(static_cast<std::int64_t>(amount));
}

[[gnu::noinline]] void LedgerState::before_change(std::span<const RecordedItem> items,
                                                  std::optional<std::uint32_t> slot) {
  if (slot) snapshot_->preserve_hold(*slot);
  for (const RecordedItem& item : items) {
    for (std::uint32_t quota = item.quota; quota != kNoParent; quota = accounts_[quota].parent)
      snapshot_->preserve_account(quota);
  }
}

void LedgerState::apply(const Event& event, std::uint64_t time_ms) {
  require(segment_ || std::holds_alternative<SegmentStarted>(event), "an event comes before any segment");
  std::visit(
      Overloaded{
          [&](const Consumed& consumed) { apply(consumed); },
          [&](const Reserved& reserved) {
            require(try_apply(reserved), "a reserve names a slot that is taken, or an unknown quota");
          },
          [&](const Ended& ended) { apply(ended); },
          [&](const Extended& extended) {
            LiveHold& held = live_hold(extended.slot);
            if (snapshot_ != nullptr) snapshot_->preserve_hold(extended.slot);
            held.deadline_ms = extended.deadline_ms;
          },
          [&](const Charged& charged) { charge(charged, time_ms); },
          [&](const Adjusted& adjusted) { adjust(adjusted, time_ms); },
          [&](const QuotaOpened& opened) { open(opened, time_ms); },
          [&](const QuotaEvicted& evicted) { evict(evicted.quota); },
          [&](const WindowSet& window) { set_window(window, time_ms); },
          [&](const CeilingSet& set) { open_account(set.quota).ceiling = set.ceiling; },
          [&](const ThresholdSet& set) { open_account(set.quota).threshold_percent = set.percent; },
          [&](const Repaired& repaired) { open_account(repaired.quota); },
          [&](const LimitSet& set) { overrides_.apply(set); },
          [&](const RateSet& set) { overrides_.apply(set); },
          [&](const ThresholdsSaved& saved) {
            open_account(saved.quota);
            thresholds_.insert_or_assign(saved.quota, saved);
          },
          [&](const UsageLapsed& lapsed) { lapse(lapsed, time_ms); },
          [&](const LapsedRestored& restored) { open_account(restored.quota).lapsed = restored.lapsed; },
          [&](const RefusalsCounted& counted) { refusals_.apply(counted); },
          [&](const FreeKeyUsed& used) {
            require(freed_.try_emplace({used.low, used.high}, used.amount).second,
                    "a free's key is used twice");
            free_keys_.push_back(used);
          },
          [&](const KeysForgotten& forgotten) { forget(forgotten); },
          [&](const JournalDrained& drained) {
            require(drained.journal < segment_->journals, "a journal is out of range");
            grown_to(journals_, drained.journal, segment_->journals) = drained.position;
          },
          [&](const SegmentStarted& started) { start_segment(started); },
          [&](const SegmentRetired& retired) { retirement_ = retired; },
          [&](const RecordSaved& saved) {
            open_account(saved.quota);
            saved_records_.push_back(saved);
          },
          [&](const ClockSet& set) { wall_less_steady_ms_ = set.wall_less_steady_ms; },
          [&](const CursorSet& set) {
            cursors_.insert_or_assign(set.name, set.value);
            if (set.value == 0) cursors_.erase(set.name);
          },
          [&](const QuotaRestored& restored) {
            Account& account = open_account(restored.quota);
            account.committed = restored.committed;
            account.updated_ms = restored.updated_ms;
          },
          [&](const KeyRestored& restored) { last_key_ms_ = std::max(last_key_ms_, restored.ended_ms); },
          [&](const LastKeyRestored& restored) { last_key_ms_ = restored.ended_ms; },
          [&](const RefillSet& set) { set_refill(set, time_ms); },
          [&](const BucketRestored& restored) {
            open_account(restored.quota).owed = static_cast<double>(restored.owed);
          },
          [&](const Progressed& progressed) {
            require(progressed.used.size() == live_hold(progressed.slot).items.size(),
                    "progress has the wrong number of amounts");
            progress_.insert_or_assign(progressed.slot, progressed.used);
          },
          [&](const TenantChanged& changed) { tenants_.apply(changed); },
          [&](const BalanceSet& set) { tenants_.apply(set); },
          [&](const DeliveryQueued& queued) { outbox_.apply(queued); },
          [&](const DeliveryTried& tried) { outbox_.apply(tried); },
          [&](const AllowanceSet& allowance) {
            open_account(allowance.quota);
            allowances_.insert_or_assign(allowance.quota, allowance);
            if (allowance.id == Hash{}) allowances_.erase(allowance.quota);
          },
      },
      event);
}

bool LedgerState::try_apply(const Reserved& event) {
  const std::uint32_t slot = event.id.slot;
  if (slot >= segment_->slots || hold(slot) != nullptr || !all_fit(event.items)) return false;
  if (snapshot_ != nullptr) [[unlikely]] {
    before_change({event.items.data(), event.items.size()}, slot);
  }
  if (first_spare_ == 0 || slot >= hold_of_slot_.size()) [[unlikely]] {
    make_room_for_hold(slot);
  }
  LiveHold& hold = holds_[first_spare_ - 1];
  hold_of_slot_[slot] = std::exchange(first_spare_, hold.next_spare);
  ++live_holds_;
  const std::uint64_t time_ms = event.id.created_ms;
  hold.created_ms = time_ms;
  hold.deadline_ms = time_ms + event.ttl_ms;
  hold.generation = event.id.generation;
  hold.bound_session = event.bound_session;
  hold.key.reset();
  if (event.key) {
    hold.key = *event.key;
    ++keyed_holds_;
  }
  hold.items.resize(event.items.size(), boost::container::default_init);
  RecordedItem* copy = hold.items.data();
  Account* const accounts = accounts_.data();
  for (const RecordedItem& item : std::span(event.items.data(), event.items.size())) {
    // By its halves, since a copy of the whole would stall on the stores that made it.
    copy->set_target(item.target());
    const std::uint64_t amount = copy++->amount = item.amount;
    ++accounts[item.quota].holds;
    if (item.shape == 0) [[unlikely]] {
      accounts[item.quota].updated_ms = time_ms;
    }
    for_each_level(accounts, item, [&](Account& account, RecordedKind kind) {
      ++account.grants;
      if (kind != RecordedKind::rate) account.reserved += amount;
      touch(account, kind, time_ms);
    });
  }
  return true;
}

[[gnu::noinline]] void LedgerState::make_room_for_hold(std::uint32_t slot) {
  grown_to(hold_of_slot_, slot, segment_->slots);
  if (first_spare_ != 0) return;
  grown_to(holds_, static_cast<std::uint32_t>(holds_.size()), segment_->slots);
  first_spare_ = static_cast<std::uint32_t>(holds_.size());
}

void LedgerState::apply(const Ended& event) {
  LiveHold& hold = live_hold(event.slot);
  require_settlement(event.settlement);
  const bool commits = event.settlement == SettlementKind::committed ||
                       (event.settlement == SettlementKind::expired && !event.used.empty());
  require(event.used.size() == (commits ? hold.items.size() : 0),
          "a settlement has the wrong number of amounts");
  if (snapshot_ != nullptr) [[unlikely]] {
    before_change({hold.items.data(), hold.items.size()}, event.slot);
  }
  const std::uint64_t time_ms = event.time_ms;
  static constexpr std::array<std::uint64_t, kMaxItems> kNothing{};
  Account* const accounts = accounts_.data();
  for (const std::uint64_t* amount = commits ? event.used.data() : kNothing.data();
       const RecordedItem item : std::span(hold.items.data(), hold.items.size())) {
    const std::uint64_t used = *amount++;
    --accounts[item.quota].holds;
    for_each_level(accounts, item, [&](Account& account, RecordedKind kind) {
      if (kind != RecordedKind::rate) account.reserved -= item.amount;
      touch(account, kind, time_ms);
      spend(account, kind, used);
    });
  }
  if (hold.key) {
    --keyed_holds_;
    last_key_ms_ = std::max(last_key_ms_, time_ms);
  }
  hold.next_spare = std::exchange(first_spare_, std::exchange(hold_of_slot_[event.slot], 0));
  --live_holds_;
  if (!progress_.empty()) forget_progress(event.slot);
}

[[gnu::noinline]] void LedgerState::forget_progress(std::uint32_t slot) { progress_.erase(slot); }

void LedgerState::apply(const Consumed& event) {
  require(fits(event.item), "a consume names an unknown quota");
  if (snapshot_ != nullptr) [[unlikely]] {
    before_change({&event.item, 1}, std::nullopt);
  }
  if (event.item.shape == 0) accounts_[event.item.quota].updated_ms = event.time_ms;
  for_each_level(accounts_.data(), event.item, [&](Account& account, RecordedKind kind) {
    ++account.grants;
    touch(account, kind, event.time_ms);
    spend(account, kind, event.item.amount);
  });
}

std::optional<std::uint32_t> LedgerState::find(std::string_view name) const {
  const NameSet& names = names_[name_set_of(name)];
  const auto found = names.find(name);
  return found == names.end() ? std::nullopt : std::optional(*found);
}

std::optional<std::uint64_t> LedgerState::freed_under(const FreeKey& key) const {
  const auto found = freed_.find(key);
  return found == freed_.end() ? std::nullopt : std::optional(found->second);
}

std::uint64_t LedgerState::cursor(std::string_view name) const {
  const auto found = cursors_.find(name);
  return found == cursors_.end() ? 0 : found->second;
}

void LedgerState::take_touched(std::vector<std::uint32_t>& into) {
  into.assign(touched_.data(), touched_.data() + std::exchange(touched_count_, 0));
  for (const std::uint32_t quota : into) accounts_[quota].touched = false;
  std::erase_if(into, [&](std::uint32_t quota) { return !accounts_[quota].is_open(); });
}

void LedgerState::restart_counts() {
  for (Account& account : accounts_) account.grants = 0;
}

// For a change.
Account& LedgerState::open_account(std::uint32_t quota) {
  require(quota < accounts_.size() && accounts_[quota].is_open(), "an event names an unknown quota");
  if (snapshot_ != nullptr) snapshot_->preserve_account(quota);
  return accounts_[quota];
}

[[gnu::always_inline]] inline LiveHold& LedgerState::live_hold(std::uint32_t slot) {
  require(hold(slot) != nullptr, "an event names a reservation that is not held");
  return holds_[hold_of_slot_[slot] - 1];
}

[[gnu::always_inline]] inline bool LedgerState::all_fit(const Items& items) const {
  return !items.empty() && std::ranges::all_of(items, [&](const RecordedItem& item) { return fits(item); });
}

void LedgerState::open(const QuotaOpened& event, std::uint64_t time_ms) {
  const bool taken = event.quota < accounts_.size() && accounts_[event.quota].is_open();
  require(event.quota < segment_->quotas && !taken && !event.name.empty() && !find(event.name),
          "a quota is opened twice");
  unsigned depth = 0;
  if (event.parent != kNoParent) {
    Account& parent = open_account(event.parent);
    require(parent.depth < kDeepest, "a quota is nested too deeply");
    depth = parent.depth + 1;
    ++parent.children;
  }
  if (snapshot_ != nullptr) snapshot_->preserve_account(event.quota);
  grown_to(touched_, event.quota, segment_->quotas);
  Account& account = grown_to(accounts_, event.quota, segment_->quotas);
  account = {.updated_ms = time_ms,
             .parent = event.parent,
             .depth = static_cast<std::uint8_t>(depth),
             .use = event.name.starts_with('/') ? Account::Use::price : Account::Use::quota,
             .touched = account.touched,
             .name = event.name,
             .serial = event.serial};
  names_[name_set_of(event.name)].insert(event.quota);
  ++open_quotas_;
}

void LedgerState::evict(std::uint32_t quota) {
  Account& account = open_account(quota);
  require(account.holds == 0 && account.children == 0, "a quota is evicted while it is in use");
  if (account.parent != kNoParent) --accounts_[account.parent].children;
  names_[name_set_of(account.name)].erase(quota);
  --open_quotas_;
  if (quota < refills_.size()) refills_[quota] = {quota};
  allowances_.erase(quota);
  thresholds_.erase(quota);
  std::erase_if(saved_records_, [quota](const RecordSaved& saved) { return saved.quota == quota; });
  account = {.touched = account.touched};
}

void LedgerState::charge(const Charged& event, std::uint64_t time_ms) {
  require(all_fit(event.items), "a charge names an unknown quota");
  if (snapshot_ != nullptr) before_change({event.items.data(), event.items.size()}, std::nullopt);
  for (const RecordedItem& item : event.items) {
    for_each_level(accounts_.data(), item, [&](Account& account, RecordedKind kind) {
      touch(account, kind, time_ms);
      spend(account, kind, item.amount);
    });
  }
}

void LedgerState::adjust(const Adjusted& event, std::uint64_t time_ms) {
  Account& account = open_account(event.quota);
  const auto change = static_cast<std::uint64_t>(event.change);
  require(event.change >= 0 || 0 - change <= account.committed, "more is taken away than was committed");
  require(event.cause <= AdjustmentCause::true_up, "unknown cause");
  account.committed += change;
  // A scan or a new price says that it was never spent.
  if (event.change < 0 && event.cause != AdjustmentCause::reconcile && event.cause < AdjustmentCause::cost)
    account.lapsed -= change;
  // A scan that only confirms a figure is not activity, or no scanned quota would ever be idle.
  if (change != 0) touch(account, RecordedKind::capacity, time_ms);
}

void LedgerState::set_window(const WindowSet& event, std::uint64_t time_ms) {
  Account& account = open_account(event.quota);
  account.window_end_wall_ms = event.end_wall_ms;
  account.window_rule = event.rule;
  if (!event.turned) return;
  account.threshold_percent = 0;
  if (const auto saved = thresholds_.find(event.quota); saved != thresholds_.end()) saved->second.raised = {};
  lapse({event.quota, account.committed}, time_ms);
}

void LedgerState::lapse(const UsageLapsed& event, std::uint64_t time_ms) {
  Account& account = open_account(event.quota);
  require(event.amount <= account.committed, "more lapses than was committed");
  // An allowance does not start again with the window: only its lender can give more.
  if (const auto allowance = allowances_.find(event.quota); allowance != allowances_.end()) {
    allowance->second.earlier += event.amount;
    account.ceiling -= std::min(account.ceiling, event.amount);
  }
  account.committed -= event.amount;
  account.lapsed += event.amount;
  // An empty window that turns is not activity, or no windowed quota would ever be idle.
  if (event.amount != 0) touch(account, RecordedKind::capacity, time_ms);
}

void LedgerState::set_refill(const RefillSet& event, std::uint64_t time_ms) {
  Account& account = open_account(event.quota);
  require(event.units == 0 || event.period_ms != 0, "a rate has no period");
  grown_to(refills_, event.quota, segment_->quotas) = event;
  if (account.owed != 0) touch(account, RecordedKind::rate, time_ms);
  if (event.units == 0) account.owed = 0;
  // Rounded down, so that the ledger state refills no faster than the bucket.
  account.refill_per_ms =
      event.units == 0
          ? 0
          : std::nextafter(static_cast<float>(static_cast<double>(event.units) / event.period_ms), 0.0F);
}

void LedgerState::forget(const KeysForgotten& event) {
  require(event.of_frees <= free_keys_.size(), "unknown keys are forgotten");
  for (std::uint64_t count = 0; count < event.of_frees; ++count) {
    freed_.erase(FreeKey{free_keys_.front().low, free_keys_.front().high});
    free_keys_.pop_front();
  }
}

void LedgerState::start_segment(const SegmentStarted& event) {
  require(event.quotas <= kMaxTableEntries && event.slots <= kMaxTableEntries && event.journals <= 1U << 12,
          "a segment is larger than any config allows");
  // The next checkpoint would otherwise be one that cannot be read back.
  require(none_from(accounts_, event.quotas, [](const Account& account) { return account.is_open(); }) &&
              none_from(hold_of_slot_, event.slots, [](std::uint32_t place) { return place != 0; }),
          "a segment has no room for what is in use");
  // The snapshot need not hear of this, since the same event follows it.
  segment_ = event;
  retirement_.reset();
  saved_records_ = std::vector<RecordSaved>();
  for (LiveHold& held : holds_) held.bound_session = 0;  // sessions belong to a segment
  journals_.clear();
}

}  // namespace allot::ledger
