#include "daemon/engine/state/cursors.hpp"

namespace allot::engine {

Cursors cursors_under(const ledger::LedgerState& state, const std::string& prefix) {
  const auto& all = state.cursors();
  Cursors found;
  for (auto next = all.lower_bound(prefix); next != all.end() && next->first.starts_with(prefix); ++next)
    found.emplace(next->first.substr(prefix.size()), next->second);
  return found;
}

bool replace_cursors(Context& context, const std::string& prefix, Cursors wanted) {
  Cursors old = cursors_under(context.ledger_state, prefix);
  for (const auto& [name, value] : old) wanted.try_emplace(name, 0);
  std::erase_if(wanted, [&](const auto& cursor) { return old[cursor.first] == cursor.second; });
  for (const auto& [name, value] : wanted) context.recorder.record(ledger::CursorSet{prefix + name, value});
  return !wanted.empty();
}

}  // namespace allot::engine
