// What a price's record should say. See shm/layout/price.hpp.
#pragma once

#include "billing/pricing/price_name.hpp"
#include "daemon/engine/state/context.hpp"
#include "shm/layout/price.hpp"

namespace allot::engine {

struct ListedPrice {
  shm::UnitPrice unit;
  shm::FixedPrice fixed;
  std::uint64_t meter = 0;
  shm::MeteredPrice metered;
  std::string tenant;              // empty for the list's
  std::int64_t changes_at_ms = 0;  // wall time; zero for never

  [[nodiscard]] shm::u128 parts_for(std::uint64_t quantity) const {
    return unit.parts_for(quantity) + fixed.parts_for(quantity);
  }
};

ListedPrice price_of(const Context& context, const config::Config& config, const billing::PriceName& name);
// What a commit on that quota costs its tenant.
ListedPrice price_of_metered(const Context& context, const config::Config& config, std::string_view quota);
// Empty if that is not the name of a price's record in this domain.
std::optional<ListedPrice> price_named(const Context& context, const config::Config& config,
                                       std::string_view name);

// The cursors that have how much of a tiered price's units a tenant has used. A tier key follows.
inline std::string tier_cursors(std::string_view tenant, std::string_view period = "") {
  return std::string("tier/").append(tenant).append("/").append(period);
}

}  // namespace allot::engine
