#include "daemon/metering_link/commit_sums.hpp"

#include "shm/layout/counter.hpp"

namespace allot::server {

void CommitSums::take(const ledger::Event& event, const ledger::LedgerState& ledger_state,
                      std::int64_t frame_ms) {
  if (const auto* ended = std::get_if<ledger::Ended>(&event)) {
    const ledger::LiveHold* hold = ledger_state.hold(ended->slot);
    if (ended->settlement != ledger::SettlementKind::committed || hold == nullptr) return;
    for (std::size_t i = 0; i < std::min(hold->items.size(), ended->used.size()); ++i) {
      add(ledger_state, hold->items[i].quota, static_cast<std::int64_t>(ended->time_ms), ended->used[i]);
    }
  } else if (const auto* consumed = std::get_if<ledger::Consumed>(&event)) {
    add(ledger_state, consumed->item.quota, static_cast<std::int64_t>(consumed->time_ms),
        consumed->item.amount);
  } else if (const auto* charged = std::get_if<ledger::Charged>(&event)) {
    for (const ledger::RecordedItem& item : charged->items)
      add(ledger_state, item.quota, frame_ms, item.amount);
  } else if (const auto* evicted = std::get_if<ledger::QuotaEvicted>(&event)) {
    if (evicted->quota < sums_.size()) flush(sums_[evicted->quota]);
  }
}

void CommitSums::finish() {
  for (Sum& sum : sums_) flush(sum);
}

void CommitSums::add(const ledger::LedgerState& ledger_state, std::uint32_t quota, std::int64_t steady_ms,
                     std::uint64_t amount) {
  if (amount == 0 || quota >= ledger_state.accounts().size()) return;
  if (quota >= sums_.size()) sums_.resize(quota + 1);
  Sum& sum = sums_[quota];
  const std::int64_t wall_ms = steady_ms + ledger_state.wall_less_steady_ms();
  if (sum.last_ms / 1000 != wall_ms / 1000 || sum.amount > shm::kMaxAmount) flush(sum);
  if (sum.commits++ == 0) sum.quota = ledger_state.account(quota).name;
  sum.last_ms = wall_ms;
  sum.amount += amount;
}

void CommitSums::flush(Sum& sum) {
  if (sum.commits != 0) visit_({sum.quota, sum.last_ms, sum.amount, sum.commits});
  sum.amount = sum.commits = 0;
}

}  // namespace allot::server
