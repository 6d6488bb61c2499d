#include "daemon/engine/policy/prices.hpp"

#include "billing/pricing/catalog.hpp"
#include "billing/pricing/lump_sums.hpp"
#include "daemon/config/rules/name.hpp"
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

// One call may reach far into dearer tiers, and credit must cover it. The daemon gives back the difference.
void set_prepaid_price(const billing::Catalog& catalog, const billing::CallPrice& call, ListedPrice& listed) {
  listed.unit = unit_price_of(catalog.in_budget_units(call.unit_price));
  if (call.fixed.sign() == 0) return;
  listed.unit.bits |= shm::UnitPrice::kFixed;
  listed.fixed.amount = catalog.in_budget_units(call.fixed).ceiling().saturated_whole();
  if (call.fixed_every) listed.fixed.every = call.fixed_every->saturated_whole();
}

// For a quota that two meters bill. It is never less than the two.
void add_price(ListedPrice& sum, const ListedPrice& more) {
  using shm::UnitPrice;
  const std::uint64_t flags = (sum.unit.bits | more.unit.bits) & (UnitPrice::kEnded | UnitPrice::kFixed);
  const shm::u128 parts = sum.unit.parts_for(1) + more.unit.parts_for(1);
  sum.unit.bits = flags | (parts <= UnitPrice::kMostParts
                               ? static_cast<std::uint64_t>(parts)
                               : UnitPrice::kWhole | std::min(shm::cost_of(parts), UnitPrice::kMostWhole));
  sum.fixed = {sum.fixed.amount + more.fixed.amount, std::min(sum.fixed.every, more.fixed.every)};
  if (more.changes_at_ms != 0 && (sum.changes_at_ms == 0 || more.changes_at_ms < sum.changes_at_ms))
    sum.changes_at_ms = more.changes_at_ms;
  sum.metered.meter = 0;
}

// Whether the call has a dimension that no meter lists, and lacks one that could have given it another price.
bool seems_misspelt(const billing::Catalog& catalog, const billing::Meter& meter, std::string_view tenant,
                    const billing::Dimensions& given, absl::Time now) {
  const auto is_listed = [&](const auto& dimension) {
    return std::ranges::any_of(catalog.meters, [&](const auto& each) {
      return std::ranges::count(each.second.dimensions, dimension.first) != 0;
    });
  };
  if (!meter.is_priced_by_dimension || std::ranges::all_of(given, is_listed)) return false;
  const billing::Price* const found = meter.price_at(tenant, now, given);
  const auto might_match = [&](const billing::Price& price) {
    if (now < price.from || price.until <= now || (found != nullptr && !price.wins_over(*found)))
      return false;
    return !price.matches(given) && std::ranges::all_of(price.where, [&](const auto& wanted) {
      return !given.contains(wanted.first) || given.at(wanted.first) == wanted.second;
    });
  };
  return meter.find_price(tenant, might_match) != nullptr;
}

}  // namespace

