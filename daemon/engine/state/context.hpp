// What every part of the engine works on. The engine runs on one thread and reaches the outside world only
// through Host and log::Disk, so the simulator runs it unchanged. For a seed to replay, nothing that it does
// may follow the order of a hash table.
#pragma once

#include <memory>
#include <set>
#include <string>

#include "daemon/config/config.hpp"
#include "daemon/engine/state/recorder.hpp"
#include "daemon/lending/messages.hpp"
#include "daemon/lending/saturating.hpp"
#include "shm/layout/segment.hpp"
#include "shm/layout/verdict.hpp"

namespace allot::engine {

class Host {
 public:
  virtual ~Host() = default;
  virtual std::int64_t monotonic_ns() = 0;
  virtual std::int64_t wall_ms() = 0;
  virtual std::uint64_t random() = 0;
  // What the tables of all domains together may grow to by default.
  virtual std::uint64_t default_memory() = 0;
  virtual bool session_lives(std::uint32_t session) = 0;
  // The answer is to be given to Allowances::on_answer with the ticket, later and on the engine's thread.
  virtual void ask_lender(config::Scope scope, lending::Report report, std::uint64_t ticket) = 0;
  // Only a fleet's reports can wait for their turn.
  virtual void raise_priority(const std::string& /*quota*/, lending::Priority /*priority*/) {}
};

// Since the daemon started.
struct Tally {
  struct Counts {
    std::uint64_t grants = 0;
    std::uint64_t refusals = 0;
  };

  std::uint64_t reserves = 0;
  std::uint64_t refusals = 0;
  std::uint64_t expiries = 0;
  std::uint64_t takeovers = 0;
  std::uint64_t recounts = 0;
  std::uint64_t repairs = 0;
  std::uint64_t journals_reclaimed = 0;
  std::uint64_t evictions = 0;
  std::uint64_t shadow_refusals = 0;
  std::uint64_t thresholds = 0;
  std::uint64_t rebuilds = 0;
  std::uint64_t thread_shortages = 0;
  std::uint64_t quota_shortages = 0;
  std::vector<std::uint64_t> refusals_by_quota;
};

struct Context {
  shm::Segment segment;  // as far as it has grown
  Recorder& recorder;
  const ledger::LedgerState& ledger_state;
  Host& host;
  Tally& tally;
  std::shared_ptr<const config::Config> config;
  std::int64_t clock_offset_ns;
  shm::Now now{};
  // Why the segment can no longer be trusted. The daemon then builds another from the ledger state.
  std::string damage;
  // Set while a task goes over every quota, which takes too long for booking and expiry to wait.
  std::function<void()> between_steps;
  unsigned steps = 0;
  // The tenants that billing should look at again, for a balance or a true-up.
  std::set<std::string> awaited_reviews;

  // After each step of such a task, where a frame may end. Quotas may be opened in it, and none is evicted.
  void keep_up() {
    constexpr unsigned kStepsAtOnce =
        shm::kBlockSize * shm::kBlockSize / 2;  // the simulator's blocks are tiny
    if (++steps % kStepsAtOnce != 0 || !between_steps) return recorder.end_frame_if_large();
    std::function<void()> run = std::exchange(between_steps, nullptr);
    run();
    between_steps = std::move(run);
  }

  void read_clock() {
    now.us = static_cast<std::uint64_t>(host.monotonic_ns() + clock_offset_ns) / 1000;
    now.ms = now.us / 1000;
    recorder.advance_to(now.ms);
  }
  [[nodiscard]] std::int64_t wall(std::uint64_t steady_ms) const {
    return static_cast<std::int64_t>(steady_ms) + ledger_state.wall_less_steady_ms();
  }
  [[nodiscard]] config::TenantsAt tenants() const { return {&ledger_state.tenants(), wall(now.ms)}; }
  [[nodiscard]] std::shared_ptr<const config::Rule> rule_for(std::string_view name) const {
    return config->rule_for(name, tenants());
  }
  void report_damage(std::string what) {
    if (damage.empty()) damage = std::move(what);
  }
};

using lending::saturating_sub;

// For work that is done every so often.
class Every {
 public:
  explicit Every(std::uint64_t period_ms) : period_ms_(period_ms) {}
  bool due(shm::Now now) {
    if (now.ms < next_ms_) return false;
    next_ms_ = now.ms + period_ms_;
    return true;
  }

 private:
  std::uint64_t period_ms_;
  std::uint64_t next_ms_ = 0;
};

// `shm` and `ledger` know nothing of each other, so their small vocabularies meet here.
static_assert(static_cast<int>(shm::Kind::rate) == static_cast<int>(ledger::RecordedKind::rate) &&
              static_cast<int>(shm::Kind::rate) == static_cast<int>(config::QuotaKind::rate) &&
              shm::kNone == ledger::kNoParent && shm::kMaxItems == ledger::kMaxItems &&
              shm::kMaxAmount == config::kMaxLimit);
inline ledger::RecordedItem booked(const shm::Item& item) {
  return {item.quota, item.shape.bits, item.amount};
}
inline shm::Item shared(const ledger::RecordedItem& item, std::uint8_t shard = 0) {
  return {item.quota, {static_cast<std::uint16_t>(item.shape)}, item.amount, shard};
}
inline ledger::SettlementKind booked(shm::SlotState settlement) {
  return static_cast<ledger::SettlementKind>(static_cast<int>(settlement) - 2);
}
inline shm::SlotState shared(ledger::SettlementKind settlement) {
  return static_cast<shm::SlotState>(static_cast<int>(settlement) + 2);
}
inline ledger::RecordedKey booked(const shm::KeyClaim& key) { return {key.low, key.high, key.request}; }
inline shm::KeyClaim shared(const ledger::RecordedKey& key) { return {key.low, key.high, key.request}; }
inline shm::HoldId shared(const ledger::RecordedId& id) { return {id.slot, id.generation, id.created_ms}; }

// Shows `visit` each level of a booked item that has a quota, from the leaf up, by the ledger state's own
// paths.
template <class Visit>
void for_each_level(const ledger::LedgerState& ledger_state, const shm::Item& item, Visit visit) {
  for (std::uint32_t quota = item.quota; quota != shm::kNone; quota = ledger_state.account(quota).parent) {
    const unsigned depth = ledger_state.account(quota).depth;
    if (item.shape.at(depth) != shm::Kind::none) visit(quota, depth, item.shape.at(depth));
  }
}

}  // namespace allot::engine
