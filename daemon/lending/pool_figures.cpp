// The part of Pool that adds up its shares.
#include <algorithm>
#include <functional>

#include "daemon/lending/pool.hpp"
#include "daemon/lending/saturating.hpp"

namespace allot::lending {
namespace {

std::uint64_t sum_of(const std::vector<Share>& shares, const auto& figure) {
  std::uint64_t sum = 0;
  for (const Share& share : shares) sum += std::invoke(figure, share);
  return sum;
}

std::uint64_t spent_before_window(const Pool& pool) {
  return sum_of(pool.shares, [](const Share& share) { return share.forgiven + share.lapsed; });
}

}  // namespace

std::uint64_t Share::claim() const {
  return std::max(saturating_sub(std::max(allowance, floor), forgiven), guarantee);
}

std::uint64_t Share::in_use() const { return std::max(saturating_sub(used, forgiven), guarantee); }

std::uint64_t Pool::refunded() const {
  if (refund.outside_window == 0) return refund.units;
  return std::max(refund.units, saturating_sub(refund.outside_window, spent_before_window(*this)));
}

std::uint64_t Pool::credit() const {
  if (!terms.credit) return UINT64_MAX;
  return saturating_sub(*terms.credit + sum_of(shares, &Share::repeated), spent_before_window(*this));
}

std::uint64_t Pool::limit() const { return std::min(terms.limit + refunded(), credit()); }

std::uint64_t Pool::spent() const {
  return saturating_sub(
      sum_of(shares, [](const Share& share) { return saturating_sub(share.spent, share.forgiven); }),
      refunded());
}

std::uint64_t Pool::used() const {
  return sum_of(shares, [](const Share& share) { return saturating_sub(share.used, share.forgiven); });
}

std::uint64_t Pool::ever_spent() const {
  const auto of_share = [](const Share& share) {
    return std::max(share.spent, share.forgiven) + share.lapsed;
  };
  return saturating_sub(sum_of(shares, of_share), sum_of(shares, &Share::repeated));
}

std::uint64_t Pool::claimed() const { return sum_of(shares, &Share::claim); }

std::uint64_t Pool::in_use() const { return sum_of(shares, &Share::in_use); }

std::uint64_t Pool::claimed_by(const std::string& borrower) const {
  return sum_of(shares, [&](const Share& share) { return share.borrower == borrower ? share.claim() : 0; });
}

std::uint64_t Pool::in_use_by(const std::string& borrower) const {
  return sum_of(shares, [&](const Share& share) { return share.borrower == borrower ? share.in_use() : 0; });
}

}  // namespace allot::lending
