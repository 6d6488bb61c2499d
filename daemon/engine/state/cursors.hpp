// The ledger's cursors that share a prefix, as one table. Names are without the prefix.
#pragma once

#include "daemon/engine/state/context.hpp"

namespace allot::engine {

using Cursors = std::map<std::string, std::uint64_t>;

Cursors cursors_under(const ledger::LedgerState& state, const std::string& prefix);
// Afterwards these are the only ones. Returns whether any has changed.
bool replace_cursors(Context& context, const std::string& prefix, Cursors wanted);

}  // namespace allot::engine
