// A trust domain writes its own counters, so its own limits bind only its honest clients. The lender, which
// no client can write to, applies them again to what the domain takes of a pool.
#pragma once

#include "daemon/config/config.hpp"
#include "ledger/quota/ledger_state.hpp"

namespace allot::lending {

// The domain's own quotas under the pool. None if they do not bound its use of it: if a prefix has no quota
// of the pool's kind and window, or the pool is a rate.
std::vector<std::string> bounding_quotas(const std::string& pool, const config::Config& config);

// For `Report::bound`, from a domain's own config and ledger state. The quota has an allowance there.
std::uint64_t bound_on(std::uint32_t quota, const config::Config& config,
                       const ledger::LedgerState& ledger_state);

}  // namespace allot::lending
