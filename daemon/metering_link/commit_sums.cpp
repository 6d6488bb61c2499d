#include "daemon/metering_link/commit_sums.hpp"

#include <absl/hash/hash.h>

#include <boost/sort/spreadsort/integer_sort.hpp>

#include "ledger/quota/huge_pages.hpp"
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
    add_waiting();
    flush_usage();
  };
  log.read(limit, on_commit, before_eviction);
  for (std::uint32_t quota = 0; quota < sums_.size(); ++quota) flush(quota);
  add_waiting();
  const bool is_too_large = taken_.size() < priced_.size() / 128 && priced_.size() > kFewestPricedSums;
  flush_usage();
  if (is_too_large) resize_priced(priced_.size() / 2);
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

std::size_t CommitSums::place_of(const Usage& usage) const {
  return absl::HashOf(std::uint64_t{usage.budget} << 32 | usage.price) & (priced_.size() - 1);
}

void CommitSums::add_usage(std::uint32_t price, std::int64_t wall_ms, std::uint64_t amount) {
  constexpr std::size_t kAtOnce = 32;
  const Usage usage{budget_, price, wall_ms, amount, std::exchange(cost_, 0)};
  shm::prefetch(&priced_[place_of(usage)]);
  waiting_.push_back(usage);
  if (waiting_.size() == kAtOnce) add_waiting();
}

void CommitSums::add_waiting() {
  for (const Usage& usage : waiting_) {
    const auto [budget, price, wall_ms, amount, cost] = usage;
    if (wall_ms < uncut_from_ms_ || wall_ms >= cut_ms_) cut_ms_ = reader_->next_cut(uncut_from_ms_ = wall_ms);
    std::size_t place = place_of(usage);
    while (priced_[place].commits != 0 && (priced_[place].budget != budget || priced_[place].price != price))
      place = (place + 1) & (priced_.size() - 1);
    PricedSum& sum = priced_[place];
    if (sum.commits == 0) {
      taken_.emplace_back(budget, place);
    } else if (sum.cut_ms != cut_ms_ || std::max(sum.amount, sum.cost) > shm::kMaxAmount) {
      flush(sum);
    }
    sum.budget = budget;
    sum.price = price;
    sum.cut_ms = cut_ms_;
    sum.first_ms = sum.commits++ == 0 ? wall_ms : std::min(sum.first_ms, wall_ms);
    sum.last_ms = std::max(sum.last_ms, wall_ms);
    sum.amount += amount;
    sum.cost += cost;
  }
  waiting_.clear();
  if (taken_.size() < priced_.size() / 2) return;
  flush_usage();
  if (priced_.size() < kMostPricedSums) resize_priced(std::min(priced_.size() * 16, kMostPricedSums));
}

// It is empty.
void CommitSums::resize_priced(std::size_t size) {
  priced_ = std::vector<PricedSum>();
  priced_.reserve(size);
  ledger::prefer_huge_pages(priced_.data(), size * sizeof(PricedSum));
  priced_.resize(size);
}

void CommitSums::flush(std::uint32_t quota) {
  const Sum sum = std::exchange(sums_[quota], {});
  if (sum.commits != 0) reader_->visit({log_->name(quota), sum.last_ms, sum.amount, sum.commits});
}

void CommitSums::flush(PricedSum& sum) {
  reader_->visit({log_->name(sum.budget), sum.last_ms, sum.amount, sum.commits, log_->name(sum.price),
                  sum.cost, sum.first_ms});
  sum = {};
}

// By budget, so that the reader looks each tenant up once.
void CommitSums::flush_usage() {
  constexpr std::size_t kAhead = 8;
  boost::sort::spreadsort::integer_sort(
      taken_.begin(), taken_.end(), [](const auto& each, unsigned bits) { return each.first >> bits; },
      [](const auto& one, const auto& other) { return one.first < other.first; });
  for (std::size_t at = 0; at < taken_.size(); ++at) {
    if (at + kAhead < taken_.size()) shm::prefetch(&priced_[taken_[at + kAhead].second]);
    flush(priced_[taken_[at].second]);
  }
  taken_.clear();
}

}  // namespace allot::server
