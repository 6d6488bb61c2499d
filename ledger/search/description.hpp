// An event as an operator or a bill sees it: with names for numbers, and in wall time.
#pragma once

#include <string_view>

#include "ledger/quota/ledger_state.hpp"

namespace allot::ledger {

struct EventDescription {
  struct Part {
    std::string_view quota;
    std::int64_t amount;
  };

  // reserve, commit, release, expire, extend, charge, free, reconcile, ingest, lost_headroom, reload,
  // true_up, window, threshold, repair, limit_set or limit_unset. Or tenant_set, tenant_suspend,
  // tenant_resume, tenant_end or credit_add, whose part names the tenant, and whose reason the plan or the
  // key.
  std::string_view kind;
  std::int64_t wall_ms = 0;
  std::optional<RecordedId> hold;
  // What was reserved, committed or given back; a signed change; a percentage; or a limit.
  absl::InlinedVector<Part, 2> parts;
  std::optional<std::int64_t> until_wall_ms;  // a deadline, a window's end or an override's
  std::optional<std::uint64_t> as_of;
  std::string_view actor;
  std::string_view reason;
  std::optional<std::pair<std::uint64_t, std::uint32_t>> rate;  // an override's units, and their period in ms
};

// Empty for the ledger's own bookkeeping. `before` is the ledger state that the event applies to; the result
// points into both. Throws BadEvent if they do not fit.
std::optional<EventDescription> description_of(const Event& event, const LedgerState& before,
                                               std::int64_t frame_time_ms);

// All that the descriptions of one hold need of the ledger state.
struct HoldFacts {
  RecordedId id;
  const Items& items;
  const std::vector<std::string>& names;  // one for each item
  std::int64_t wall_less_steady_ms;
};

// Empty unless it is a reserve, an extension, a settlement or a late charge. The result points into the
// names.
std::optional<EventDescription> description_of(const Event& event, const HoldFacts& hold,
                                               std::int64_t frame_time_ms);

}  // namespace allot::ledger
