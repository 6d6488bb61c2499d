#include "daemon/reconcile/baseline.hpp"

namespace allot::reconcile {
namespace {

void add_path(Baseline& baseline, const ledger::LedgerState& ledger_state, std::string_view name) {
  for (std::size_t end = name.size(); end != std::string_view::npos; end = name.rfind('/')) {
    name = name.substr(0, end);
    const auto [entry, is_new] = baseline.quotas.try_emplace(std::string(name));
    if (!is_new) return;
    if (const std::optional<std::uint32_t> quota = ledger_state.find(name))
      entry->second = {ledger_state.account(*quota).committed,
                       ledger_state.account(*quota).window_end_wall_ms};
  }
}

void follow(QuotaTotals& totals, const ledger::Adjusted& event, log::Position as_of) {
  totals.redefined |= event.cause == ledger::AdjustmentCause::reload;
  if (event.cause != ledger::AdjustmentCause::reconcile || event.as_of == 0) return;
  if (event.change == 0) totals.measured_as_of = std::max(totals.measured_as_of, event.as_of);
  if (event.as_of > as_of) {
    totals.superseded = true;
  } else {
    totals.committed = std::max<std::int64_t>(static_cast<std::int64_t>(totals.committed) + event.change, 0);
  }
}

}  // namespace

Baseline read_baseline(ledger::History& history, std::span<const config::ScanRow> rows, log::Position as_of,
                       log::Position end, const std::stop_token& stop) {
  history.skip_to(as_of);
  Baseline baseline{as_of, history.ledger_state().segment().has_value(),
                    history.time_ms() + history.ledger_state().wall_less_steady_ms()};
  for (const config::ScanRow& row : rows) add_path(baseline, history.ledger_state(), row.quota);

  const auto visit = [&](const ledger::Event& event, const ledger::LedgerState& ledger_state,
                         const log::Frame& frame) {
    baseline.is_between_frames &= frame.position >= as_of;
    const auto* adjusted = std::get_if<ledger::Adjusted>(&event);
    if (adjusted == nullptr || adjusted->quota >= ledger_state.accounts().size()) return;
    const auto found = baseline.quotas.find(ledger_state.account(adjusted->quota).name);
    if (found != baseline.quotas.end()) follow(found->second, *adjusted, as_of);
  };
  while (history.next(visit, end)) {
    if (stop.stop_requested()) throw Stopped();
  }
  return baseline;
}

}  // namespace allot::reconcile
