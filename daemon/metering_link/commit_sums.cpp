#include "daemon/metering_link/commit_sums.hpp"

#include <numeric>

#include "shm/layout/counter.hpp"

namespace allot::server {

void CommitSums::read(CommitLog& log, log::Position limit, const metering::CommitReader& reader) {
  log_ = &log;
  reader_ = &reader;
  uncut_from_ms_ = cut_ms_ = 0;
  const auto on_commit = [this](std::span<const CommitLog::Spent> items, std::int64_t wall_ms) {
    add_commit(items, wall_ms);
  };
  const auto before_eviction = [this](std::uint32_t quota) {
    if (quota < sums_.size()) flush(quota);
    flush_usage();
  };
  log.read(limit, on_commit, before_eviction);
  for (std::uint32_t quota = 0; quota < sums_.size(); ++quota) flush(quota);
  flush_usage();
}

// A consume has an event for each item, so its usage follows the budget in the events too.
void CommitSums::add_commit(std::span<const CommitLog::Spent> items, std::int64_t wall_ms) {
  if (!items[0].is_usage) std::tie(budget_, cost_) = std::tie(items[0].quota, items[0].amount);
  for (const CommitLog::Spent& item : items) {
    if (item.amount == 0) continue;
    if (item.is_usage) {
      add_usage(item.quota, wall_ms, item.amount);
      continue;
    }
    const auto bills_it_too = [&](const CommitLog::Spent& other) {
      return other.is_usage && reader_->is_same_meter(log_->name(item.quota), log_->name(other.quota));
    };
    if (reader_->is_same_meter && std::ranges::none_of(items, bills_it_too))
      add(item.quota, wall_ms, item.amount);
  }
}

void CommitSums::add(std::uint32_t quota, std::int64_t wall_ms, std::uint64_t amount) {
  if (quota >= sums_.size()) sums_.resize(quota + 1);
  Sum& sum = sums_[quota];
  if (sum.last_ms / 1000 != wall_ms / 1000 || sum.amount > shm::kMaxAmount) flush(quota);
  ++sum.commits;
  sum.last_ms = wall_ms;
  sum.amount += amount;
}

void CommitSums::add_usage(std::uint32_t price, std::int64_t wall_ms, std::uint64_t amount) {
  constexpr std::size_t kAtOnce = 32;
  const Pair pair{budget_, price};
  usage_.prefetch(pair);
  waiting_.push_back({pair, wall_ms, amount, std::exchange(cost_, 0)});
  if (waiting_.size() == kAtOnce) add_waiting();
}

void CommitSums::add_waiting() {
  for (const auto& [pair, wall_ms, amount, cost] : waiting_) {
    if (wall_ms < uncut_from_ms_ || wall_ms >= cut_ms_) cut_ms_ = reader_->next_cut(uncut_from_ms_ = wall_ms);
    Sum& sum = usage_[pair];
    if (sum.cut_ms != cut_ms_ || std::max(sum.amount, sum.cost) > shm::kMaxAmount) flush(pair, sum);
    sum.cut_ms = cut_ms_;
    sum.first_ms = sum.commits++ == 0 ? wall_ms : std::min(sum.first_ms, wall_ms);
    sum.last_ms = std::max(sum.last_ms, wall_ms);
    sum.amount += amount;
    sum.cost += cost;
  }
  waiting_.clear();
}

void CommitSums::flush(std::uint32_t quota) {
  const Sum sum = std::exchange(sums_[quota], {});
  if (sum.commits != 0) reader_->visit({log_->name(quota), sum.last_ms, sum.amount, sum.commits});
}

void CommitSums::flush(Pair pair, Sum& sum) {
  if (sum.commits == 0) return;
  reader_->visit({log_->name(pair.first), sum.last_ms, sum.amount, sum.commits, log_->name(pair.second),
                  sum.cost, sum.first_ms});
  sum = {};
}

// By budget, so that the reader looks each tenant up once. The sort is a counting one on the budget's low
// bits.
void CommitSums::flush_usage() {
  constexpr std::size_t kAhead = 8;
  add_waiting();
  if (usage_.empty()) return usage_.rehash(0);
  const std::size_t mask = std::bit_ceil(usage_.size()) - 1;
  std::vector<std::uint32_t> ends(mask + 1);
  for (const auto& [pair, sum] : usage_) ++ends[pair.first & mask];
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  by_budget_.resize(usage_.size());
  for (auto& entry : usage_) by_budget_[--ends[entry.first.first & mask]] = &entry;
  for (std::size_t at = 0; at < by_budget_.size(); ++at) {
    if (at + kAhead < by_budget_.size()) shm::prefetch(by_budget_[at + kAhead]);
    flush(by_budget_[at]->first, by_budget_[at]->second);
  }
  // The next read will most likely be like this one.
  usage_.clear();
  usage_.reserve(by_budget_.size());
}

}  // namespace allot::server
