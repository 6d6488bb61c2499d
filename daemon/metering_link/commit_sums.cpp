#include "daemon/metering_link/commit_sums.hpp"

#include "shm/layout/counter.hpp"

namespace allot::server {

void CommitSums::take(const ledger::Event& event, const ledger::LedgerState& ledger_state,
                      std::int64_t frame_ms) {
  if (const auto* ended = std::get_if<ledger::Ended>(&event)) {
    const ledger::LiveHold* hold = ledger_state.hold(ended->slot);
    if (hold != nullptr && ended->used.size() == hold->items.size())
      add_commit(ledger_state, hold->items, &ended->used, static_cast<std::int64_t>(ended->time_ms));
  } else if (const auto* consumed = std::get_if<ledger::Consumed>(&event)) {
    add_commit(ledger_state, {&consumed->item, 1}, nullptr, static_cast<std::int64_t>(consumed->time_ms));
  } else if (const auto* charged = std::get_if<ledger::Charged>(&event)) {
    add_commit(ledger_state, {charged->items.data(), charged->items.size()}, nullptr, frame_ms);
  } else if (const auto* evicted = std::get_if<ledger::QuotaEvicted>(&event)) {
    if (evicted->quota < sums_.size()) flush(ledger_state, evicted->quota);
    flush_usage(ledger_state);
  }
}

// A consume has an event for each item, so its usage follows the budget in the events too.
void CommitSums::add_commit(const ledger::LedgerState& ledger_state,
                            std::span<const ledger::RecordedItem> items, const ledger::Amounts* used,
                            std::int64_t steady_ms) {
  const std::int64_t wall_ms = steady_ms + ledger_state.wall_less_steady_ms();
  for (std::size_t index = 0; index < items.size(); ++index) {
    const ledger::RecordedItem& item = items[index];
    const std::uint64_t amount = used != nullptr ? (*used)[index] : item.amount;
    if (item.quota >= ledger_state.accounts().size()) continue;
    if (index == 0 && item.shape != 0) std::tie(budget_, cost_) = std::tie(item.quota, amount);
    if (amount == 0) continue;
    if (item.shape == 0) {
      add_usage(ledger_state, item.quota, wall_ms, amount);
      continue;
    }
    const auto bills_it_too = [&](const ledger::RecordedItem& other) {
      return other.shape == 0 && reader_.is_same_meter(ledger_state.account(item.quota).name,
                                                       ledger_state.account(other.quota).name);
    };
    if (reader_.is_same_meter && std::ranges::none_of(items, bills_it_too))
      add(ledger_state, item.quota, wall_ms, amount);
  }
}

void CommitSums::finish(const ledger::LedgerState& ledger_state) {
  for (std::uint32_t quota = 0; quota < sums_.size(); ++quota) flush(ledger_state, quota);
  flush_usage(ledger_state);
}

void CommitSums::add(const ledger::LedgerState& ledger_state, std::uint32_t quota, std::int64_t wall_ms,
                     std::uint64_t amount) {
  if (quota >= sums_.size()) sums_.resize(quota + 1);
  Sum& sum = sums_[quota];
  if (sum.last_ms / 1000 != wall_ms / 1000 || sum.amount > shm::kMaxAmount) flush(ledger_state, quota);
  ++sum.commits;
  sum.last_ms = wall_ms;
  sum.amount += amount;
}

void CommitSums::add_usage(const ledger::LedgerState& ledger_state, std::uint32_t price, std::int64_t wall_ms,
                           std::uint64_t amount) {
  constexpr std::size_t kAtOnce = 32;
  waiting_.push_back({{budget_, price}, wall_ms, amount, std::exchange(cost_, 0)});
  usage_.prefetch(waiting_.back().pair);
  if (waiting_.size() == kAtOnce) add_waiting(ledger_state);
}

void CommitSums::add_waiting(const ledger::LedgerState& ledger_state) {
  for (const auto& [pair, wall_ms, amount, cost] : waiting_) {
    if (wall_ms < uncut_from_ms_ || wall_ms >= cut_ms_) cut_ms_ = reader_.next_cut(uncut_from_ms_ = wall_ms);
    PricedSum& sum = usage_[pair];
    if (std::exchange(sum.cut_ms, cut_ms_) != cut_ms_ || std::max(sum.amount, sum.cost) > shm::kMaxAmount)
      flush(ledger_state, pair, sum);
    sum.first_ms = sum.commits++ == 0 ? wall_ms : std::min(sum.first_ms, wall_ms);
    sum.last_ms = std::max(sum.last_ms, wall_ms);
    sum.amount += amount;
    sum.cost += cost;
  }
  waiting_.clear();
}

void CommitSums::flush(const ledger::LedgerState& ledger_state, std::uint32_t quota) {
  const Sum sum = std::exchange(sums_[quota], {});
  if (sum.commits != 0)
    reader_.visit({ledger_state.account(quota).name, sum.last_ms, sum.amount, sum.commits});
}

void CommitSums::flush(const ledger::LedgerState& ledger_state, Pair pair, Sum& sum) {
  if (sum.commits != 0) {
    reader_.visit({ledger_state.account(pair.first).name, sum.last_ms, sum.amount, sum.commits,
                   ledger_state.account(pair.second).name, sum.cost, sum.first_ms});
  }
  sum = {};
}

// By budget, so that the reader looks each tenant up once.
void CommitSums::flush_usage(const ledger::LedgerState& ledger_state) {
  add_waiting(ledger_state);
  if (usage_.empty()) return;
  std::vector<std::pair<Pair, PricedSum>> ordered(usage_.begin(), usage_.end());
  usage_.clear();
  std::ranges::sort(ordered, {}, &std::pair<Pair, PricedSum>::first);
  for (auto& [pair, sum] : ordered) flush(ledger_state, pair, sum);
}

}  // namespace allot::server
