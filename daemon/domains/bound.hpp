// A domain writes its own counters, so its own limits bind only its honest clients. The lender, which no
// client can write to, applies them again to what the domain takes of a pool.
#pragma once

#include "daemon/config/config.hpp"
#include "ledger/books/books.hpp"

namespace allot::domains {

// The most of `pool` that the limits of the config's site let it use. Empty if they do not bound it: if a
// prefix has no quota of the pool's kind and window, or the pool is a rate.
std::optional<std::uint64_t> bound_on(const std::string& pool, const config::Config& config,
                                      const ledger::Books& books);

}  // namespace allot::domains
