// Commit, release, extend and progress. Where one attempt does not settle it, a call outlasts a restart, and
// asks the ledger about a hold that the segment has forgotten.
#include <ranges>

#include "client/src/connection.hpp"
#include "client/src/item_amounts.hpp"
#include "client/src/remote.hpp"
#include "shm/layout/hold_id.hpp"
#include "shm/ops/settlement.hpp"
#include "shm/ops/signals.hpp"

namespace allot {
namespace detail {
namespace {

ALLOT_INLINE shm::HoldId id_of(const Hold::Data& hold) {
  return {hold.slot, hold.generation, hold.created_ms};
}

ALLOT_INLINE void note_state(Hold::Data& hold, State state) {
  hold.state = state;
  hold.owned &= state == State::held;
}

Status ended_otherwise(State state) {
  return state == State::committed  ? Status::already_committed
         : state == State::released ? Status::already_released
                                    : Status::expired;
}

// For a hold whose slot has moved on, and for a commit after expiry.
Status answer_from_ledger(Hold::Data& hold, const shm::Settlement* settlement) {
  const bool commits = settlement != nullptr && settlement->state == shm::SlotState::committed;
  const RemoteOutcome hold_outcome = ask_outcome(hold.connection->options(), id_of(hold),
                                                 commits ? std::optional(settlement->amounts) : std::nullopt);
  if (hold_outcome.status != Status::ok) return hold_outcome.status;
  note_state(hold, hold_outcome.state);
  if (hold_outcome.state == State::held) return Status::busy;  // this thread's segment is out of date
  if (commits && !hold_outcome.used.empty()) {
    const std::span<const std::uint64_t> amounts =
        settlement->amounts.empty() ? hold_outcome.held : settlement->amounts;
    hold.charged = hold_outcome.state == State::expired;
    const std::size_t first = hold_outcome.is_priced ? 1 : 0;  // the cost follows from the usage
    return std::ranges::equal(amounts | std::views::drop(first), hold_outcome.used | std::views::drop(first))
               ? Status::ok
               : Status::already_committed;
  }
  return settlement != nullptr && public_state(settlement->state) == hold_outcome.state
             ? Status::ok
             : ended_otherwise(hold_outcome.state);
}

// Runs `attempt` until it gives a result that waiting cannot change.
template <class Attempt>
shm::ResultCode persist(Connection& connection, Attempt attempt) {
  Patience patience(connection.options().patience);
  for (;;) {
    ThreadState* const thread_state = connection.thread_state();
    if (thread_state == nullptr) return shm::ResultCode::no_daemon;
    shm::Header& header = *thread_state->segment->header;
    const std::uint32_t seen = header.progress.load();
    const shm::Now now = thread_state->clock.now(true);
    // A settlement needs no live daemon, only a segment that one will read.
    if (!header.live_at(now.ms) && (header.daemon_died() || thread_state->attachment->is_defunct())) {
      if (connection.await_daemon(*thread_state, patience)) continue;
      if (thread_state->attachment->is_defunct()) return shm::ResultCode::no_daemon;
    }
    const shm::ResultCode code = Connection::claim_journal(*thread_state, patience) == Status::ok
                                     ? attempt(*thread_state, now)
                                     : shm::ResultCode::no_journal;
    const bool again = code == shm::ResultCode::retry
                           ? patience.allows_retry()
                           : code == shm::ResultCode::journal_full && header.live_at(now.ms) &&
                                 patience.await_progress(header, seen);
    if (!again) return code;
  }
}

Status status_of(shm::ResultCode code) {
  switch (code) {
    case shm::ResultCode::ok:
      return Status::ok;
    case shm::ResultCode::exceeds_hold:
      return Status::exceeds_hold;
    case shm::ResultCode::bad_amounts:
      return Status::invalid;
    case shm::ResultCode::overdue:
      return Status::expired;
    case shm::ResultCode::no_daemon:
      return Status::unavailable;
    default:
      return Status::busy;
  }
}

bool may_be_charged(const shm::Segment& segment, const shm::HoldId& id) {
  shm::HoldView view;
  if (view.read(segment, id) != shm::ResultCode::ok) return true;
  return std::ranges::any_of(std::span(view.items).first(view.count), [&](const shm::Item& item) {
    const shm::CallPlan plan{segment.records[item.quota % segment.records.size()].plan.load()};
    return !plan.is_open() || plan.has(shm::CallPlan::kChargeOverrun);
  });
}

ALLOT_INLINE shm::ResultCode attempt_end(ThreadState& thread_state, Hold::Data& hold,
                                         const shm::Settlement& settlement, shm::Now now,
                                         shm::SettleResult& ended) {
  const shm::ResultCode code = shm::try_end(*thread_state.writer, id_of(hold), settlement, now, ended);
  if (code == shm::ResultCode::ok) {
    note_state(hold, public_state(settlement.state));
    hold.connection->after_spending(thread_state);
  }
  if (ended.others_wait) [[unlikely]] {
    shm::ring_doorbell(*thread_state.segment->header);
  }
  return code;
}

// A price that has risen since the reserve is no overrun of the caller's, so a budget that refuses overruns
// is charged what it holds.
template <class Attempt>
shm::ResultCode within_held_cost(const shm::Segment& segment, const shm::HoldId& id,
                                 std::span<const std::uint64_t> amounts, Attempt attempt) {
  const shm::ResultCode code = attempt(amounts);
  shm::HoldView view;
  if (code != shm::ResultCode::exceeds_hold || view.read(segment, id) != shm::ResultCode::ok ||
      !view.is_priced())
    return code;
  ItemAmounts capped{.count = amounts.size()};
  for (std::size_t index = 0; index < capped.count; ++index) {
    const shm::Item& held = view.items[index];
    if (held.shape.bits == 0 && amounts[index] > held.amount) return code;
    capped.values[index] = index == 0 ? std::min(amounts[index], held.amount) : amounts[index];
  }
  return attempt(capped.all());
}

// For a caller's amounts, where the hold also has what its metered quotas cost. Once a hold has ended, its
// records may have other names.
shm::ResultCode amounts_on_credit(const shm::Segment& segment, const shm::HoldId& id,
                                  std::span<const std::uint64_t> given, ItemAmounts& amounts) {
  const shm::ResultCode code = amounts.of_usage(segment, id, {}, given);
  shm::HoldView view;
  if (code != shm::ResultCode::bad_amounts || view.read(segment, id) != shm::ResultCode::ok) return code;
  return view.is_priced() && view.word.state() != shm::SlotState::held ? shm::ResultCode::moved_on : code;
}

// Empty if only the ledger can answer.
[[gnu::noinline]] std::optional<Status> end_persistently(Hold::Data& hold,
                                                         const shm::Settlement& settlement) {
  shm::SettleResult ended{};
  bool late_charge = false;
  const shm::ResultCode code = persist(*hold.connection, [&](ThreadState& thread_state, shm::Now now) {
    const shm::Segment& segment = *thread_state.segment;
    const auto end_with = [&](std::span<const std::uint64_t> amounts) {
      return attempt_end(thread_state, hold, {settlement.state, amounts}, now, ended);
    };
    shm::ResultCode result = settlement.is_plain
                                 ? attempt_end(thread_state, hold, settlement, now, ended)
                                 : within_held_cost(segment, id_of(hold), settlement.amounts, end_with);
    if (result == shm::ResultCode::bad_amounts && settlement.is_plain) {
      ItemAmounts amounts;
      result = amounts_on_credit(segment, id_of(hold), settlement.amounts, amounts);
      if (result == shm::ResultCode::ok)
        result = within_held_cost(segment, id_of(hold), amounts.all(), end_with);
    }
    late_charge = result == shm::ResultCode::ended && settlement.state == shm::SlotState::committed &&
                  ended.found.state() == shm::SlotState::expired && may_be_charged(segment, id_of(hold));
    return result;
  });
  if (late_charge || code == shm::ResultCode::moved_on) return std::nullopt;
  if (code != shm::ResultCode::ended) return status_of(code);
  note_state(hold, public_state(ended.found.state()));
  const bool is_repeat = ended.found.state() == settlement.state && ended.found.receipt() == ended.receipt;
  return is_repeat ? Status::ok : ended_otherwise(hold.state);
}

// Of an extend or a report of progress.
Status status_of_renewal(Hold::Data& hold, shm::ResultCode code, const shm::SettleResult& ended) {
  if (code == shm::ResultCode::moved_on) return answer_from_ledger(hold, nullptr);
  if (code != shm::ResultCode::ended) return status_of(code);
  note_state(hold, public_state(ended.found.state()));
  return ended_otherwise(hold.state);
}

Status extend(Hold::Data& hold, std::chrono::milliseconds ttl) {
  shm::SettleResult ended{};
  const shm::ResultCode code = persist(*hold.connection, [&](ThreadState& thread_state, shm::Now now) {
    const std::uint64_t deadline_ms = now.ms + ttl.count();
    const shm::ResultCode result = shm::try_extend(*thread_state.writer, id_of(hold), deadline_ms, ended);
    if (result == shm::ResultCode::ok)
      hold.expires_ms =
          static_cast<std::int64_t>(deadline_ms) + thread_state.segment->header->wall_less_steady_ms.peek();
    return result;
  });
  return status_of_renewal(hold, code, ended);
}

std::optional<shm::SlotWord> word_if_held(const Hold::Data& hold) {
  const ThreadState* const thread_state = hold.connection->thread_state();
  shm::HoldView view;
  const bool is_held = thread_state != nullptr &&
                       view.read(*thread_state->segment, id_of(hold)) == shm::ResultCode::ok &&
                       view.word.state() == shm::SlotState::held;
  return is_held ? std::optional(view.word) : std::nullopt;
}

// `amounts_in(segment, out)` gives what to report.
template <class AmountsIn>
Status report_progress(Hold::Data& hold, AmountsIn amounts_in) {
  shm::SettleResult ended{};
  const shm::ResultCode code = persist(*hold.connection, [&](ThreadState& thread_state, shm::Now now) {
    ItemAmounts amounts;
    const shm::ResultCode found = amounts_in(*thread_state.segment, amounts);
    if (found == shm::ResultCode::unpriced || found == shm::ResultCode::bad_amounts) {
      // Once a hold has ended, the records of its prices may have other names.
      shm::HoldView view;
      const shm::ResultCode state = shm::read_held(*thread_state.segment, id_of(hold), view, ended);
      return state == shm::ResultCode::ok ? shm::ResultCode::bad_amounts : state;
    }
    if (found != shm::ResultCode::ok) return found;
    return within_held_cost(*thread_state.segment, id_of(hold), amounts.all(), [&](auto reported) {
      return shm::try_progress(*thread_state.writer, id_of(hold), reported, now, ended);
    });
  });
  return status_of_renewal(hold, code, ended);
}

// Empty if only the ledger can answer.
std::optional<Status> end_in_segment(Hold::Data& hold, const shm::Settlement& settlement) {
  if (ThreadState* const thread_state = hold.connection->ready_writer()) [[likely]] {
    const shm::Now now = thread_state->clock.now();
    shm::SettleResult ended;
    if (thread_state->segment->header->live_at(now.ms) &&
        attempt_end(*thread_state, hold, settlement, now, ended) == shm::ResultCode::ok) [[likely]] {
      return Status::ok;
    }
  }
  return end_persistently(hold, settlement);
}

ALLOT_INLINE Outcome end(Hold::Data& hold, const shm::Settlement& settlement) {
  const std::optional<Status> known = end_in_segment(hold, settlement);
  const Status status = known ? *known : answer_from_ledger(hold, &settlement);
  return {status, status == Status::ok && hold.charged};
}

// The daemon knows the hold's dimensions. It prices the meters that were not reserved, and charges them once
// the rest is committed.
[[gnu::noinline]] Outcome commit_through_daemon(Hold::Data& hold, std::span<const Quantity> usage,
                                                std::span<const std::uint64_t> others) {
  RemoteOutcome answer = ask_to_commit_usage(hold.connection->options(), id_of(hold), usage, others);
  if (answer.status == Status::ok && answer.state == State::held) {
    const std::optional<Status> status = end_in_segment(hold, {shm::SlotState::committed, answer.asked});
    if (status && *status != Status::ok) return *status;
    answer = ask_to_commit_usage(hold.connection->options(), id_of(hold), usage, others);
  }
  if (answer.status != Status::ok) return answer.status;
  note_state(hold, answer.state);
  if (answer.used.empty()) return answer.state == State::held ? Status::busy : ended_otherwise(answer.state);
  if (!std::ranges::equal(answer.asked | std::views::drop(1), answer.used | std::views::drop(1)))
    return Status::already_committed;
  return {Status::ok, hold.charged = answer.state == State::expired};
}

}  // namespace
}  // namespace detail

Outcome Hold::commit(std::uint64_t amount) noexcept { return commit(std::span(&amount, 1)); }

Outcome Hold::commit(std::span<const std::uint64_t> amounts) noexcept {
  return detail::end(data_, {.state = shm::SlotState::committed, .amounts = amounts, .is_plain = true});
}

Outcome Hold::commit_usage(List<Quantity> usage, List<std::uint64_t> others) noexcept {
  if (usage.empty()) return Status::invalid;
  const detail::ThreadState* thread_state = data_.connection->ready_thread_state();
  if (thread_state == nullptr) thread_state = data_.connection->thread_state();
  if (thread_state == nullptr) return Status::unavailable;
  detail::ItemAmounts amounts;
  const shm::ResultCode code = amounts.of_usage(*thread_state->segment, detail::id_of(data_), usage, others);
  // Once a hold has ended, its records may have other names, and only the daemon can tell a commit from
  // another.
  if (code == shm::ResultCode::ok) [[likely]] {
    const std::optional<Status> status =
        detail::end_in_segment(data_, {shm::SlotState::committed, amounts.all()});
    if (status && *status != Status::already_committed) return *status;
  }
  if (code == shm::ResultCode::bad_amounts && detail::word_if_held(data_)) return Status::invalid;
  return detail::commit_through_daemon(data_, usage, others);
}

Outcome Hold::progress(List<std::uint64_t> amounts) noexcept {
  if (amounts.empty() || amounts.size() > shm::kMaxItems) return Status::invalid;
  return detail::report_progress(data_, [&](const shm::Segment& segment, detail::ItemAmounts& out) {
    shm::HoldView hold;
    if (hold.read(segment, detail::id_of(data_)) == shm::ResultCode::ok && hold.is_priced())
      return out.of_usage(segment, detail::id_of(data_), {}, amounts);
    out.count = amounts.size();
    std::ranges::copy(amounts, out.values.begin());
    return shm::ResultCode::ok;
  });
}

Outcome Hold::progress_usage(List<Quantity> usage, List<std::uint64_t> others) noexcept {
  if (usage.empty()) return Status::invalid;
  return detail::report_progress(data_, [&](const shm::Segment& segment, detail::ItemAmounts& out) {
    return out.of_usage(segment, detail::id_of(data_), usage, others, true);
  });
}

Outcome Hold::release() noexcept { return detail::end(data_, {shm::SlotState::released}); }

void Hold::drop() noexcept {
  if (data_.incarnation != detail::process_incarnation) return;
  // Only the daemon knows the most that was reported, and it commits that when the hold expires.
  if (const auto word = detail::word_if_held(data_); word && word->has_progress())
    return static_cast<void>(detail::extend(data_, {}));
  static_cast<void>(detail::end_in_segment(data_, {shm::SlotState::released}));
}

Outcome Hold::extend(std::chrono::milliseconds ttl) noexcept {
  return ttl.count() <= 0 || ttl > kMaxTtl ? Status::invalid : detail::extend(data_, ttl);
}

std::string Hold::id() const { return shm::format_hold_id(detail::id_of(data_)); }

std::string Hold::detach() {
  data_.owned = false;
  return id();
}

}  // namespace allot
