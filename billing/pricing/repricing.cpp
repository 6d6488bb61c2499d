#include "billing/pricing/repricing.hpp"

#include <span>

#include "billing/pricing/lump_sums.hpp"

namespace allot::billing {
namespace {

std::span<const Price> prices_of(const Meter* meter, std::string_view owner) {
  if (meter == nullptr) return {};
  const auto found = meter->prices.find(owner);
  return found == meter->prices.end() ? std::span<const Price>() : found->second;
}

bool is_no_dearer(const Price& price, const Price& than) {
  return price.is_flat() && than.is_flat() && price.tiers[0].unit_price <= than.tiers[0].unit_price;
}

// Whether it is the same version, and has cost no more up to now.
bool continues(Price price, const Price& old, absl::Time now) {
  if (std::min(price.until, now) == std::min(old.until, now)) price.until = old.until;
  if (is_no_dearer(price, old)) price.tiers = old.tiers;
  return price == old;
}

bool share_usage(const Price& one, const Price& other, absl::Time now) {
  const auto agrees = [&](const auto& named) {
    return !other.where.contains(named.first) || other.where.at(named.first) == named.second;
  };
  return std::max(one.from, other.from) < std::min({one.until, other.until, now}) &&
         std::ranges::all_of(one.where, agrees);
}

// Of one meter's prices that are this owner's. Either meter may be null.
bool is_repriced(const Meter* before, const Meter* after, std::string_view owner, absl::Time now) {
  const std::span<const Price> olds = prices_of(before, owner);
  const std::span<const Price> news = prices_of(after, owner);
  if (std::ranges::equal(olds, news)) return false;
  // The versions of any other meter share the period's quantity by time, so even a later one changes it.
  if (before != nullptr && before->aggregation != kSum && before->aggregation != kCount) return true;
  const auto any_old = [&](const auto& holds) {
    return std::ranges::any_of(olds, holds) || std::ranges::any_of(prices_of(before, ""), holds);
  };
  const auto meets_lump_sums = [&](const Price& price) {
    return has_lump_sums(price) ||
           any_old([&](const Price& old) { return old.where == price.where && has_lump_sums(old); });
  };
  const auto is_lost = [&](const Price& old) {
    if (std::ranges::count(news, old) != 0) return false;
    const auto continues_it = [&](const Price& price) { return continues(price, old, now); };
    return meets_lump_sums(old) || (old.from <= now && std::ranges::none_of(news, continues_it));
  };
  const auto costs_more = [&](const Price& price) {
    if (std::ranges::any_of(olds, [&](const Price& old) { return continues(price, old, now); })) return false;
    if (meets_lump_sums(price)) return true;
    return price.from <= now && before != nullptr &&
           (before->free || any_old([&](const Price& old) {
              // The time before an old version may have had one that has left the config.
              return (old.where == price.where && price.from < old.from) ||
                     (price.wins_over(old) && share_usage(price, old, now) && !is_no_dearer(price, old));
            }));
  };
  return std::ranges::any_of(olds, is_lost) || std::ranges::any_of(news, costs_more);
}

}  // namespace

std::set<std::string> repriced_tenants(const Catalog& before, const Catalog& after, absl::Time now) {
  if (before.zone != after.zone) return {""};
  std::set<std::string> found;
  for (const Catalog* catalog : {&before, &after}) {
    for (const auto& [tenant, contract] : catalog->contracts) {
      if (before.contract(tenant) != after.contract(tenant)) found.insert(tenant);
    }
    for (const auto& [name, meter] : catalog->meters) {
      for (const auto& [owner, prices] : meter.prices) {
        if (is_repriced(before.meter(name), after.meter(name), owner, now)) found.insert(owner);
      }
    }
  }
  return found;
}

}  // namespace allot::billing
