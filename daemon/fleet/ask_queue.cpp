#include "daemon/fleet/ask_queue.hpp"

namespace allot::fleet {

using lending::Priority;

void AskQueue::push(Ask ask) {
  raise(ask.report.quota, ask.report.priority);
  Waiting& waiting = by_quota_.try_emplace(ask.report.quota, Waiting{ask.report.priority}).first->second;
  Line& line = line_of(waiting.priority);
  waiting.asks.push_back(line.insert(line.end(), std::move(ask)));
}

void AskQueue::raise(const std::string& quota, Priority priority) {
  const auto found = by_quota_.find(quota);
  if (found == by_quota_.end() || found->second.priority >= priority) return;
  Line& from = line_of(std::exchange(found->second.priority, priority));
  for (const Line::iterator ask : found->second.asks)
    line_of(priority).splice(line_of(priority).end(), from, ask);
}

// The lower lines keep a share, since a quota asks for nothing more until its last report is answered.
void AskQueue::fill(std::vector<Ask>& batch) {
  const std::size_t routine = line_of(Priority::routine).size();
  const std::size_t lower = routine + line_of(Priority::prompt).size();
  move(line_of(Priority::awaited), batch, kReportsPerBatch - std::min(lower, kReportsPerBatch / 4));
  move(line_of(Priority::prompt), batch, kReportsPerBatch - std::min(routine, kReportsPerBatch / 8));
  move(line_of(Priority::routine), batch, kReportsPerBatch);
}

void AskQueue::move(Line& from, std::vector<Ask>& batch, std::size_t most) {
  for (auto next = from.begin(); next != from.end() && batch.size() < most;) {
    if (std::ranges::any_of(batch, [&](const Ask& ask) { return ask.report.quota == next->report.quota; })) {
      ++next;
      continue;
    }
    forget(next);
    batch.push_back(std::move(*next));
    next = from.erase(next);
  }
}

void AskQueue::erase_if(const std::function<bool(Ask&)>& is_gone) {
  for (Line& line : lines_) {
    for (auto next = line.begin(); next != line.end();) {
      if (!is_gone(*next)) {
        ++next;
        continue;
      }
      forget(next);
      next = line.erase(next);
    }
  }
}

void AskQueue::forget(Line::iterator ask) {
  const auto waiting = by_quota_.find(ask->report.quota);
  std::erase(waiting->second.asks, ask);
  if (waiting->second.asks.empty()) by_quota_.erase(waiting);
}

}  // namespace allot::fleet
