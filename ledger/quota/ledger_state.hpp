// What the ledger's events add up to. The daemon applies each event as it records it, and recovery applies
// the same events again, so the two cannot disagree.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/functional/function_ref.h>

#include <cmath>
#include <deque>
#include <map>
#include <span>
#include <string_view>
#include <vector>

#include "ledger/quota/events.hpp"
#include "ledger/quota/outbox.hpp"
#include "ledger/quota/overrides.hpp"
#include "ledger/quota/refusal_counts.hpp"
#include "ledger/quota/tenants.hpp"

namespace allot::ledger {

// Booking a call touches only the first cache line.
struct alignas(64) Account {
  std::uint64_t committed = 0;
  std::uint64_t reserved = 0;
  std::uint64_t lapsed =
      0;  // all that was spent and is not in `committed`: freed, of past windows, or of a rate
  std::uint64_t updated_ms = 0;
  std::uint64_t grants = 0;  // at or under it, since `restart_counts`; no event has it
  // A rate's bucket at `updated_ms`, as if each call drew what it used when it ended. So it is never the
  // fuller.
  double owed = 0;
  float refill_per_ms = 0;
  std::uint32_t parent = kNoParent;
  std::uint32_t holds = 0;  // that name this quota itself
  std::uint8_t depth = 0;
  // A meter with its dimensions has a record too, under a name that no quota can have.
  enum class Use : std::uint8_t { none, quota, price } use = Use::none;
  bool watched = true;  // see `take_touched`
  bool touched = false;

  std::string name;
  std::int64_t window_end_wall_ms = 0;
  std::uint64_t ceiling = 0;
  std::uint32_t children = 0;
  std::uint32_t serial = 0;
  std::uint32_t window_rule = 0;
  std::uint8_t threshold_percent = 0;

  [[nodiscard]] bool is_open() const { return use != Use::none; }
  [[nodiscard]] bool is_price() const { return use == Use::price; }
  [[nodiscard]] std::uint64_t used() const { return committed + reserved; }
  [[nodiscard]] std::uint64_t ever_spent() const { return committed + lapsed; }
  [[nodiscard]] double owed_at(std::uint64_t time_ms) const {
    const auto elapsed_ms = static_cast<std::int64_t>(std::max(time_ms, updated_ms) - updated_ms);
    const double left = owed - static_cast<double>(elapsed_ms) * refill_per_ms;
    return (left + std::abs(left)) / 2;  // at least zero, with no branch
  }
};
static_assert(sizeof(Account) == 128);

struct alignas(64) LiveHold {
  std::uint64_t created_ms = 0;
  std::uint64_t deadline_ms = 0;
  std::uint32_t generation = 0;
  std::uint32_t bound_session = 0;
  std::uint32_t next_spare = 0;  // once it has ended: as `first_spare_`
  std::optional<RecordedKey> key;
  Items items;
};

class Snapshot;

class LedgerState {
 public:
  using FreeKey = std::pair<Hash, Hash>;

  LedgerState();
  LedgerState(const LedgerState&) = delete;  // the name index points at the accounts
  LedgerState& operator=(const LedgerState&) = delete;

  // Each throws BadEvent, and changes nothing, if the event does not fit what came before it.
  void apply(const Event& event, std::uint64_t time_ms);
  void apply(const Ended& event);
  void apply(const Consumed& event);
  // It returns false where the others throw.
  [[nodiscard]] bool try_apply(const Reserved& event);

  // Whether the item names an open quota, and its shape ends at that quota's level.
  [[nodiscard]] [[gnu::always_inline]] bool fits(const RecordedItem& item) const {
    if (item.quota >= accounts_.size()) return false;
    const Account& account = accounts_[item.quota];
    if ((item.shape >> (2 * account.depth)) - 1 < 3) [[likely]] {
      return account.is_open();
    }
    return item.shape == 0 && account.is_price();
  }

