#include "daemon/engine/changes/lost_endings.hpp"

#include <fmt/core.h>

#include "shm/ops/ending.hpp"
#include "shm/ops/keys.hpp"

namespace allot::engine {
namespace {

// A segment's own cursor has the time of its loss, and those below it have its lanes' positions.
constexpr std::string_view kPrefix = "lost/";

std::string cursor_of(std::uint64_t segment) { return fmt::format("{}{:016x}", kPrefix, segment); }
std::string cursor_of(std::uint64_t segment, std::uint32_t lane) {
  return fmt::format("{}/{}", cursor_of(segment), lane);
}

}  // namespace

void LostEndings::note_lost_segment() {
  const ledger::Books& books = context_.books;
  std::multimap<std::uint64_t, std::string> earlier;
  for (const auto& [name, time_ms] : books.cursors()) {
    if (name.starts_with(kPrefix) && name.size() == cursor_of(0).size()) earlier.emplace(time_ms, name);
  }
  std::vector<std::string> forgotten;
  for (const auto& [name, value] : books.cursors()) {
    if (earlier.size() >= kSegmentsKept && name.starts_with(earlier.begin()->second))
      forgotten.push_back(name);
  }
  for (std::string& name : forgotten) context_.recorder.record(ledger::CursorSet{std::move(name), 0});

  const auto segment = static_cast<std::uint64_t>(books.segment()->id);
  for (std::uint32_t lane = 0; lane < books.segment()->lanes; ++lane) {
    if (books.lane_position(lane) != 0) set_booked_through(segment, lane, books.lane_position(lane));
  }
  context_.recorder.record(ledger::CursorSet{cursor_of(segment), context_.now.ms});
}

std::optional<std::uint64_t> LostEndings::booked_through(std::uint64_t segment, std::uint32_t lane) const {
  if (context_.books.cursor(cursor_of(segment)) == 0) return std::nullopt;
  return context_.books.cursor(cursor_of(segment, lane));
}

void LostEndings::set_booked_through(std::uint64_t segment, std::uint32_t lane, std::uint64_t number) {
  context_.recorder.record(ledger::CursorSet{cursor_of(segment, lane), number});
}

shm::Verdict LostEndings::end(const LostEnding& ending) {
  if (!ending.id) return shm::Verdict::moved_on;
  ledger::Amounts used;
  for (const LostEnding::Item& item : ending.items) used.push_back(item.used);
  return reaper_.end(
      {ending.id->slot, ending.id->generation, ending.id->created_ms},
      {used.empty() ? shm::State::released : shm::State::committed, {used.data(), used.size()}});
}

bool LostEndings::charge(const LostEnding& ending) {
  const ledger::Books& books = context_.books;
  // Its caller has made the call again.
  if (ending.key &&
      shm::search_key(context_.segment, *ending.key, shm::KeyUse::read).verdict == shm::Verdict::key_found)
    return true;
  ledger::Charged event{.id = ending.id.value_or(ledger::HoldId{})};
  for (const auto& [quota, name, used] : ending.items) {
    if (quota >= books.accounts().size() || !books.account(quota).is_open() ||
        context_.segment.hasher.name(books.account(quota).name).low != name)
      return false;
    // A domain cannot charge a shared pool for what it was never lent. Its allowance has counted as spent.
    bool is_lent = false;
    for_each_level(books, quotas_.item(quota, 0), [&](std::uint32_t level, unsigned, shm::Kind) {
      is_lent |= books.loan(level) != nullptr;
    });
    if (is_lent && !context_.config->domain.empty()) return false;
    event.items.push_back(booked(quotas_.item(quota, used)));
    event.asked.push_back(used);
  }
  adjustments_.charge_late(event);
  if (ending.key)
    keys_.remember_commit(*ending.key, {ending.id->slot, ending.id->generation, ending.id->created_ms});
  return true;
}

}  // namespace allot::engine
