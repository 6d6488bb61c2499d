#include "daemon/engine/changes/lost_settlements.hpp"

#include <fmt/core.h>

#include "shm/ops/keys.hpp"
#include "shm/ops/settlement.hpp"

namespace allot::engine {
namespace {

// A segment's own cursor has the time of its loss, and those below it have its journals' positions.
constexpr std::string_view kPrefix = "lost/";

std::string cursor_of(std::uint64_t segment) { return fmt::format("{}{:016x}", kPrefix, segment); }
std::string cursor_of(std::uint64_t segment, std::uint32_t journal) {
  return fmt::format("{}/{}", cursor_of(segment), journal);
}

}  // namespace

void LostSettlements::note_lost_segment() {
  const ledger::LedgerState& ledger_state = context_.ledger_state;
  std::multimap<std::uint64_t, std::string> earlier;
  for (const auto& [name, time_ms] : ledger_state.cursors()) {
    if (name.starts_with(kPrefix) && name.size() == cursor_of(0).size()) earlier.emplace(time_ms, name);
  }
  std::vector<std::string> forgotten;
  for (const auto& [name, value] : ledger_state.cursors()) {
    if (earlier.size() >= kSegmentsKept && name.starts_with(earlier.begin()->second))
      forgotten.push_back(name);
  }
  for (std::string& name : forgotten) context_.recorder.record(ledger::CursorSet{std::move(name), 0});

  const auto segment = static_cast<std::uint64_t>(ledger_state.segment()->id);
  for (std::uint32_t journal = 0; journal < ledger_state.segment()->journals; ++journal) {
    if (ledger_state.journal_position(journal) != 0)
      set_booked_through(segment, journal, ledger_state.journal_position(journal));
  }
  context_.recorder.record(ledger::CursorSet{cursor_of(segment), context_.now.ms});
}

std::optional<std::uint64_t> LostSettlements::booked_through(std::uint64_t segment,
                                                             std::uint32_t journal) const {
  if (context_.ledger_state.cursor(cursor_of(segment)) == 0) return std::nullopt;
  return context_.ledger_state.cursor(cursor_of(segment, journal));
}

void LostSettlements::set_booked_through(std::uint64_t segment, std::uint32_t journal, std::uint64_t number) {
  context_.recorder.record(ledger::CursorSet{cursor_of(segment, journal), number});
}

shm::ResultCode LostSettlements::end(const LostSettlement& settlement) {
  if (!settlement.id) return shm::ResultCode::moved_on;
  ledger::Amounts used;
  for (const LostSettlement::Item& item : settlement.items) used.push_back(item.used);
  return reaper_.end(
      {settlement.id->slot, settlement.id->generation, settlement.id->created_ms},
      {used.empty() ? shm::SlotState::released : shm::SlotState::committed, {used.data(), used.size()}});
}

bool LostSettlements::charge(const LostSettlement& settlement) {
  const ledger::LedgerState& ledger_state = context_.ledger_state;
  // Its caller has made the call again.
  if (settlement.key && shm::search_key(context_.segment, *settlement.key, shm::KeyUse::read).code ==
                            shm::ResultCode::key_found)
    return true;
  ledger::Charged event{.id = settlement.id.value_or(ledger::RecordedId{})};
  for (const auto& [quota, name, used, progress] : settlement.items) {
    if (quota >= ledger_state.accounts().size() || !ledger_state.account(quota).is_open() ||
        context_.segment.hasher.name(ledger_state.account(quota).name).low != name)
      return false;
    // A domain cannot charge a shared pool for what it was never lent. Its allowance has counted as spent.
    bool is_lent = false;
    for_each_level(ledger_state, quotas_.item(quota, 0), [&](std::uint32_t level, unsigned, shm::Kind) {
      is_lent |= ledger_state.allowance(level) != nullptr;
    });
    if (is_lent && !context_.config->domain.empty()) return false;
    event.items.push_back(booked(quotas_.item(quota, saturating_sub(used, progress))));
    event.asked.push_back(used);
  }
  adjustments_.charge_late(event);
  if (settlement.key)
    keys_.remember_commit(*settlement.key,
                          {settlement.id->slot, settlement.id->generation, settlement.id->created_ms});
  return true;
}

}  // namespace allot::engine
