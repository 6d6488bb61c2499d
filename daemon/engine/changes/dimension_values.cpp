#include "daemon/engine/changes/dimension_values.hpp"

#include "billing/pricing/price_name.hpp"
#include "daemon/config/rules/tenant_rules.hpp"
#include "shm/ops/quota_index.hpp"

namespace allot::engine {
namespace {

constexpr std::size_t kMostNamesOfATenant = kMostListedPrices / 16;
constexpr std::int64_t kDayMs = 86'400'000;

}  // namespace

bool DimensionValues::is_in_config(std::string_view name) const {
  const std::optional<billing::PriceName> named = billing::PriceName::parse(name);
  if (!named || named->dimensions.empty()) return true;
  const billing::Catalog* const catalog = context_.config->metering.catalog.get();
  if (catalog == nullptr) return false;
  const std::string_view tenant = billing::tenant_in(catalog->budget, named->budget).value_or("");
  const auto names_them = [&](const billing::Price& price) { return price.where == named->dimensions; };
  return std::ranges::any_of(catalog->meters, [&](const auto& meter) {
    return meter.second.find_price(tenant, names_them) != nullptr;
  });
}

bool DimensionValues::admit(std::uint32_t budget, std::string_view name) {
  const config::TenantRules* const rules = context_.config->metering.rules.get();
  if (rules == nullptr || budget >= context_.ledger_state.accounts().size()) return true;
  if (const std::int64_t day = context_.wall(context_.now.ms) / kDayMs; std::exchange(day_, day) != day)
    forget_closed();
  auto& names = names_[std::string(rules->tenant_of(context_.ledger_state.account(budget).name))];
  const shm::Digest digest = context_.segment.hasher.name(name);
  if (names.size() < kMostNamesOfATenant) names.emplace(digest.low, digest.high);
  return names.contains({digest.low, digest.high});
}

void DimensionValues::forget_closed() {
  const auto is_closed = [&](const auto& name) {
    return !shm::find_quota(context_.segment, {name.first, name.second});
  };
  for (auto& [tenant, names] : names_) absl::erase_if(names, is_closed);
  absl::erase_if(names_, [](const auto& tenant) { return tenant.second.empty(); });
}

}  // namespace allot::engine
