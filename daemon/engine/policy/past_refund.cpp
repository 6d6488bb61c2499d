#include "daemon/engine/policy/past_refund.hpp"

#include <absl/strings/numbers.h>

#include "daemon/config/rules/tenant_rules.hpp"
#include "daemon/engine/policy/budget_cursors.hpp"
#include "daemon/engine/policy/true_up_cursors.hpp"

namespace allot::engine {
namespace {

// By what `state` has, of a window that is still open now.
std::optional<std::uint64_t> open_refund(const Context& context, const ledger::LedgerState& state,
                                         const std::string& budget) {
  for (const auto& [end, value] : cursors_under(state, refund_cursors(budget))) {
    std::int64_t end_ms = 0;
    if (absl::SimpleAtoi(end, &end_ms) && (end_ms == 0 || end_ms > context.wall(context.now.ms)))
      return value - 1;
  }
  return std::nullopt;
}

std::uint64_t ever_spent(const ledger::LedgerState& state, const std::string& budget) {
  const std::optional<std::uint32_t> quota = state.find(budget);
  return quota ? state.account(*quota).ever_spent() : 0;
}

}  // namespace

void lapse_refund(Context& context, const PastUsage& past, const std::string& budget) {
  if (!context.config->metering.rules) return;
  const std::string tenant(context.config->metering.rules->tenant_of(budget));
  context.awaited_reviews.insert(tenant);
  using namespace true_up_cursor;
  const std::string own = kOwn + tenant + '/';
  const ledger::LedgerState& then = past.ledger_state();
  const std::optional<std::uint64_t> older = open_refund(context, then, budget);
  if (!older || std::cmp_less_equal(past.wall_ms(), context.ledger_state.cursor(own + kLapsedBefore))) return;
  // A counter stops at zero, so the pool must give what later falls have taken off earlier rises.
  const auto by_true_ups =
      static_cast<std::int64_t>(then.cursor(kOwn + tenant) - context.ledger_state.cursor(kOwn + tenant));
  const std::uint64_t fallen = std::min<std::uint64_t>(
      saturating_sub(ever_spent(then, budget), ever_spent(context.ledger_state, budget)),
      std::max<std::int64_t>(by_true_ups, 0));
  context.recorder.record(ledger::CursorSet{own + kLapsed, then.cursor(own + kLapsed) + *older - fallen});
  context.recorder.record(ledger::CursorSet{own + kLapsedBefore, static_cast<std::uint64_t>(past.wall_ms())});
}

}  // namespace allot::engine
