#include "daemon/engine/recovery/reaper.hpp"

#include "shm/ops/settlement.hpp"

namespace allot::engine {

Reaper::Reaper(Context& context, Journals& journals) : context_(context), journals_(journals) {
  fit();
  for (std::uint32_t slot = 0; slot < context.ledger_state.slots_seen(); ++slot) {
    if (const ledger::LiveHold* hold = context.ledger_state.hold(slot))
      on_reserve(slot, hold->deadline_ms, hold->bound_session);
  }
}

void Reaper::fit() {
  earliest_in_block_.resize(context_.segment.slot_pool.blocks.size(), kNever);
  block_has_bound_.resize(earliest_in_block_.size());
}

void Reaper::restore() {
  bound_.clear();  // sessions belong to a segment
  for (std::uint32_t index = 0; index < context_.ledger_state.slots_seen(); ++index) {
    const ledger::LiveHold* hold = context_.ledger_state.hold(index);
    if (hold == nullptr) continue;
    shm::Slot& slot = context_.segment.slots[index];
    const std::uint64_t progress = context_.ledger_state.progress(index) ? shm::SlotWord::kHasProgress : 0;
    slot.word.reset(
        shm::SlotWord::of(hold->generation, shm::SlotState::held, 0, hold->deadline_ms | progress).bits);
    slot.stamp.put(shm::SlotStamp::of(hold->created_ms, hold->items.size()).bits);
    for (unsigned at = 0; const ledger::RecordedItem& item : hold->items) {
      context_.segment.item_of(index, at++).store(shared(item));
      for_each_level(context_.ledger_state, shared(item), [&](std::uint32_t quota, unsigned, shm::Kind) {
        context_.segment.records[quota].cover_deadline(hold->deadline_ms);
      });
    }
  }
}

void Reaper::on_bound(std::uint32_t slot, std::uint32_t session) {
  Session& owner = bound_[session];
  ++owner.holds;
  block_has_bound_[slot / shm::kBlockSize] = true;
  if (owner.is_dead) look_by(slot, 0);
}

void Reaper::on_unbound(std::uint32_t session) { --bound_[session].holds; }

std::uint64_t Reaper::due_ms(const ledger::LiveHold& hold) const {
  return hold.bound_session != 0 && bound_.at(hold.bound_session).is_dead ? 0 : hold.deadline_ms;
}

void Reaper::check_bound_sessions() {
  constexpr std::size_t kChecksAtOnce = 16;
  bool any_died = false;
  for (std::size_t left = std::min(kChecksAtOnce, bound_.size()); left > 0; --left) {
    auto next = bound_.lower_bound(next_session_);
    if (next == bound_.end()) next = bound_.begin();
    auto& [session, owner] = *next;
    next_session_ = session + 1;
    if (owner.holds == 0) {
      bound_.erase(next);
    } else if (!owner.is_dead && !context_.host.session_lives(session)) {
      any_died = owner.is_dead = true;
    }
  }
  for (std::uint32_t block = 0; any_died && block < block_has_bound_.size(); ++block) {
    if (block_has_bound_[block]) look_by(block * shm::kBlockSize, 0);
  }
}

bool Reaper::run() {
  constexpr unsigned kExpiriesPerRound = 8192;
  if (lag_period_.due(context_.now)) earlier_lag_ms_ = std::exchange(lag_ms_, 0);
  if (earliest_ > context_.now.ms || !writer_) return false;
  budget_ = kExpiriesPerRound;
  std::uint64_t earliest = kNever;
  bool stopped = false;
  for (std::uint32_t block = 0; block < earliest_in_block_.size() && !stopped; ++block) {
    stopped = earliest_in_block_[block] <= context_.now.ms && !reap_block(block);
    earliest = std::min(earliest, earliest_in_block_[block]);
  }
  if (!stopped) earliest_ = earliest;
  check_suspects();
  // Each report that those words show is in a journal by now.
  if (!with_progress_.empty()) {
    journals_.after_drain([this, holds = std::exchange(with_progress_, {})] {
      for (const auto& [id, word] : holds) expire_with_progress(id, word);
    });
  }
  return stopped && budget_ < kExpiriesPerRound / 2;
}

bool Reaper::reap_block(std::uint32_t block) {
  constexpr unsigned kCostOfALook = 8;  // in expiries
  if (budget_ < shm::kBlockSize + kCostOfALook) return false;
  budget_ -= kCostOfALook;
  std::uint64_t earliest = kNever;
  for (std::uint32_t slot = block * shm::kBlockSize; slot < (block + 1) * shm::kBlockSize; ++slot) {
    const ledger::LiveHold* hold = context_.ledger_state.hold(slot);
    if (hold == nullptr) continue;
    if (due_ms(*hold) > context_.now.ms) {
      earliest = std::min(earliest, hold->deadline_ms);
    } else if (!expire(slot, *hold)) {
      return false;
    }
  }
  earliest_in_block_[block] = earliest;
  return true;
}

bool Reaper::expire(std::uint32_t slot, const ledger::LiveHold& hold) {
  const shm::HoldId id{slot, hold.generation, hold.created_ms};
  const bool by_deadline = due_ms(hold) != 0;
  shm::SettleResult ended;
  --budget_;
  if (const shm::SlotWord word{context_.segment.slots[slot].word.load()};
      word.is(id.generation, shm::SlotState::held) && word.has_progress()) {
    with_progress_.emplace_back(id, word);
    if (!shm::in_place(shm::Safeguard::progress_drain)) expire_with_progress(id, word);
    return true;
  }
  switch (shm::try_end(*writer_, id, {.state = shm::SlotState::expired, .only_if_due = by_deadline},
                       context_.now, ended)) {
    case shm::ResultCode::ok:
      ++context_.tally.expiries;
      if (by_deadline) lag_ms_ = std::max(lag_ms_, context_.now.ms - hold.deadline_ms);
      return true;
    case shm::ResultCode::journal_full:
    case shm::ResultCode::retry:
      return false;
    case shm::ResultCode::not_due:
      suspects_.push_back({id, hold.deadline_ms, true});
      return true;
    default:
      suspects_.push_back({id, hold.deadline_ms, false});
      return true;
  }
}

void Reaper::expire_with_progress(const shm::HoldId& id, shm::SlotWord word) {
  const ledger::LiveHold* const hold = context_.ledger_state.hold(id.slot);
  if (hold == nullptr || hold->generation != id.generation) return;
  const ledger::Amounts* const reported = context_.ledger_state.progress(id.slot);
  ledger::Amounts used = reported != nullptr ? *reported : ledger::Amounts(hold->items.size());
  const ledger::Items& items = hold->items;
  shm::u128 parts = 0;
  for (std::size_t index = 1; index < items.size(); ++index) {
    if (items[index].shape == 0)
      parts += shm::parts_at(context_.segment.records[items[index].quota], used[index]);
  }
  if (items.back().shape == 0) used[0] = shm::cost_of(parts);
  const std::span amounts(used.data(), used.size());
  const shm::Settlement expiry{shm::SlotState::expired, amounts, due_ms(*hold) != 0, &word};
  shm::ResultCode code = end(id, expiry);
  // A price or a rule has changed since the report.
  if (code == shm::ResultCode::exceeds_hold || code == shm::ResultCode::bad_amounts) {
    for (std::size_t index = 0; index < items.size(); ++index) {
      if (items[index].shape != 0) used[index] = std::min(used[index], items[index].amount);
    }
    code = end(id, expiry);
  }
  if (code != shm::ResultCode::ok) return watch(id.slot);
  ++context_.tally.expiries;
}

shm::ResultCode Reaper::end(const shm::HoldId& id, const shm::Settlement& settlement) {
  shm::SettleResult ended;
  return writer_ ? shm::try_end(*writer_, id, settlement, context_.now, ended)
                 : shm::ResultCode::journal_full;
}

// A slot that would not expire has a settlement or an extend on its way through some journal, or was
// overwritten.
void Reaper::check_suspects() {
  if (suspects_.empty()) return;
  journals_.after_drain([this, suspects = std::exchange(suspects_, {})] {
    for (const auto& [id, deadline_ms, was_extended] : suspects) {
      const ledger::LiveHold* hold = context_.ledger_state.hold(id.slot);
      // An extend, even one to a time that has passed, changes the deadline and is watched anew.
      if (hold == nullptr || hold->generation != id.generation || hold->deadline_ms != deadline_ms) continue;
      // It is not booked if a settlement has overtaken it, and that may be later than the barrier.
      const shm::SlotWord word{context_.segment.slots[id.slot].word.load()};
      if (was_extended && (word.state() != shm::SlotState::held || word.deadline_ms() == deadline_ms)) {
        watch(id.slot);
      } else {
        context_.report_damage("a slot does not match the ledger");
      }
    }
  });
}

}  // namespace allot::engine
