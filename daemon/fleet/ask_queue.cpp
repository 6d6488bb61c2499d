#include "daemon/fleet/ask_queue.hpp"

namespace allot::fleet {

void AskQueue::push(Ask ask) {
  std::deque<Ask>& line = ask.report.is_routine ? routine_ : awaited_;
  Waiting& waiting = by_quota_.try_emplace(ask.report.quota, Waiting{&line}).first->second;
  ++waiting.count;
  waiting.line->push_back(std::move(ask));
}

// The routine ones keep a share, since a quota asks for nothing more until its last report is answered.
void AskQueue::fill(std::vector<Ask>& batch) {
  move(awaited_, batch, kReportsPerBatch - std::min(routine_.size(), kReportsPerBatch / 4));
  move(routine_, batch, kReportsPerBatch);
}

void AskQueue::move(std::deque<Ask>& from, std::vector<Ask>& batch, std::size_t most) {
  for (auto next = from.begin(); next != from.end() && batch.size() < most;) {
    if (std::ranges::any_of(batch, [&](const Ask& ask) { return ask.report.quota == next->report.quota; })) {
      ++next;
      continue;
    }
    forget(*next);
    batch.push_back(std::move(*next));
    next = from.erase(next);
  }
}

void AskQueue::erase_if(const std::function<bool(Ask&)>& is_gone) {
  const auto erases = [&](Ask& ask) {
    if (!is_gone(ask)) return false;
    forget(ask);
    return true;
  };
  std::erase_if(awaited_, erases);
  std::erase_if(routine_, erases);
}

void AskQueue::forget(const Ask& ask) {
  if (--by_quota_.at(ask.report.quota).count == 0) by_quota_.erase(ask.report.quota);
}

}  // namespace allot::fleet
