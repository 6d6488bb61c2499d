#include "daemon/engine/state/lanes.hpp"

#include <fmt/core.h>

namespace allot::engine {

Lanes::Lanes(Context& context) : context_(context), condemned_(context.segment.identity.geometry.lanes) {
  const std::optional<ledger::SegmentStarted>& last = context.books.segment();
  const bool is_new = !last || last->id != ledger::Hash{context.segment.identity.segment_id};
  for (std::uint32_t lane = 0; lane < context.segment.lanes.size(); ++lane) {
    drained_.push_back(is_new ? 0 : context.books.lane_position(lane));
    context.segment.lanes[lane].tail.update(drained_.back());
    if (context.segment.lanes[lane].open.load() != 0) used_ = lane + 1;
  }
  drained_.resize(condemned_.size());
  written_ = drained_;
}

std::uint32_t Lanes::used() {
  const auto lanes = static_cast<std::uint32_t>(context_.segment.lanes.size());
  return used_ = std::clamp(context_.segment.header->lanes_used.load(), used_, lanes);
}

void Lanes::advance(std::uint32_t lane, std::uint64_t position) {
  if (position == drained_[lane]) return;
  drained_[lane] = position;
  context_.recorder.record(ledger::LaneDrained{lane, position});
  const auto move_tail = [this, lane, position] {
    written_[lane] = position;
    context_.segment.lanes[lane].tail.store(position);
  };
  if (!shm::in_place(shm::Safeguard::delayed_tail)) return move_tail();
  context_.recorder.after_write(move_tail);
}

void Lanes::condemn(std::uint32_t lane, std::string_view why) {
  condemned_[lane] = true;
  context_.report_damage(fmt::format("lane {}: {}", lane, why));
}

Barrier Lanes::barrier() {
  Barrier marks;
  for (std::uint32_t lane = 0, count = used(); lane < count; ++lane) {
    const std::uint64_t open = context_.segment.lanes[lane].open.load();
    if (open > drained_[lane]) marks.push_back({lane, open});
  }
  return marks;
}

bool Lanes::passed(Barrier& barrier) {
  for (const LaneMark& mark : barrier) {
    if (mark.position > drained_[mark.lane] && context_.segment.lanes[mark.lane].open.load() < mark.position)
      condemn(mark.lane, "it has gone backwards");
  }
  std::erase_if(barrier, [&](const LaneMark& mark) {
    return drained_[mark.lane] >= mark.position || condemned_[mark.lane];
  });
  return barrier.empty();
}

void Lanes::run_due() {
  if (marked_.empty() && !unmarked_.empty()) {
    marked_.swap(unmarked_);
    barrier_ = barrier();
  }
  if (marked_.empty() || !passed(barrier_)) return;
  for (const Recorder::Callback& callback : std::exchange(marked_, {})) callback();
}

}  // namespace allot::engine
