#include "billing/pricing/catalog.hpp"

#include <algorithm>

namespace allot::billing {

const Price* Meter::price_at(std::string_view tenant, absl::Time time) const {
  for (const std::string_view owner : {tenant, std::string_view()}) {
    const auto found = prices.find(owner);
    if (found == prices.end()) continue;
    const auto later = std::ranges::upper_bound(found->second, time, {}, &Price::from);
    if (later != found->second.begin()) return &*std::prev(later);
  }
  return nullptr;
}

std::string Meter::quota_of(std::string_view tenant) const {
  return std::string(quota).replace(quota.find(kTenantPart), kTenantPart.size(), tenant);
}

std::optional<std::string_view> Meter::tenant_of(std::string_view quota_name) const {
  if (quota.empty()) return std::nullopt;
  const std::string_view pattern = quota;
  const std::size_t at = pattern.find(kTenantPart);
  if (!quota_name.starts_with(pattern.substr(0, at))) return std::nullopt;
  std::string_view rest = quota_name.substr(at);
  const std::string_view tenant = rest.substr(0, rest.find('/'));
  rest.remove_prefix(tenant.size());
  const std::string_view suffix = pattern.substr(at + kTenantPart.size());
  if (tenant.empty() || !rest.starts_with(suffix)) return std::nullopt;
  if (rest.size() > suffix.size() && rest[suffix.size()] != '/') return std::nullopt;
  return tenant;
}

const Meter* Catalog::meter(std::string_view name) const {
  const auto found = meters.find(name);
  return found == meters.end() ? nullptr : &found->second;
}

const Contract& Catalog::contract(std::string_view tenant) const {
  static const Contract standard;
  const auto found = contracts.find(tenant);
  return found == contracts.end() ? standard : found->second;
}

int places_of_currency(std::string_view code) {
  const auto among = [&](std::string_view codes) { return codes.find(code) != std::string_view::npos; };
  if (among("BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX UYI VND VUV XAF XOF XPF")) return 0;
  if (among("BHD IQD JOD KWD LYD OMR TND")) return 3;
  return among("CLF UYW") ? 4 : 2;
}

}  // namespace allot::billing
