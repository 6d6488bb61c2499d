#include "daemon/engine/policy/prices.hpp"

#include "billing/pricing/catalog.hpp"
#include "billing/pricing/price_name.hpp"
#include "daemon/config/rules/tenant_rules.hpp"

namespace allot::engine {
namespace {

// Rounded up, so that a budget is never charged less than the invoice.
shm::UnitPrice unit_price_of(const Decimal& units) {
  const auto parts = static_cast<std::uint64_t>((units * shm::UnitPrice::kParts).ceiling().saturated_whole());
  if (parts <= shm::UnitPrice::kMostParts) return {parts};
  return {shm::UnitPrice::kWhole |
          std::min<std::uint64_t>(units.ceiling().saturated_whole(), shm::UnitPrice::kMostWhole)};
}

}  // namespace

std::optional<ListedPrice> price_named(const Context& context, const config::Config& config,
                                       std::string_view name) {
  const std::optional<billing::PriceName> named = billing::PriceName::parse(name);
  if (!named) return std::nullopt;
  ListedPrice listed{.meter = context.segment.hasher.text(named->meter)};
  const billing::Catalog* const catalog = config.metering.catalog.get();
  const billing::Meter* const meter = catalog != nullptr ? catalog->meter(named->meter) : nullptr;
  if (meter == nullptr || meter->aggregation != billing::kSum) return listed;
  if (!named->budget.empty()) {
    const std::optional<std::string_view> tenant = billing::tenant_in(catalog->budget, named->budget);
    if (!tenant || !config.rule_for(named->budget, context.tenants())) return listed;
    listed.tenant = *tenant;
  }
  const absl::Time now = absl::FromUnixMillis(context.wall(context.now.ms));
  absl::Time changes_at = catalog->next_price_change(now);
  const billing::Price* const price = meter->price_at(listed.tenant, now, named->dimensions);
  if (price == nullptr && meter->free) listed.unit = {0};
  if (price != nullptr) {
    std::uint64_t reached = 0;
    if (!price->is_flat() && !listed.tenant.empty()) {
      const billing::Calendar calendar =
          catalog->calendar_of(listed.tenant, context.ledger_state.tenants().find(listed.tenant).get());
      const billing::Period period = calendar.period_at(now);
      reached = context.ledger_state.cursor(tier_cursors(listed.tenant, billing::to_text(period)) +
                                            billing::tier_key(*price));
      changes_at = std::min(changes_at, calendar.start(period + 1));
    }
    // One call may reach far into dearer tiers, and credit must cover it. The daemon gives back the
    // difference.
    const bool is_prepaid =
        !listed.tenant.empty() &&
        config.metering.rules->terms_of(billing::quota_for(catalog->budget, listed.tenant), context.tenants())
            .credit;
    const Decimal quantity = static_cast<std::int64_t>(reached);
    listed.unit = unit_price_of(
        catalog->in_budget_units(is_prepaid ? billing::dearest_unit_after(*price, quantity)
                                            : billing::tier_reached(*price, quantity).unit_price));
    if (!price->is_flat()) listed.unit.bits |= shm::UnitPrice::kTiered;
  }
  if (changes_at != absl::InfiniteFuture())
    listed.changes_at_ms = absl::ToUnixMillis(changes_at + absl::Milliseconds(1) - absl::Nanoseconds(1));
  return listed;
}

}  // namespace allot::engine
