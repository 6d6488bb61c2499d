#pragma once

#include <set>

#include "billing/pricing/catalog.hpp"

namespace allot::billing {

// The tenants that may have less to spend once `after` takes the place of `before`: their usage so far may
// cost more, their contract differs, or a lump sum comes or goes. The empty name stands for all. Plans are
// not compared.
std::set<std::string> repriced_tenants(const Catalog& before, const Catalog& after, absl::Time now);

}  // namespace allot::billing