  [[nodiscard]] const std::vector<Account>& accounts() const { return accounts_; }
  [[nodiscard]] const Account& account(std::uint32_t quota) const { return accounts_[quota]; }
  [[nodiscard]] std::optional<std::uint32_t> find(std::string_view name) const;
  [[nodiscard]] std::size_t open_quotas() const { return open_quotas_; }
  // Null unless the slot holds a reservation.
  [[nodiscard]] const LiveHold* hold(std::uint32_t slot) const {
    return slot < hold_of_slot_.size() && hold_of_slot_[slot] != 0 ? &holds_[hold_of_slot_[slot] - 1]
                                                                   : nullptr;
  }
  // These two accept an index that is out of range. GCC drops the calls unless it must inline them, since
  // they have no effect.
  [[gnu::always_inline]] void prefetch_account(std::uint32_t quota) const {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): a pointer may not pass the end, and a prefetch may.
    __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(accounts_.data()) +
                                                     quota * sizeof(Account)));
  }
  [[gnu::always_inline]] void prefetch_hold(std::uint32_t slot) const {
    if (const LiveHold* const found = hold(slot)) {
      __builtin_prefetch(found);
      __builtin_prefetch(&found->items.data()[1]);
    }
  }
  [[nodiscard]] std::uint32_t slots_seen() const { return static_cast<std::uint32_t>(hold_of_slot_.size()); }
  [[nodiscard]] std::size_t live_holds() const { return live_holds_; }
  [[nodiscard]] std::size_t keyed_holds() const { return keyed_holds_; }
  // When a reservation that had a key last ended. The keys themselves are found with `find_ended_keys`.
  [[nodiscard]] std::uint64_t last_key_ms() const { return last_key_ms_; }
  // What the last RefillSet said, or zero units.
  [[nodiscard]] RefillSet refill(std::uint32_t quota) const {
    return quota < refills_.size() && refills_[quota].units != 0 ? refills_[quota] : RefillSet{quota};
  }
  [[nodiscard]] const std::deque<FreeKeyUsed>& free_keys() const { return free_keys_; }  // oldest first
  [[nodiscard]] std::optional<std::uint64_t> freed_under(const FreeKey& key) const;
  [[nodiscard]] const Overrides::ByName& overrides() const { return overrides_.in_force(); }
  [[nodiscard]] std::vector<Override> overrides_of(std::string_view name) const {
    return overrides_.of(name);
  }
  // Null unless the hold has reported any.
  [[nodiscard]] const Amounts* progress(std::uint32_t slot) const {
    const auto found = progress_.find(slot);
    return found == progress_.end() ? nullptr : &found->second;
  }
  [[nodiscard]] const Tenants& tenants() const { return tenants_; }
  [[nodiscard]] const Outbox& outbox() const { return outbox_; }
  [[nodiscard]] const RefusalCounts& refusals() const { return refusals_; }
  // Null until one has been raised.
  [[nodiscard]] const ThresholdsSaved* thresholds(std::uint32_t quota) const {
    const auto found = thresholds_.find(quota);
    return found == thresholds_.end() ? nullptr : &found->second;
  }
  [[nodiscard]] const std::vector<RecordSaved>& saved_records() const { return saved_records_; }
  // Null unless the quota is lent.
  [[nodiscard]] const AllowanceSet* allowance(std::uint32_t quota) const {
    const auto found = allowances_.find(quota);
    return found == allowances_.end() ? nullptr : &found->second;
  }
  [[nodiscard]] std::uint64_t cursor(std::string_view name) const;
  [[nodiscard]] const std::map<std::string, std::uint64_t, std::less<>>& cursors() const { return cursors_; }
  [[nodiscard]] std::uint64_t journal_position(std::uint32_t journal) const {
    return journal < journals_.size() ? journals_[journal] : 0;
  }
  [[nodiscard]] const std::optional<SegmentStarted>& segment() const { return segment_; }
  [[nodiscard]] const std::optional<SegmentRetired>& retirement() const { return retirement_; }
  [[nodiscard]] std::int64_t wall_less_steady_ms() const { return wall_less_steady_ms_; }

  // Hands over the watched quotas whose figures have moved since the last call, and any whose `committed` has
  // left zero.
  void take_touched(std::vector<std::uint32_t>& into);
  void set_watched(std::uint32_t quota, bool watched) { accounts_[quota].watched = watched; }
  void restart_counts();

 private:
  friend class Snapshot;
  // Rehashing one set of a million names would hold up a round.
  static constexpr std::size_t kNameSets = 64;

  // Two views of one set of indexes, so that a name is stored once.
  struct ByName {
    using is_transparent = void;
    const std::vector<Account>* accounts;

    [[nodiscard]] std::string_view text(std::uint32_t quota) const { return (*accounts)[quota].name; }
    static std::string_view text(std::string_view name) { return name; }
    std::size_t operator()(auto key) const { return std::hash<std::string_view>()(text(key)); }
    bool operator()(auto left, auto right) const { return text(left) == text(right); }
  };

  using NameSet = absl::flat_hash_set<std::uint32_t, ByName, ByName>;

  void forget_progress(std::uint32_t slot);
  void touch(Account& account, RecordedKind kind, std::uint64_t time_ms);
  void note_touched(Account& account);
  void spend(Account& account, RecordedKind kind, std::uint64_t amount);
  void before_change(std::span<const RecordedItem> items, std::optional<std::uint32_t> slot);
  static std::size_t name_set_of(std::string_view name) {
    // The first set gets twice the share of the last, so that they do not all fill at the same moment.
    const std::uint64_t place = std::hash<std::string_view>()(name) >> 48;
    return place * (place + (2 << 16)) / 3 * kNameSets >> 32;
  }

  Account& open_account(std::uint32_t quota);
  LiveHold& live_hold(std::uint32_t slot);
  void make_room_for_hold(std::uint32_t slot);
  [[nodiscard]] bool all_fit(const Items& items) const;
  void open(const QuotaOpened& event, std::uint64_t time_ms);
  void evict(std::uint32_t quota);
  void charge(const Charged& event, std::uint64_t time_ms);
  void adjust(const Adjusted& event, std::uint64_t time_ms);
  void set_window(const WindowSet& event, std::uint64_t time_ms);
  void lapse(const UsageLapsed& event, std::uint64_t time_ms);
  void set_refill(const RefillSet& event, std::uint64_t time_ms);
  void forget(const KeysForgotten& event);
  void start_segment(const SegmentStarted& event);

  std::vector<Account> accounts_;
  std::vector<NameSet> names_;
  std::size_t open_quotas_ = 0;
  std::vector<RefillSet> refills_;
  std::vector<std::uint32_t> touched_;  // with a place for each account
  std::uint32_t touched_count_ = 0;
  // Slots go round their whole table. A hold takes the place that was left last, which is still in the cache.
  std::vector<LiveHold> holds_;
  std::vector<std::uint32_t> hold_of_slot_;  // a place in `holds_` plus one, or zero
  std::uint32_t first_spare_ = 0;            // also such a place
  std::size_t live_holds_ = 0;
  std::size_t keyed_holds_ = 0;
  std::uint64_t last_key_ms_ = 0;
  std::deque<FreeKeyUsed> free_keys_;
  absl::flat_hash_map<FreeKey, std::uint64_t> freed_;
  absl::btree_map<std::uint32_t, Amounts> progress_;
  Tenants tenants_;
  Outbox outbox_;
  Overrides overrides_;
  RefusalCounts refusals_;
  absl::flat_hash_map<std::uint32_t, ThresholdsSaved> thresholds_;
  std::map<std::uint32_t, AllowanceSet> allowances_;
  std::vector<RecordSaved> saved_records_;
  std::map<std::string, std::uint64_t, std::less<>> cursors_;
  std::vector<std::uint64_t> journals_;
  std::optional<SegmentStarted> segment_;
  std::optional<SegmentRetired> retirement_;
  std::int64_t wall_less_steady_ms_ = 0;
  mutable Snapshot* snapshot_ = nullptr;  // is told before an account or a hold changes
};

}  // namespace allot::ledger
