#include "ledger/books/books.hpp"

#include <algorithm>

namespace allot::ledger {
namespace {

constexpr unsigned kDeepest = 7;

void require(bool holds, const char* otherwise) {
  if (!holds) throw BadEvent(otherwise);
}

void require_ending(Ending ending) {
  require(ending >= Ending::committed && ending <= Ending::expired, "unknown ending");
}

// Grows the table in one allocation, whose pages cost nothing until they are reached.
template <class T>
T& grown_to(std::vector<T>& table, std::uint32_t index, std::uint32_t capacity) {
  if (index >= table.size()) {
    table.reserve(capacity);
    table.resize(std::size_t{index} + 1);
  }
  return table[index];
}

template <class T, class InUse>
bool none_from(const std::vector<T>& table, std::size_t first, InUse in_use) {
  return std::none_of(table.begin() + std::min(first, table.size()), table.end(), in_use);
}

}  // namespace

void Books::apply(const Event& event, std::uint64_t time_ms) {
  require(segment_ || std::holds_alternative<SegmentStarted>(event), "an event comes before any segment");
  std::visit(
      Overloaded{
          [&](const Settled& settled) {
            require(
                fits(settled.item) && settled.id.slot < segment_->slots && hold(settled.id.slot) == nullptr,
                "a reservation names an unknown quota or a slot that is taken");
            require_ending(settled.ending);
            apply(settled);
          },
          [&](const Reserved& reserved) { apply(reserved); },
          [&](const Ended& ended) { apply(ended); },
          [&](const Extended& extended) { live_hold(extended.slot).deadline_ms = extended.deadline_ms; },
          [&](const Charged& charged) { charge(charged, time_ms); },
          [&](const Adjusted& adjusted) { adjust(adjusted, time_ms); },
          [&](const QuotaOpened& opened) { open(opened, time_ms); },
          [&](const QuotaEvicted& evicted) { evict(evicted.quota); },
          [&](const WindowSet& window) { set_window(window, time_ms); },
          [&](const CeilingSet& set) { open_account(set.quota).ceiling = set.ceiling; },
          [&](const ThresholdSet& set) { open_account(set.quota).threshold_percent = set.percent; },
          [&](const Repaired& repaired) { open_account(repaired.quota); },
          [&](const LimitSet& set) {
            if (set.limit) {
              overrides_.insert_or_assign(set.name, set);
            } else {
              overrides_.erase(set.name);
            }
          },
          [&](const FreeKeyUsed& used) {
            require(freed_.try_emplace({used.low, used.high}, used.amount).second,
                    "a free's key is used twice");
            free_keys_.push_back(used);
          },
          [&](const KeysForgotten& forgotten) { forget(forgotten); },
          [&](const LaneDrained& drained) {
            require(drained.lane < segment_->lanes, "a lane is out of range");
            grown_to(lanes_, drained.lane, segment_->lanes) = drained.position;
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
          [&](const KeyRestored& restored) { apply(restored); },
          [&](const LoanSet& loan) {
            open_account(loan.quota);
            loans_.insert_or_assign(loan.quota, loan);
            if (loan.id == Hash{}) loans_.erase(loan.quota);
          },
      },
      event);
}

void Books::apply(const Reserved& event) {
  require(event.id.slot < segment_->slots && hold(event.id.slot) == nullptr,
          "a reserve names a slot that is taken");
  check_items(event.items);
  if (event.key) {
    check_key(*event.key);
    add_key(*event.key, event.id);
  }
  Hold& hold = grown_to(holds_, event.id.slot, segment_->slots);
  hold.created_ms = event.id.created_ms;
  hold.deadline_ms = event.id.created_ms + event.ttl_ms;
  hold.generation = event.id.generation;
  hold.key_node = event.key ? event.key->node : Hold::kNoKey;
  hold.bound_session = event.bound_session;
  ++live_holds_;
  for (const Item& item : event.items) {
    hold.items.push_back(item);
    ++accounts_[item.quota].holds;
    for_each_level(item, [&](Account& account, Kind kind) {
      if (kind != Kind::rate) account.reserved += item.amount;
      touch(account, event.id.created_ms);
    });
  }
}

void Books::apply(const Ended& event) {
  Hold& hold = live_hold(event.slot);
  require_ending(event.ending);
  const bool commits = event.ending == Ending::committed;
  require(event.used.size() == (commits ? hold.items.size() : 0),
          "an ending has the wrong number of amounts");
  for (std::size_t index = 0; index < hold.items.size(); ++index) {
    const Item& item = hold.items[index];
    --accounts_[item.quota].holds;
    for_each_level(item, [&](Account& account, Kind kind) {
      if (kind != Kind::rate) account.reserved -= item.amount;
      if (kind == Kind::capacity && commits) account.committed += event.used[index];
      touch(account, event.time_ms);
    });
  }
  if (hold.key_node != Hold::kNoKey) {
    Key& key = keys_[hold.key_node];
    key.ending = event.ending;
    key.ended_ms = event.time_ms;
    key.deadline_ms = hold.deadline_ms;
    ended_keys_.push_back(hold.key_node);
  }
  hold.items.clear();
  --live_holds_;
}

std::optional<std::uint32_t> Books::find(std::string_view name) const {
  const auto found = names_.find(name);
  return found == names_.end() ? std::nullopt : std::optional(*found);
}

std::optional<std::uint64_t> Books::freed_under(const FreeKey& key) const {
  const auto found = freed_.find(key);
  return found == freed_.end() ? std::nullopt : std::optional(found->second);
}

std::uint64_t Books::cursor(std::string_view name) const {
  const auto found = cursors_.find(name);
  return found == cursors_.end() ? 0 : found->second;
}

void Books::take_touched(std::vector<std::uint32_t>& into) {
  into.clear();
  into.swap(touched_);
  for (const std::uint32_t quota : into) accounts_[quota].touched = false;
  std::erase_if(into, [&](std::uint32_t quota) { return !accounts_[quota].is_open(); });
}

Account& Books::open_account(std::uint32_t quota) {
  require(quota < accounts_.size() && accounts_[quota].is_open(), "an event names an unknown quota");
  return accounts_[quota];
}

Hold& Books::live_hold(std::uint32_t slot) {
  require(hold(slot) != nullptr, "an event names a reservation that is not held");
  return holds_[slot];
}

void Books::check_key(const KeyUse& use) const {
  require(use.node < segment_->key_nodes && !key_in_use(use.node), "a key names a node that is taken");
}

Key& Books::add_key(const KeyUse& use, const HoldId& id) {
  ++live_keys_;
  return grown_to(keys_, use.node, segment_->key_nodes) = {.use = use, .id = id, .in_use = true};
}

void Books::check_items(const Items& items) const {
  require(!items.empty() && std::ranges::all_of(items, [&](const Item& item) { return fits(item); }),
          "a reservation names an unknown quota");
}

void Books::open(const QuotaOpened& event, std::uint64_t time_ms) {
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
  Account& account = grown_to(accounts_, event.quota, segment_->quotas);
  account = {.updated_ms = time_ms,
             .parent = event.parent,
             .depth = static_cast<std::uint8_t>(depth),
             .touched = account.touched,
             .serial = event.serial,
             .name = event.name};
  names_.insert(event.quota);
}

void Books::evict(std::uint32_t quota) {
  Account& account = open_account(quota);
  require(account.holds == 0 && account.children == 0, "a quota is evicted while it is in use");
  if (account.parent != kNoParent) --accounts_[account.parent].children;
  names_.erase(quota);
  loans_.erase(quota);
  account = {.touched = account.touched};
}

void Books::charge(const Charged& event, std::uint64_t time_ms) {
  check_items(event.items);
  for (const Item& item : event.items) apply(Settled{.item = item, .ended_ms = time_ms, .used = item.amount});
}

void Books::adjust(const Adjusted& event, std::uint64_t time_ms) {
  Account& account = open_account(event.quota);
  const auto change = static_cast<std::uint64_t>(event.change);
  require(event.change >= 0 || 0 - change <= account.committed, "more is taken away than was committed");
  require(event.cause <= Cause::reload, "unknown cause");
  account.committed += change;
  // A scan that only confirms a figure is not activity, or no scanned quota would ever be idle.
  if (change != 0) touch(account, time_ms);
}

void Books::set_window(const WindowSet& event, std::uint64_t time_ms) {
  Account& account = open_account(event.quota);
  account.window_end_wall_ms = event.end_wall_ms;
  account.window_rule = event.rule;
  if (!event.turned) return;
  account.threshold_percent = 0;
  // An allowance does not start again with the window: only its lender can give more.
  if (const auto loan = loans_.find(event.quota); loan != loans_.end()) {
    loan->second.earlier += account.committed;
    account.ceiling -= std::min(account.ceiling, account.committed);
  }
  // An empty window that turns is not activity, or no windowed quota would ever be idle.
  if (std::exchange(account.committed, 0) != 0) touch(account, time_ms);
}

void Books::forget(const KeysForgotten& event) {
  require(event.of_reserves <= ended_keys_.size() && event.of_frees <= free_keys_.size(),
          "unknown keys are forgotten");
  for (std::uint64_t count = 0; count < event.of_reserves; ++count) {
    keys_[ended_keys_.front()].in_use = false;
    ended_keys_.pop_front();
  }
  live_keys_ -= event.of_reserves;
  for (std::uint64_t count = 0; count < event.of_frees; ++count) {
    freed_.erase(FreeKey{free_keys_.front().low, free_keys_.front().high});
    free_keys_.pop_front();
  }
}

void Books::start_segment(const SegmentStarted& event) {
  require(event.quotas <= 1U << 25 && event.slots <= 1U << 25 && event.key_nodes <= 1U << 27 &&
              event.lanes <= 1U << 12,
          "a segment is larger than any config allows");
  // The next checkpoint would otherwise be one that cannot be read back.
  require(none_from(accounts_, event.quotas, [](const Account& account) { return account.is_open(); }) &&
              none_from(holds_, event.slots, [](const Hold& held) { return !held.items.empty(); }) &&
              none_from(keys_, event.key_nodes, [](const Key& key) { return key.in_use; }),
          "a segment has no room for what is in use");
  segment_ = event;
  retirement_.reset();
  saved_records_ = std::vector<RecordSaved>();
  for (Hold& held : holds_) held.bound_session = 0;  // sessions belong to a segment
  lanes_.clear();
}

void Books::apply(const KeyRestored& event) {
  check_key(event.use);
  require_ending(event.ending);
  Key& key = add_key(event.use, event.id);
  key.deadline_ms = event.deadline_ms;
  key.ending = event.ending;
  key.ended_ms = event.ended_ms;
  ended_keys_.push_back(event.use.node);
}

}  // namespace allot::ledger
