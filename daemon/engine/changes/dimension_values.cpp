#include "daemon/engine/changes/dimension_values.hpp"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "billing/pricing/price_name.hpp"
#include "daemon/config/rules/tenant_rules.hpp"
#include "daemon/engine/state/cursors.hpp"

namespace allot::engine {
namespace {

constexpr std::size_t kMostNamesOfATenant = kMostListedPrices / 16;
constexpr std::int64_t kDayMs = 86'400'000;
const std::string kOpenedBy = "opened_by/";  // a record's number and a tenant follow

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

bool DimensionValues::has_room(std::uint32_t budget, std::string_view name) {
  const std::optional<std::string> tenant = tenant_of(budget);
  if (!tenant) return true;
  follow_day();
  const auto& names = names_[*tenant];
  return names.size() < kMostNamesOfATenant || names.contains(digest_of(name));
}

void DimensionValues::on_opened(std::uint32_t budget, std::uint32_t record) {
  const std::optional<std::string> tenant = tenant_of(budget);
  if (!tenant) return;
  names_[*tenant].insert(digest_of(context_.ledger_state.account(record).name));
  context_.recorder.record(ledger::CursorSet{absl::StrCat(kOpenedBy, record, "/", *tenant), 1});
}

void DimensionValues::on_evicted(std::uint32_t record) {
  replace_cursors(context_, absl::StrCat(kOpenedBy, record, "/"), {});
}

DimensionValues::Name DimensionValues::digest_of(std::string_view name) const {
  const shm::Digest digest = context_.segment.hasher.name(name);
  return {digest.low, digest.high};
}

std::optional<std::string> DimensionValues::tenant_of(std::uint32_t budget) const {
  const config::TenantRules* const rules = context_.config->metering.rules.get();
  if (rules == nullptr || budget >= context_.ledger_state.accounts().size()) return std::nullopt;
  return std::string(rules->tenant_of(context_.ledger_state.account(budget).name));
}

void DimensionValues::follow_day() {
  if (const std::int64_t day = context_.wall(context_.now.ms) / kDayMs; std::exchange(day_, day) == day)
    return;
  names_.clear();
  for (const auto& [name, value] : cursors_under(context_.ledger_state, kOpenedBy)) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(name, '/');
    std::uint32_t record = 0;
    if (absl::SimpleAtoi(parts.first, &record) && record < context_.ledger_state.accounts().size())
      names_[parts.second].insert(digest_of(context_.ledger_state.account(record).name));
  }
}

}  // namespace allot::engine
