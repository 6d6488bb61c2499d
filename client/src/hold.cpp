// Commit, release and extend. Where one attempt does not settle it, a call outlasts a restart, and asks the
// ledger about a hold that the segment has forgotten.
#include "client/src/connection.hpp"
#include "client/src/remote.hpp"
#include "shm/layout/hold_id.hpp"
#include "shm/ops/ending.hpp"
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
Status answer_from_ledger(Hold::Data& hold, const shm::Ending* ending) {
  const bool commits = ending != nullptr && ending->state == shm::State::committed;
  const Fate fate = ask_fate(hold.connection->options(), id_of(hold),
                             commits ? std::optional(ending->amounts) : std::nullopt);
  if (fate.status != Status::ok) return fate.status;
  note_state(hold, fate.state);
  if (fate.state == State::held) return Status::busy;  // this thread's segment is out of date
  if (commits && !fate.used.empty()) {
    const std::span<const std::uint64_t> amounts = ending->amounts.empty() ? fate.held : ending->amounts;
    hold.charged = fate.state == State::expired;
    return std::ranges::equal(amounts, fate.used) ? Status::ok : Status::already_committed;
  }
  return ending != nullptr && public_state(ending->state) == fate.state ? Status::ok
                                                                        : ended_otherwise(fate.state);
}

// Runs `attempt` until it gives a verdict that waiting cannot change.
template <class Attempt>
shm::Verdict persist(Connection& connection, Attempt attempt) {
  Patience patience(connection.options().patience);
  for (;;) {
    Seat* const seat = connection.seat();
    if (seat == nullptr) return shm::Verdict::no_daemon;
    shm::Header& header = *seat->segment->header;
    const std::uint32_t seen = header.progress.load();
    const shm::Now now = seat->clock.now(true);
    // An ending needs no live daemon, only a segment that one will read.
    if (!header.live_at(now.ms) && (header.daemon_died() || seat->attachment->is_defunct())) {
      if (connection.await_daemon(*seat, patience)) continue;
      if (seat->attachment->is_defunct()) return shm::Verdict::no_daemon;
    }
    const shm::Verdict verdict =
        Connection::claim_lane(*seat, patience) == Status::ok ? attempt(*seat, now) : shm::Verdict::no_lane;
    const bool again = verdict == shm::Verdict::retry
                           ? patience.allows_retry()
                           : verdict == shm::Verdict::no_journal && header.live_at(now.ms) &&
                                 patience.await_progress(header, seen);
    if (!again) return verdict;
  }
}

Status status_of(shm::Verdict verdict) {
  switch (verdict) {
    case shm::Verdict::ok:
      return Status::ok;
    case shm::Verdict::exceeds_hold:
      return Status::exceeds_hold;
    case shm::Verdict::bad_amounts:
      return Status::invalid;
    case shm::Verdict::no_daemon:
      return Status::unavailable;
    default:
      return Status::busy;
  }
}

bool may_be_charged(const shm::Segment& segment, const shm::HoldId& id) {
  shm::HoldView view;
  if (view.read(segment, id) != shm::Verdict::ok) return true;
  return std::ranges::any_of(std::span(view.items).first(view.count), [&](const shm::Item& item) {
    const shm::Route route{segment.records[item.quota % segment.records.size()].route.load()};
    return !route.is_open() || route.has(shm::Route::kChargeOverrun);
  });
}

ALLOT_INLINE shm::Verdict attempt_end(Seat& seat, Hold::Data& hold, const shm::Ending& ending, shm::Now now,
                                      shm::Ended& ended) {
  const shm::Verdict verdict = shm::try_end(*seat.journal, id_of(hold), ending, now, ended);
  if (verdict == shm::Verdict::ok) {
    note_state(hold, public_state(ending.state));
    hold.connection->after_spending(seat);
  }
  if (ended.others_wait) [[unlikely]] {
    shm::ring_doorbell(*seat.segment->header);
  }
  return verdict;
}

[[gnu::noinline]] Status end_persistently(Hold::Data& hold, const shm::Ending& ending,
                                          bool answer_is_wanted) {
  shm::Ended ended{};
  bool late_charge = false;
  const shm::Verdict verdict = persist(*hold.connection, [&](Seat& seat, shm::Now now) {
    const shm::Verdict result = attempt_end(seat, hold, ending, now, ended);
    late_charge = result == shm::Verdict::ended && ending.state == shm::State::committed &&
                  ended.found.state() == shm::State::expired && may_be_charged(*seat.segment, id_of(hold));
    return result;
  });
  if (late_charge || (verdict == shm::Verdict::moved_on && answer_is_wanted))
    return answer_from_ledger(hold, &ending);
  if (verdict != shm::Verdict::ended) return status_of(verdict);
  note_state(hold, public_state(ended.found.state()));
  const bool is_repeat = ended.found.state() == ending.state && ended.found.receipt() == ended.receipt;
  return is_repeat ? Status::ok : ended_otherwise(hold.state);
}

Status extend(Hold::Data& hold, std::chrono::milliseconds ttl) {
  shm::Ended ended{};
  const shm::Verdict verdict = persist(*hold.connection, [&](Seat& seat, shm::Now now) {
    const std::uint64_t deadline_ms = now.ms + ttl.count();
    const shm::Verdict result = shm::try_extend(*seat.journal, id_of(hold), deadline_ms, ended);
    if (result == shm::Verdict::ok)
      hold.expires_ms =
          static_cast<std::int64_t>(deadline_ms) + seat.segment->header->wall_less_steady_ms.peek();
    return result;
  });
  if (verdict == shm::Verdict::moved_on) return answer_from_ledger(hold, nullptr);
  if (verdict != shm::Verdict::ended) return status_of(verdict);
  note_state(hold, public_state(ended.found.state()));
  return ended_otherwise(hold.state);
}

// A hold that is dropped wants no answer.
Outcome end(Hold::Data& hold, const shm::Ending& ending, bool answer_is_wanted = true) {
  if (Seat* const seat = hold.connection->ready_writer()) [[likely]] {
    const shm::Now now = seat->clock.now();
    shm::Ended ended;
    if (seat->segment->header->live_at(now.ms) &&
        attempt_end(*seat, hold, ending, now, ended) == shm::Verdict::ok) [[likely]] {
      return Status::ok;
    }
  }
  const Status status = end_persistently(hold, ending, answer_is_wanted);
  return {status, status == Status::ok && hold.charged};
}

}  // namespace
}  // namespace detail

Outcome Hold::commit(std::uint64_t amount) noexcept { return commit(std::span(&amount, 1)); }

Outcome Hold::commit(std::span<const std::uint64_t> amounts) noexcept {
  return detail::end(data_, {shm::State::committed, amounts});
}

Outcome Hold::release() noexcept { return detail::end(data_, {shm::State::released}); }

void Hold::drop() noexcept {
  if (data_.incarnation == detail::process_incarnation)
    static_cast<void>(detail::end(data_, {shm::State::released}, false));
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