ListedPrice price_of(const Context& context, const config::Config& config, const billing::PriceName& name) {
  ListedPrice listed{.meter = context.segment.hasher.text(name.meter)};
  const billing::Catalog* const catalog = config.metering.catalog.get();
  const billing::Meter* const meter = catalog != nullptr ? catalog->meter(name.meter) : nullptr;
  if (meter == nullptr || meter->aggregation != billing::kSum) return listed;
  if (!name.budget.empty()) {
    const std::optional<std::string_view> tenant = billing::tenant_in(catalog->budget, name.budget);
    if (!tenant || !config.rule_for(name.budget, context.tenants())) return listed;
    listed.tenant = *tenant;
  }
  const bool is_prepaid =
      !listed.tenant.empty() &&
      config.metering.rules->terms_of(billing::quota_for(catalog->budget, listed.tenant), context.tenants())
          .credit;
  if (is_prepaid && config.metering.lacks_fleet_prices) return listed;
  const absl::Time now = absl::FromUnixMillis(context.wall(context.now.ms));
  absl::Time changes_at = catalog->next_price_change(now);
  const bool is_misspelt = seems_misspelt(*catalog, *meter, listed.tenant, name.dimensions, now);
  const billing::Price* const price = meter->price_at(listed.tenant, now, name.dimensions);
  if (price == nullptr && meter->free && !is_misspelt) listed.unit = {0};
  if (price != nullptr && !is_misspelt) {
    std::uint64_t reached = 0;
    const config::BillingHost* const billing_host =
        config.fleet ? config.fleet->billing_host(config.domain, listed.tenant) : nullptr;
    // What is withheld for a lump sum goes by the tier that the billing host knows of. Cheaper units would
    // reach the sum sooner than it allows for.
    const bool keeps_first_tier = is_prepaid && billing_host != nullptr &&
                                  billing_host->host != config.fleet->host &&
                                  meter->find_price(listed.tenant, billing::has_lump_sums) != nullptr;
    if (!price->is_flat() && !listed.tenant.empty() && !keeps_first_tier) {
      const billing::Calendar calendar =
          catalog->calendar_of(listed.tenant, context.ledger_state.tenants().find(listed.tenant).get());
      const billing::Period period = calendar.period_at(now);
      reached = context.ledger_state.cursor(tier_cursors(listed.tenant, billing::to_text(period)) +
                                            billing::tier_key(*price));
      changes_at = std::min(changes_at, calendar.start(period + 1));
    }
    const Decimal quantity = static_cast<std::int64_t>(reached);
    if (is_prepaid) {
      // A fleet's invoice hears of a first unit too late, so all of its lump sums are withheld.
      const bool holds_first_lump = reached == 0 && billing_host == nullptr;
      set_prepaid_price(*catalog, billing::prepaid_call_price({price, quantity, holds_first_lump}), listed);
    } else {
      listed.unit =
          unit_price_of(catalog->in_budget_units(billing::tier_reached(*price, quantity).unit_price));
    }
    if (!price->is_flat()) listed.unit.bits |= shm::UnitPrice::kTiered;
  }
  if (changes_at != absl::InfiniteFuture())
    listed.changes_at_ms = absl::ToUnixMillis(changes_at + absl::Milliseconds(1) - absl::Nanoseconds(1));
  return listed;
}

ListedPrice price_of_metered(const Context& context, const config::Config& config, std::string_view quota) {
  const billing::Catalog* const catalog = config.metering.catalog.get();
  const std::string_view tenant = config.metering.rules ? config.metering.rules->tenant_of(quota) : "";
  std::optional<ListedPrice> sum;
  if (!tenant.empty() && !catalog->budget.empty()) {
    const std::string budget = billing::quota_for(catalog->budget, tenant);
    for (const auto& [name, meter] : catalog->meters) {
      if (billing::tenant_in(meter.quota, quota) != tenant) continue;
      ListedPrice listed = price_of(context, config, {.meter = name, .budget = budget});
      listed.metered = {context.segment.hasher.name(budget), listed.meter};
      sum ? add_price(*sum, listed) : void(sum = std::move(listed));
    }
  }
  // A hold that has outlasted its meter is not billed.
  ListedPrice listed = std::move(sum).value_or(ListedPrice{.unit = {0}});
  listed.meter = context.segment.hasher.name(quota).low;
  return listed;
}

std::optional<ListedPrice> price_named(const Context& context, const config::Config& config,
                                       std::string_view name) {
  if (name.starts_with(shm::kBeforeMeteredQuota)) {
    name.remove_prefix(shm::kBeforeMeteredQuota.size());
    return config::name_problem(name) ? std::nullopt : std::optional(price_of_metered(context, config, name));
  }
  const std::optional<billing::PriceName> named = billing::PriceName::parse(name);
  return named ? std::optional(price_of(context, config, *named)) : std::nullopt;
}

}  // namespace allot::engine
