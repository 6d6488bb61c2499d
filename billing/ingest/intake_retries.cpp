// The part of the intake for corrections that come before they can be applied.
#include "billing/ingest/intake.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace allot::billing {

bool Intake::answer_if_waiting(Entry& entry, std::uint64_t hash, std::string_view actor) {
  for (const std::string& id : open_items_.waiting_as(hash)) {
    const Event first = parser_.parse(open_items_.find(id)->text);
    const Event& event = entry.event;
    if (first.tenant != event.tenant || first.source != event.source || first.id != event.id) continue;
    if (first.digest == event.digest) {
      entry.verdict = Verdict::duplicate;
      entry.set_aside = id;
    } else {
      set_aside(entry, Verdict::conflict,
                {"conflict", fmt::format(R"(id "{}" from "{}" was first sent as a correction of "{}" by {})",
                                         event.id, event.source, first.corrects, first.quantity)},
                actor);
    }
    return true;
  }
  return false;
}

void Intake::retry_corrections() {
  while (!to_retry_.empty()) {
    std::vector<std::string> ids = std::exchange(to_retry_, {});
    std::ranges::sort(ids);
    ids.erase(std::ranges::unique(ids).begin(), ids.end());
    std::vector<std::pair<std::string, Entry*>> due;
    for (std::string& id : ids) {
      const OpenItem* item = open_items_.find(id);
      if (item == nullptr) continue;
      const std::string_view text = texts_.keep(item->text);
      due.emplace_back(std::move(id), &own_entries_.emplace_back(Entry{text, parser_.parse(text)}));
    }
    // A refund may fit only after a rise.
    std::ranges::stable_partition(
        due, [](const auto& each) { return !each.second->event.quantity.starts_with('-'); });
    for (const auto& [id, entry] : due) {
      try {
        retry(id, *entry);
      } catch (const std::runtime_error&) {
        continue;  // a record that it needs is unreadable, so it stays listed
      }
    }
  }
}

void Intake::retry(const std::string& id, Entry& entry) {
  const Event& event = entry.event;
  const bool waiting = open_items_.find(id)->waiting;
  const std::string_view actor = texts_.keep(open_items_.find(id)->actor);
  const std::uint64_t hash = hasher_.of_event(event.tenant, event.source, event.id);
  const auto end_as = [&](const char* state, std::string outcome) {
    note_resolution(event.tenant, id, {"apply", state, std::string(kDaemonActor), "", std::move(outcome)});
  };
  std::optional<bool> is_stored;  // unset while its identity is free
  visit_candidates(event.tenant, hash, [&](const Fact& first, Place) {
    if (first.id == event.id && first.source == event.source) is_stored = repeats(event, first);
  });
  if (is_stored) return *is_stored ? end_as("applied", "") : end_as("refused", "another event has its id");
  Candidate candidate{{.actor = actor}};
  Problem problem = prepare(event, candidate);
  if (!problem) {
    accept(entry, candidate, hash);
    return end_as("applied", "");
  }
  if (!waiting || problem.code == kUnknownOriginal) return;
  const std::string message = problem.message;
  set_aside(entry, Verdict::invalid, std::move(problem), actor, candidate.awaits);
  end_as("refused", message);
}

}  // namespace allot::billing
