#pragma once

#include "daemon/config/section.hpp"
#include "ledger/billing/catalog.hpp"

namespace allot::config {

// Exact, and not negative.
std::optional<billing::Decimal> read_decimal(const Section& section, std::string_view key);

// Adds one [[price]] to its meter.
void read_price(const Section& section, billing::Catalog& catalog);

}  // namespace allot::config
