#include "daemon/metering/tier_watch.hpp"

#include "billing/pricing/lump_sums.hpp"
#include "billing/pricing/price_name.hpp"

namespace allot::metering {

void TierWatch::note(const billing::TenantAccount& account, const std::vector<billing::Line>& lines,
                     bool is_prepaid) {
  constexpr std::chrono::seconds kTierSettlesIn(2);
  reached_ = {billing::to_text(account.present_period())};
  if (!is_prepaid && heard_.period == reached_.period) reached_ = heard_;
  std::map<std::string, Tier> tiers;
  for (const billing::Line& line : lines) {
    if (!line.price || !line.series.is_additive()) continue;
    const billing::Meter* const meter = account.catalog().meter(line.series.meter);
    const billing::Price* const price =
        meter ? meter->price_at(account.tenant(), account.now(), line.dimensions) : nullptr;
    if (price == nullptr || price->is_flat() || price->where != line.dimensions) continue;
    const std::string key = billing::tier_key(*price);
    std::uint64_t& units = reached_.units[key];
    units = std::max(units, static_cast<std::uint64_t>(line.period_quantity.saturated_whole()));
    const auto [unit_price, through] = billing::tier_reached(*price, line.period_quantity);
    Tier& tier = tiers[key] = {unit_price, through ? *through - line.period_quantity : INT64_MAX};
    // Its commits are charged more than they cost.
    if (is_prepaid && unit_price < billing::prepaid_call_price({price, line.period_quantity}).unit_price)
      tier.room = 0;
  }
  const auto has_moved = [&](const auto& now) {
    const auto before = tiers_.find(now.first);
    return before == tiers_.end() || before->second.room != now.second.room;
  };
  if (has_settled() && std::ranges::any_of(tiers, has_moved)) settles_at_ = Clock::now() + kTierSettlesIn;
  tiers_ = std::move(tiers);
}

std::optional<Decimal> TierWatch::count(const billing::Price& price, std::uint64_t amount) {
  if (price.is_flat()) return price.tiers[0].unit_price;
  const auto tier = tiers_.find(billing::tier_key(price));
  if (tier == tiers_.end()) return std::nullopt;
  tier->second.room += -static_cast<std::int64_t>(amount);
  return tier->second.room.sign() > 0 ? std::optional(tier->second.unit_price) : std::nullopt;
}

}  // namespace allot::metering
