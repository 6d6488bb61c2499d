#include "daemon/reconcile/reconciler.hpp"

#include <fmt/core.h>

namespace allot::reconcile {

Reconciler::Moment Reconciler::now() {
  return core_.call<Moment>([](engine::Engine& engine, const auto& done) {
    engine.journals.after_drain([&context = engine.context, done] {
      context.recorder.end_frame();
      const Moment moment{context.recorder.writer().appended(), context.ledger_state.wall_less_steady_ms(),
                          context.config};
      context.recorder.after_sync([done, moment] { done(moment); });
    });
  });
}

log::Position Reconciler::position_at(std::int64_t wall_ms) {
  const Moment moment = now();
  const std::int64_t time_ms = wall_ms - moment.wall_less_steady_ms;
  log::Reader reader(core_.ledger_dir());
  std::optional<log::Frame> frame = reader.next();
  if (frame && frame->kind != log::FrameKind::data && frame->time_ms > time_ms)
    throw BadPosition("it is older than the ledger that retention has kept");
  reader.seek_time(time_ms + 1);
  frame = reader.next(moment.position);
  return frame ? frame->position : moment.position;
}

std::vector<Difference> Reconciler::run(Scan scan, log::Position as_of, const std::stop_token& stop) {
  std::unique_lock lock(one_at_a_time_, std::defer_lock);
  while (!lock.try_lock_until(std::chrono::system_clock::now() + std::chrono::milliseconds(20))) {
    if (stop.stop_requested()) throw Stopped();
  }
  const Moment moment = now();
  Baseline baseline = baseline_for(scan, as_of, moment.position, stop);
  const auto comparison = std::make_shared<Comparison>(std::move(scan), std::move(baseline));
  while (advance(comparison, moment)) {
    if (stop.stop_requested()) throw Stopped();
  }
  return comparison->take_differences();
}

Baseline Reconciler::baseline_for(const Scan& scan, log::Position as_of, log::Position end,
                                  const std::stop_token& stop) try {
  if (as_of > end)
    throw BadPosition(fmt::format("position {} is past the ledger's end, which is {}", as_of, end));
  ledger::History history(core_.ledger_dir(), log::local_disk(), core_.keys());
  Baseline baseline = read_baseline(history, scan.rows, as_of, end, stop);
  if (scan.position_was_typed && !baseline.is_between_frames)
    throw BadPosition(fmt::format("{} is not a position of this ledger; `allot status` gives one", as_of));
  return baseline;
} catch (const log::Pruned&) {
  throw BadPosition(fmt::format("position {} is older than the ledger that retention has kept", as_of));
}

bool Reconciler::advance(const std::shared_ptr<Comparison>& comparison, const Moment& read_at) {
  const auto more = core_.call<std::optional<bool>>(
      [comparison, config = read_at.config](engine::Engine& engine, const auto& done) {
        // A reload can restate usage, and the baseline would not know.
        if (engine.context.config != config) return done(std::nullopt);
        if (!comparison->advance(engine)) return engine.after_effect([done] { done(false); });
        engine.context.recorder.after_write([done] { done(true); });
      });
  if (!more) throw std::runtime_error("the config was reloaded meanwhile; it is safe to run this again");
  return *more;
}

}  // namespace allot::reconcile
