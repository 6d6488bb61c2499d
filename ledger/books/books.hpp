// What the ledger's events add up to. The daemon applies each event as it records it, and recovery applies
// the same events again, so the two cannot disagree.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/functional/function_ref.h>

#include <deque>
#include <map>
#include <string_view>
#include <vector>

#include "ledger/books/events.hpp"

namespace allot::ledger {

struct Account {
  std::uint64_t committed = 0;
  std::uint64_t reserved = 0;
  std::uint64_t updated_ms = 0;
  std::uint32_t parent = kNoParent;
  std::uint8_t depth = 0;
  bool touched = false;
  std::uint8_t threshold_percent = 0;
  std::uint32_t holds = 0;  // that name this quota itself
  std::uint32_t children = 0;
  std::uint32_t serial = 0;
  std::uint32_t window_rule = 0;
  std::int64_t window_end_wall_ms = 0;
  std::uint64_t ceiling = 0;
  std::string name;  // empty while the index is free

  [[nodiscard]] bool is_open() const { return !name.empty(); }
  [[nodiscard]] std::uint64_t used() const { return committed + reserved; }
};

struct Hold {
  static constexpr std::uint32_t kNoKey = 0xffff'ffff;
  std::uint64_t created_ms = 0;
  std::uint64_t deadline_ms = 0;
  std::uint32_t generation = 0;
  std::uint32_t key_node = kNoKey;
  std::uint32_t bound_session = 0;
  Items items;  // empty while the slot holds nothing
};

struct Key {
  KeyUse use{};
  HoldId id{};
  std::uint64_t deadline_ms = 0;
  std::uint64_t ended_ms = 0;
  Ending ending{};  // zero while its reservation is held
  bool in_use = false;
};

class Books {
 public:
  using FreeKey = std::pair<Hash, Hash>;

  Books() = default;
  Books(const Books&) = delete;  // the name index points at the accounts
  Books& operator=(const Books&) = delete;

  // Each throws BadEvent, and changes nothing, if the event does not fit what came before it.
  void apply(const Event& event, std::uint64_t time_ms);
  void apply(const Reserved& event);
  void apply(const Ended& event);
  void apply(const KeyRestored& event);
  // The caller has checked `fits(event.item)`.
  [[gnu::always_inline]] void apply(const Settled& event) {
    for_each_level(event.item, [&](Account& account, Kind kind) {
      account.committed += kind == Kind::capacity ? event.used : 0;
      touch(account, event.ended_ms);
    });
  }

  // Events that bring empty books to this state.
  void checkpoint(absl::FunctionRef<void(const Event&)> emit) const;

  // Whether the item names an open quota, and its shape ends at that quota's level.
  [[nodiscard]] [[gnu::always_inline]] bool fits(const Item& item) const {
    if (item.quota >= accounts_.size()) return false;
    const Account& account = accounts_[item.quota];
    return account.is_open() && static_cast<unsigned>(item.shape >> (2 * account.depth)) - 1 < 3;
  }

  [[nodiscard]] const std::vector<Account>& accounts() const { return accounts_; }
  [[nodiscard]] const Account& account(std::uint32_t quota) const { return accounts_[quota]; }
  [[nodiscard]] std::optional<std::uint32_t> find(std::string_view name) const;
  [[nodiscard]] std::size_t open_quotas() const { return names_.size(); }
  // Null unless the slot holds a reservation.
  [[nodiscard]] const Hold* hold(std::uint32_t slot) const {
    return slot < holds_.size() && !holds_[slot].items.empty() ? &holds_[slot] : nullptr;
  }
  [[nodiscard]] std::uint32_t slots_seen() const { return static_cast<std::uint32_t>(holds_.size()); }
  [[nodiscard]] std::size_t live_holds() const { return live_holds_; }
  [[nodiscard]] const std::vector<Key>& keys() const { return keys_; }
  [[nodiscard]] bool key_in_use(std::uint32_t node) const {
    return node < keys_.size() && keys_[node].in_use;
  }
  [[nodiscard]] std::size_t live_keys() const { return live_keys_; }
  [[nodiscard]] const std::deque<std::uint32_t>& ended_keys() const { return ended_keys_; }  // oldest first
  [[nodiscard]] const std::deque<FreeKeyUsed>& free_keys() const { return free_keys_; }      // oldest first
  [[nodiscard]] std::optional<std::uint64_t> freed_under(const FreeKey& key) const;
  [[nodiscard]] const std::map<std::string, LimitSet, std::less<>>& overrides() const { return overrides_; }
  [[nodiscard]] const std::vector<RecordSaved>& saved_records() const { return saved_records_; }
  // Null unless the quota is lent.
  [[nodiscard]] const LoanSet* loan(std::uint32_t quota) const {
    const auto found = loans_.find(quota);
    return found == loans_.end() ? nullptr : &found->second;
  }
  [[nodiscard]] std::uint64_t cursor(std::string_view name) const;
  [[nodiscard]] const std::map<std::string, std::uint64_t, std::less<>>& cursors() const { return cursors_; }
  [[nodiscard]] std::uint64_t lane_position(std::uint32_t lane) const {
    return lane < lanes_.size() ? lanes_[lane] : 0;
  }
  [[nodiscard]] const std::optional<SegmentStarted>& segment() const { return segment_; }
  [[nodiscard]] const std::optional<SegmentRetired>& retirement() const { return retirement_; }
  [[nodiscard]] std::int64_t wall_less_steady_ms() const { return wall_less_steady_ms_; }

