#include "daemon/metering_link/commit_sums.hpp"

#include "shm/layout/price.hpp"

namespace allot::server {
namespace {

class CommitSums {
 public:
  CommitSums(const CommitLog& log, const metering::CommitReader& reader) : log_(log), reader_(reader) {}

  // A consume has an event for each item, so its usage follows the budget in the events too.
  void add(std::span<const CommitLog::Spent> items, std::int64_t wall_ms) {
    constexpr std::size_t kUsesAtOnce = 48;
    if (!items[0].is_usage) std::tie(budget_, cost_) = std::tie(items[0].quota, items[0].amount);
    for (const CommitLog::Spent& item : items) {
      if (item.amount == 0) continue;
      if (item.is_usage && log_.is_metered_price(item.quota)) [[unlikely]] {
        add_cost_to_metered(items, log_.names()[item.quota]);
      } else if (item.is_usage) {
        uses_.push_back({budget_, item.quota, wall_ms, item.amount, std::exchange(cost_, 0)});
      } else if (reader_.is_same_meter) {
        add_quota(items, item, wall_ms);
      }
    }
    if (uses_.size() >= kUsesAtOnce) flush_uses();
  }

  void before_eviction(std::uint32_t quota) {
    if (quota < sums_.size()) flush(quota);
    flush_uses();
    reader_.forget(quota);
  }

  void finish() {
    for (std::uint32_t quota = 0; quota < sums_.size(); ++quota) flush(quota);
    flush_uses();
  }

 private:
  struct Sum {
    std::int64_t last_ms = 0;
    std::uint64_t amount = 0;
    std::uint64_t commits = 0;
    std::uint64_t cost = 0;
  };

  void add_quota(std::span<const CommitLog::Spent> items, const CommitLog::Spent& quota,
                 std::int64_t wall_ms) {
    const std::string& name = log_.names()[quota.quota];
    boost::container::static_vector<std::string_view, ledger::kMaxItems> prices;
    bool has_cost = false;
    for (const CommitLog::Spent& item : items) {
      if (!item.is_usage) continue;
      const std::string& price = log_.names()[item.quota];
      has_cost |= log_.is_metered_price(item.quota);
      if (reader_.is_same_meter(name, price)) prices.push_back(price);
    }
    if (prices.empty()) return add_metered(quota.quota, wall_ms, quota.amount);
    // Another meter may have the quota too.
    const std::uint64_t cost = has_cost ? cost_ : 0;
    if (reader_.visit({name, wall_ms, quota.amount, 1, cost, {prices.data(), prices.size()}})) cost_ -= cost;
  }

  void add_metered(std::uint32_t quota, std::int64_t wall_ms, std::uint64_t amount) {
    if (quota >= sums_.size()) sums_.resize(quota + 1);
    Sum& sum = sums_[quota];
    if (sum.last_ms / 1000 != wall_ms / 1000 || sum.amount > shm::kMaxAmount) flush(quota);
    ++sum.commits;
    sum.last_ms = wall_ms;
    sum.amount += amount;
  }

  void add_cost_to_metered(std::span<const CommitLog::Spent> items, std::string_view price) {
    price.remove_prefix(shm::kBeforeMeteredQuota.size());
    for (const CommitLog::Spent& item : items) {
      if (item.amount != 0 && item.quota < sums_.size() && sums_[item.quota].commits != 0 &&
          log_.names()[item.quota] == price)
        sums_[item.quota].cost += std::exchange(cost_, 0);
    }
  }

  void flush(std::uint32_t quota) {
    const Sum sum = std::exchange(sums_[quota], {});
    if (sum.commits != 0)
      reader_.visit({log_.names()[quota], sum.last_ms, sum.amount, sum.commits, sum.cost});
  }

  void flush_uses() {
    if (!uses_.empty()) reader_.visit_priced(uses_, log_.names());
    uses_.clear();
  }

  const CommitLog& log_;
  const metering::CommitReader& reader_;
  // The first item of the commit that is being read, and what is still to be told of its amount.
  std::uint32_t budget_ = 0;
  std::uint64_t cost_ = 0;
  std::vector<Sum> sums_;  // by quota
  std::vector<metering::PricedUse> uses_;
};

}  // namespace

void read_commit_sums(CommitLog& log, log::Position limit, const metering::CommitReader& reader) {
  CommitSums sums(log, reader);
  log.read(
      limit, [&](std::span<const CommitLog::Spent> items, std::int64_t wall_ms) { sums.add(items, wall_ms); },
      [&](std::uint32_t quota) { sums.before_eviction(quota); });
  sums.finish();
}

}  // namespace allot::server
