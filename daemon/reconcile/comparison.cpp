#include "daemon/reconcile/comparison.hpp"

namespace allot::reconcile {

using engine::Engine;

Comparison::Comparison(Scan scan, Baseline baseline)
    : scan_(std::move(scan)), baseline_(std::move(baseline)) {
  // A parent sorts before its children, so it is measured by the time that their changes would reach it.
  std::ranges::sort(scan_.rows, {}, &config::ScanRow::quota);
}

bool Comparison::advance(Engine& engine) {
  constexpr std::size_t kRowsAtOnce = 1024;
  for (const std::size_t end = std::min(next_ + kRowsAtOnce, scan_.rows.size()); next_ < end; ++next_) {
    compare(engine, scan_.rows[next_]);
    engine.context.recorder.end_frame_if_large();
  }
  return next_ < scan_.rows.size();
}

void Comparison::compare(Engine& engine, const config::ScanRow& row) {
  Difference found{row.quota, baseline_.quotas.at(row.quota).committed, row.actual, false,
                   obstacle_to(engine, row.quota)};
  const bool has_record = engine.context.ledger_state.find(row.quota).has_value();
  if (scan_.apply && found.obstacle.empty() && (has_record || found.change() != 0)) {
    const engine::Registry::Opened opened = engine.registry.open(row.quota);
    found.applied = opened.code == shm::ResultCode::ok;
    if (found.applied) book_along_path(engine, opened.quota, found.change());
    if (!found.applied) found.obstacle = "table_full";
  }
  if (found.change() != 0) differences_.push_back(std::move(found));
}

std::string_view Comparison::obstacle_to(Engine& engine, const std::string& name) const {
  const std::shared_ptr<const config::Rule> rule = engine.context.rule_for(name);
  if (!rule) return "unknown_quota";
  if (rule->kind != config::QuotaKind::capacity) return "not_a_capacity";
  const QuotaTotals& totals = baseline_.quotas.at(name);
  if (totals.superseded) return "superseded";
  if (totals.redefined) return "redefined";
  return window_has_turned(engine, name) ? "window_ended" : "";
}

bool Comparison::window_has_turned(Engine& engine, const std::string& name) const {
  const engine::Context& context = engine.context;
  const std::shared_ptr<const config::Rule> rule = context.rule_for(name);
  const auto end_after = [&](std::int64_t wall_ms) {
    return rule->window ? rule->window->end_after(wall_ms) : 0;
  };
  const std::optional<std::uint32_t> quota = context.ledger_state.find(name);
  if (quota) engine.windows.turn_if_ended(*quota, context.now.ms);
  return baseline_.quotas.at(name).window_end_wall_ms.value_or(end_after(baseline_.wall_ms)) !=
         (quota ? context.ledger_state.account(*quota).window_end_wall_ms
                : end_after(context.wall(context.now.ms)));
}

void Comparison::book_along_path(Engine& engine, std::uint32_t quota, std::int64_t change) {
  const ledger::LedgerState& ledger_state = engine.context.ledger_state;
  if (std::exchange(baseline_.quotas.at(ledger_state.account(quota).name).measured_as_of, baseline_.as_of) !=
      baseline_.as_of) {
    engine.context.recorder.record(
        ledger::Adjusted{quota, 0, ledger::AdjustmentCause::reconcile, baseline_.as_of});
  }
  if (change == 0) return;
  for (std::uint32_t level = quota; level != shm::kNone; level = engine.quotas.ruled_parent(level)) {
    const std::string& name = ledger_state.account(level).name;
    // Its own measurement has this difference in it already, and has been passed up.
    if (level != quota && baseline_.quotas.at(name).measured_as_of >= baseline_.as_of) return;
    if (engine.quotas.kind(level) == shm::Kind::capacity && !window_has_turned(engine, name))
      book(engine, level, change);
  }
}

// The change is booked whole even where usage stops at zero, so that none of it seems to be left over.
void Comparison::book(Engine& engine, std::uint32_t quota, std::int64_t change) const {
  engine::Recorder& recorder = engine.context.recorder;
  const std::int64_t after =
      static_cast<std::int64_t>(engine.context.ledger_state.account(quota).committed) + change;
  engine.thresholds.look(quota);
  if (after < 0) {
    recorder.record(ledger::Adjusted{quota, -after, ledger::AdjustmentCause::reconcile, 0, scan_.actor,
                                     "usage stops at zero"});
  }
  recorder.record(ledger::Adjusted{quota, change, ledger::AdjustmentCause::reconcile, baseline_.as_of,
                                   scan_.actor, scan_.reason});
  engine.thresholds.look(quota);
  engine.quotas.counter_must_follow(quota);
}

}  // namespace allot::reconcile
