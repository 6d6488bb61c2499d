#include "daemon/engine/state/journals.hpp"

#include <fmt/core.h>

namespace allot::engine {

Journals::Journals(Context& context)
    : context_(context), condemned_(context.segment.identity.geometry.journals) {
  const std::optional<ledger::SegmentStarted>& last = context.ledger_state.segment();
  const bool is_new = !last || last->id != ledger::Hash{context.segment.identity.segment_id};
  for (std::uint32_t journal = 0; journal < context.segment.journals.size(); ++journal) {
    drained_.push_back(is_new ? 0 : context.ledger_state.journal_position(journal));
    context.segment.journals[journal].tail.update(drained_.back());
    if (context.segment.journals[journal].open.load() != 0) used_ = journal + 1;
  }
  drained_.resize(condemned_.size());
  written_ = drained_;
}

std::uint32_t Journals::used() {
  const auto journals = static_cast<std::uint32_t>(context_.segment.journals.size());
  return used_ = std::clamp(context_.segment.header->journals_used.load(), used_, journals);
}

void Journals::advance(std::uint32_t journal, std::uint64_t position) {
  if (position == drained_[journal]) return;
  drained_[journal] = position;
  context_.recorder.record(ledger::JournalDrained{journal, position});
  const auto move_tail = [this, journal, position] {
    written_[journal] = position;
    context_.segment.journals[journal].tail.store(position);
  };
  if (!shm::in_place(shm::Safeguard::delayed_tail)) return move_tail();
  context_.recorder.after_write(move_tail);
}

void Journals::condemn(std::uint32_t journal, std::string_view why) {
  condemned_[journal] = true;
  context_.report_damage(fmt::format("lane {}: {}", journal, why));
}

Barrier Journals::barrier() {
  Barrier marks;
  for (std::uint32_t journal = 0, count = used(); journal < count; ++journal) {
    const std::uint64_t open = context_.segment.journals[journal].open.load();
    if (open > drained_[journal]) marks.push_back({journal, open});
  }
  return marks;
}

bool Journals::passed(Barrier& barrier) {
  for (const JournalMark& mark : barrier) {
    if (mark.position > drained_[mark.journal] &&
        context_.segment.journals[mark.journal].open.load() < mark.position)
      condemn(mark.journal, "it has gone backwards");
  }
  std::erase_if(barrier, [&](const JournalMark& mark) {
    return drained_[mark.journal] >= mark.position || condemned_[mark.journal];
  });
  return barrier.empty();
}

void Journals::run_due() {
  if (marked_.empty() && !unmarked_.empty()) {
    marked_.swap(unmarked_);
    barrier_ = barrier();
  }
  if (marked_.empty() || !passed(barrier_)) return;
  for (const Recorder::Callback& callback : std::exchange(marked_, {})) callback();
}

}  // namespace allot::engine