  // Hands over the quotas whose figures have moved since the last call.
  void take_touched(std::vector<std::uint32_t>& into);

 private:
  // Two views of one set of indexes, so that a name is stored once.
  struct ByName {
    using is_transparent = void;
    const std::vector<Account>* accounts;

    [[nodiscard]] std::string_view text(std::uint32_t quota) const { return (*accounts)[quota].name; }
    static std::string_view text(std::string_view name) { return name; }
    std::size_t operator()(auto key) const { return std::hash<std::string_view>()(text(key)); }
    bool operator()(auto left, auto right) const { return text(left) == text(right); }
  };

  template <class Visit>
  [[gnu::always_inline]] void for_each_level(const Item& item, Visit visit) {
    for (std::uint32_t quota = item.quota; quota != kNoParent;) {
      Account& account = accounts_[quota];
      if (const Kind kind = item.kind_at(account.depth); kind != Kind::none) visit(account, kind);
      quota = account.parent;
    }
  }
  [[gnu::always_inline]] void touch(Account& account, std::uint64_t time_ms) {
    account.updated_ms = std::max(account.updated_ms, time_ms);
    if (!account.touched) [[unlikely]] {
      account.touched = true;
      touched_.push_back(static_cast<std::uint32_t>(&account - accounts_.data()));
    }
  }

  Account& open_account(std::uint32_t quota);
  Hold& live_hold(std::uint32_t slot);
  void check_key(const KeyUse& use) const;
  Key& add_key(const KeyUse& use, const HoldId& id);
  void check_items(const Items& items) const;
  void open(const QuotaOpened& event, std::uint64_t time_ms);
  void evict(std::uint32_t quota);
  void charge(const Charged& event, std::uint64_t time_ms);
  void adjust(const Adjusted& event, std::uint64_t time_ms);
  void set_window(const WindowSet& event, std::uint64_t time_ms);
  void forget(const KeysForgotten& event);
  void start_segment(const SegmentStarted& event);

  std::vector<Account> accounts_;
  absl::flat_hash_set<std::uint32_t, ByName, ByName> names_{0, ByName{&accounts_}, ByName{&accounts_}};
  std::vector<std::uint32_t> touched_;
  std::vector<Hold> holds_;
  std::size_t live_holds_ = 0;
  std::vector<Key> keys_;
  std::size_t live_keys_ = 0;
  std::deque<std::uint32_t> ended_keys_;
  std::deque<FreeKeyUsed> free_keys_;
  absl::flat_hash_map<FreeKey, std::uint64_t> freed_;
  std::map<std::string, LimitSet, std::less<>> overrides_;
  std::map<std::uint32_t, LoanSet> loans_;
  std::vector<RecordSaved> saved_records_;
  std::map<std::string, std::uint64_t, std::less<>> cursors_;
  std::vector<std::uint64_t> lanes_;
  std::optional<SegmentStarted> segment_;
  std::optional<SegmentRetired> retirement_;
  std::int64_t wall_less_steady_ms_ = 0;
};

}  // namespace allot::ledger
