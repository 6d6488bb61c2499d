#pragma once

#include "billing/pricing/catalog.hpp"
#include "daemon/config/section.hpp"

namespace allot::config {

// Exact, and not negative.
std::optional<Decimal> read_decimal(const Section& section, std::string_view key);

// Adds one [[price]] to its meter.
void read_prices(const std::vector<Section>& sections, billing::Catalog& catalog);

}  // namespace allot::config
