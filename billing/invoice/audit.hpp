#pragma once

// Checks that go back to the raw facts.

#include <cstdint>
#include <optional>
#include <string>

#include "billing/store/projection.hpp"

namespace allot::billing {

// Adds up the period's facts from the log, and names the first hour in which the projection differs.
std::optional<std::string> find_mismatch(Projection& projection, std::string_view tenant, Period period);

struct FactsReport {
  std::uint64_t facts = 0;
  std::uint64_t set_aside = 0;
  std::uint64_t invoices = 0;
};

// Reads a whole facts log, which may be in use. Beyond the checksums, it checks that no identity or closing
// appears twice, that invoices' numbers have no gap, and that each invoice's lines count exactly the facts
// before it. Throws log::Corrupt.
FactsReport verify_facts(const std::string& directory, const Keys& keys);

}  // namespace allot::billing
