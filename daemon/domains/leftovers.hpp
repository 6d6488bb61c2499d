// What a domain has spent of a pool that it no longer borrows from, because the domain has left the config or
// has lost that prefix. It goes on counting until its window ends.
#pragma once

#include <filesystem>

#include "daemon/config/config.hpp"
#include "ledger/quota/ledger_state.hpp"

namespace allot::domains {

struct Leftover {
  std::string domain;
  std::string quota;
  std::uint64_t units;
  std::int64_t window_end_wall_ms;  // zero without a window
};

// Of the pools that `domain` does not have in this config.
std::vector<Leftover> leftovers_in(const ledger::LedgerState& ledger_state, const std::string& domain,
                                   const config::Domains& domains);
// From the ledger of each domain in `folder` that the config does not name. Throws if one cannot be read.
std::vector<Leftover> leftovers_of_the_departed(const std::filesystem::path& folder,
                                                const config::Config& config);

}  // namespace allot::domains
