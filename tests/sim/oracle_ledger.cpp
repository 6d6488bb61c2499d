// Holds a replay of the ledger's files against what was decided.
#include "ledger/search/history.hpp"
#include "tests/sim/oracle.hpp"

namespace allot::sim {

static bool may_have_used(const Hold& hold, const ledger::Amounts& booked) {
  if (std::ranges::equal(booked, hold.used)) return true;
  return hold.state == shm::SlotState::expired &&
         std::ranges::equal(booked, hold.perhaps_reported, std::less_equal()) &&
         (hold.used.empty() || std::ranges::equal(booked, hold.used, std::greater_equal()));
}

struct Oracle::Replay {
  struct Booked {
    std::optional<ledger::Ended> settlement;
    std::uint64_t deadline_ms;
  };

  ledger::History history;
  std::map<const Hold*, Booked> holds;
  std::set<std::uint64_t> frees;
  std::map<std::string, std::int64_t> adjusted;  // by the daemon, on request or by itself
  Marks marks;
};

// Consumes have no ids. Of several that are alike, the ledger is taken to have the earliest.
const Hold* Oracle::match(const Replay& replayed, const ledger::Consumed& event,
                          const ledger::LedgerState& ledger_state) const {
  const auto found = std::ranges::find_if(holds_, [&](const Hold& hold) {
    return hold.is_consume && !hold.lost && hold.id.created_ms == event.time_ms &&
           hold.amounts[0] == event.item.amount &&
           hold.names[0] == ledger_state.account(event.item.quota).name && !replayed.holds.contains(&hold);
  });
  return found == holds_.end() ? nullptr : &*found;
}

Oracle::Replay Oracle::replay() {
  Replay replayed{ledger::History(kLedgerDirectory, machine_.disk)};
  const auto visit = [&](const ledger::Event& event, const ledger::LedgerState& ledger_state,
                         const log::Frame&) {
    const auto booked = [&](std::uint32_t slot) -> Replay::Booked& {
      const ledger::LiveHold& hold = *ledger_state.hold(slot);
      return replayed.holds[find({slot, hold.generation, hold.created_ms})];
    };
    const auto on_reserve = [&](const ledger::Reserved& reserved) {
      const Hold* hold = find({reserved.id.slot, reserved.id.generation, reserved.id.created_ms});
      require(hold != nullptr, "no leak: the ledger has a grant that was never made");
      require(!replayed.holds.contains(hold), "no leak: the ledger has a grant twice");
      replayed.holds[hold].deadline_ms = reserved.id.created_ms + reserved.ttl_ms;
      const auto same = [&](const ledger::RecordedItem& item, const std::string& name) {
        return ledger_state.account(item.quota).name == name;
      };
      require(hold == nullptr ||
                  (std::ranges::equal(reserved.items, hold->names, same) &&
                   std::ranges::equal(reserved.items, hold->amounts, {}, &ledger::RecordedItem::amount) &&
                   reserved.key.has_value() == (hold->key != 0)),
              "no leak: the ledger has a grant with other quotas, amounts or key");
    };
    const auto on_consume = [&](const ledger::Consumed& consumed) {
      const Hold* hold = match(replayed, consumed, ledger_state);
      require(hold != nullptr, "no leak: the ledger has a consume that was never granted");
      replayed.holds[hold].settlement = {.settlement = ledger::SettlementKind::committed,
                                         .used = {consumed.item.amount}};
    };
    const auto on_adjust = [&](const ledger::Adjusted& change) {
      replayed.adjusted[ledger_state.account(change.quota).name] += change.change;
      if (change.cause == ledger::AdjustmentCause::free) replayed.frees.insert(std::stoull(change.actor));
      ++replayed.marks[change.cause == ledger::AdjustmentCause::free             ? "freed"
                       : change.cause == ledger::AdjustmentCause::lost_allowance ? "allowance lost"
                                                                                 : "usage moved by a reload"];
    };
    const auto on_charge = [&](const ledger::Charged& charged) {
      ++replayed.marks["charged late"];
      for (const ledger::RecordedItem& item : charged.items) {
        engine::for_each_level(
            ledger_state, engine::shared(item), [&](std::uint32_t quota, unsigned, shm::Kind kind) {
              if (kind == shm::Kind::capacity)
                replayed.adjusted[ledger_state.account(quota).name] += static_cast<std::int64_t>(item.amount);
            });
      }
    };
    if (!trusts_segment) return;
    std::visit(ledger::Overloaded{
                   on_reserve, on_consume, on_adjust, on_charge,
                   [&](const ledger::Ended& ended) { booked(ended.slot).settlement = ended; },
                   [&](const ledger::Extended& moved) { booked(moved.slot).deadline_ms = moved.deadline_ms; },
                   [&](const ledger::WindowSet& set) {
                     replayed.marks["window turned"] +=
                         set.turned && ledger_state.account(set.quota).committed != 0;
                   },
                   [&](const ledger::QuotaOpened& opened) {
                     replayed.marks["record reused"] += opened.quota < ledger_state.accounts().size();
                   },
                   [&](const ledger::LimitSet& set) {
                     replayed.marks["override expired"] += set.reason == "expired";
                   },
                   [](const auto&) {}},
               event);
  };
  while (replayed.history.next(visit)) {
  }
  return replayed;
}

void Oracle::after_recovery() {
  if (!trusts_segment || (!power_was_lost_ && unanswered_frees_.empty())) return;
  const Replay replayed = replay();
  for (auto& [name, level] : levels_) {
    std::erase_if(level.changes, [&](const Change& change) {
      return unanswered_frees_.contains(change.free_number) && !replayed.frees.contains(change.free_number);
    });
  }
  unanswered_frees_.clear();
  if (std::exchange(power_was_lost_, false)) undo_what_was_lost(replayed);
}

// A strict quota's commits are never undone: its counter must go on covering them.
void Oracle::undo_what_was_lost(const Replay& replayed) {
  for (Hold& hold : holds_) {
    if (hold.lost) continue;
    const auto booked = replayed.holds.find(&hold);
    hold.lost = booked == replayed.holds.end();
    require(!hold.lost || hold.granted_at > synced_before_, "a grant is lost though it was synced");
    mark("grant lost with the power", hold.lost);
    if (!hold.lost) hold.deadline_ms = booked->second.deadline_ms;
    if (hold.state != shm::SlotState::held && (hold.lost || !booked->second.settlement)) {
      require(hold.ended_at > synced_before_, "a settlement is lost though it was synced");
      for (auto& [name, level] : levels_) {
        if (!level.strict)
          std::erase_if(level.changes, [&](const Change& change) { return change.commit_of == &hold; });
      }
      hold.state = shm::SlotState::held;
      hold.ended_at = kNever;
      hold.used.clear();
      count_hold(hold, 1);
      for (const Leg& entry_item : hold.entry_items)
        entry_item.level->excused += hold.lost ? 0 : entry_item.amount;
    }
    if (hold.lost) count_hold(hold, -1);
  }
  for (auto& [name, level] : levels_) level.bucket.reset();
}

void Oracle::check_ledger(const ledger::LedgerState& ledger_state) {
  const Replay replayed = replay();
  for (const auto& [branch, times] : replayed.marks) mark(branch, times);
  std::map<std::string, std::int64_t> committed = replayed.adjusted;
  for (const Hold& hold : holds_) {
    if (hold.lost || !trusts_segment) continue;
    const auto booked = replayed.holds.find(&hold);
    require(booked != replayed.holds.end(), "no leak: the ledger lacks a grant");
    if (booked == replayed.holds.end()) return;
    const std::optional<ledger::Ended>& settlement = booked->second.settlement;
    require(settlement ? engine::shared(settlement->settlement) == hold.state &&
                             may_have_used(hold, settlement->used)
                       : hold.state == shm::SlotState::held,
            "one settlement: the ledger has another settlement than was decided");
    if (!settlement || settlement->used.size() != hold.amounts.size()) continue;
    check_cost(hold, {settlement->used.begin(), settlement->used.end()});
    for (const Leg& entry_item : hold.entry_items) {
      if (entry_item.kind == shm::Kind::capacity)
        committed[entry_item.level->name] += static_cast<std::int64_t>(settlement->used[entry_item.item]);
    }
  }
  const ledger::LedgerState& stored = replayed.history.ledger_state();
  for (const auto& [name, level] : levels_) {
    const auto figures = [&name](const ledger::LedgerState& of) {
      const std::optional<std::uint32_t> quota = of.find(name);
      return quota ? std::pair(of.account(*quota).committed, of.account(*quota).reserved)
                   : std::pair<std::uint64_t, std::uint64_t>();
    };
    const auto [booked_committed, booked_reserved] = figures(ledger_state);
    require(figures(stored) == figures(ledger_state), "no leak: a replay and the ledger state differs on {}",
            name);
    if (!trusts_segment) continue;
    require(booked_reserved == level.reserved && booked_committed >= least_committed(level) &&
                (level.window != nullptr || std::cmp_equal(booked_committed, committed[name])),
            "no leak: the ledger state has {}+{} for {}, and the clients {}+{}", booked_committed,
            booked_reserved, name, committed[name], level.reserved);
  }
}

}  // namespace allot::sim
