// When a first attempt is not granted: it resolves names, claims a lane, waits its turn, and outlasts a
// restart.
#include "client/src/reserving.hpp"

#include "client/src/waiting.hpp"

namespace allot::detail {
namespace {

using shm::Verdict;

Status status_for(Verdict refusal) {
  switch (refusal) {
    case Verdict::never_fits:
      return Status::never_fits;
    case Verdict::elsewhere:
      return Status::elsewhere;
    case Verdict::cut_off:
    case Verdict::suspended:
      return Status::unavailable;
    default:
      return Status::exhausted;
  }
}

Cause cause_of(Status status, Verdict verdict, const Seat* seat) {
  if (status != Status::table_full && status != Status::unavailable) return Cause::none;
  if (seat == nullptr) return Cause::daemon_down;
  switch (verdict) {
    case Verdict::no_lane:
      return Cause::max_threads;
    case Verdict::no_record:
      return Cause::max_quotas;
    case Verdict::no_slot:
      return Cause::max_holds;
    case Verdict::no_key_room:
      return Cause::max_keys;
    case Verdict::cut_off:
      return Cause::cut_off;
    case Verdict::suspended:
      return Cause::metering_behind;
    default:
      const shm::Header& header = *seat->segment->header;
      return header.disk_full.load() != 0 && !header.daemon_died() ? Cause::disk_full : Cause::daemon_down;
  }
}

void name_home(const shm::Segment& segment, std::uint32_t record, QuotaName& out) {
  const std::uint64_t home = segment.records[record].ceiling.load();
  if (home >= segment.homes.size()) return;
  std::array<std::uint64_t, std::tuple_size_v<shm::HostName> + 1> words{};
  std::ranges::transform(segment.homes[home], words.begin(), [](const auto& word) { return word.load(); });
  out.assign(reinterpret_cast<const char*>(words.data()));
}

std::optional<Status> again_if(bool again, Status otherwise) {
  return again ? std::nullopt : std::optional(otherwise);
}

}  // namespace

// Names rather than indexes, so that a key outlasts the eviction of its quota. The TTL is no part of it. The
// attempt checks the routes after this, so no record has lent it another quota's name.
void Reserving::claim_key(const shm::Segment& segment) {
  claim_ =
      shm::KeyClaim::of(segment.hasher.key(segment.records[demands_[0].quota].name.load(), options_.key));
  shm::prefetch_key(segment, claim_);
  std::array<std::uint64_t, 2 * kMaxQuotasPerReserve + 1> words;
  std::size_t count = 0;
  words[count++] = static_cast<std::uint64_t>(intent_);
  for (const shm::Demand& demand : demands()) {
    words[count++] = segment.records[demand.quota].name.low.load();
    words[count++] = demand.amount;
  }
  claim_.request = static_cast<std::uint32_t>(segment.hasher.words({words.data(), count}));
}

Status Reserving::persist() {
  Patience patience(connection_.options().patience);
  Place place(options_);
  // The first attempt did not look, so a wait after it must not sleep.
  std::uint32_t seen = seat_ != nullptr ? seat_->segment->header->progress.peek() - 1 : 0;
  for (;;) {
    if (const std::optional<Status> status = react(patience, place, seen)) return *status;
    seat_ = connection_.seat();
    if (seat_ == nullptr) return Status::unavailable;
    seen = seat_->segment->header->progress.load();
    verdict_ = prepare(patience);
    if (verdict_ == Verdict::ok) verdict_ = attempt(place.called());
  }
}

Verdict Reserving::prepare(Patience& patience) {
  for (std::size_t index = 0; index < asked_.size(); ++index) {
    culprit_ = &handle(index);
    if (!handle(index).bind(*seat_->segment, asked_[index].amount, demands_[index])) {
      if (const Verdict verdict = handle(index).resolve(*seat_, patience); verdict != Verdict::rerouted)
        return verdict;
      if (!handle(index).look_up(*seat_->segment) ||
          !handle(index).bind(*seat_->segment, asked_[index].amount, demands_[index]))
        return Verdict::rerouted;
    }
    if (asked_[index].amount > kMaxAmount) return Verdict::bad_amounts;
    if (demands_[index].route.has(shm::Route::kPassedThrough)) return Verdict::forbidden;
  }
  culprit_ = nullptr;
  switch (Connection::claim_lane(*seat_, patience)) {
    case Status::ok:
      return Verdict::ok;
    case Status::table_full:
      return Verdict::no_lane;
    case Status::busy:
      return Verdict::no_journal;
    default:
      return Verdict::no_daemon;
  }
}

std::optional<Status> Reserving::react(Patience& patience, Place& place, std::uint32_t seen) {
  const auto await_daemon = [&]() -> std::optional<Status> {
    if (patience.await_progress(*seat_->segment->header, seen)) return std::nullopt;
    if (verdict_ == Verdict::no_headroom) seat_->journal->count_refusal(attempt_.obstacle.record, verdict_);
    return Status::busy;
  };
  const auto table_full = [&] {
    seat_->journal->count_refusal(demands_[0].quota, verdict_);
    return Status::table_full;
  };
  switch (verdict_) {
    case Verdict::ok:
      return Status::ok;
    case Verdict::key_found:
      return replay();
    case Verdict::retry:
    case Verdict::rerouted:
      return again_if(patience.allows_retry(), Status::busy);
    case Verdict::no_daemon:
      place.leave();
      return again_if(connection_.await_daemon(*seat_, patience) || place.await_restart(),
                      Status::unavailable);
    case Verdict::no_slot:
      return seat_->segment->header->holds_full.load() != 0 ? table_full() : await_daemon();
    case Verdict::no_key_room:
      return table_full();
    case Verdict::no_headroom:
      seat_->journal->want(shm::WantKind::headroom, attempt_.obstacle.record,
                           shm::asked_of(*seat_->segment, demands(), attempt_.obstacle.record));
      return await_daemon();
    case Verdict::no_journal:
      return await_daemon();
    case Verdict::no_lane:
    case Verdict::no_record:
      return Status::table_full;
    case Verdict::unknown_quota:
      return Status::unknown_quota;
    case Verdict::forbidden:
      return Status::forbidden;
    case Verdict::bad_name:
      return Status::invalid;
    case Verdict::bad_amounts:
      return Status::never_fits;
    default:
      return wait_or_refuse(patience, place);
  }
}

// A reservation that gave its units back is no grant, so work must not be done on it.
Status Reserving::replay() {
  const shm::KeyMatch& match = attempt_.search.match;
  if (match.request != claim_.request) return Status::key_conflict;
  if (match.state == shm::State::released) return Status::already_released;
  // A consume goes on to its commit, which may still be charged.
  if (match.state == shm::State::expired && intent_ == Intent::reserve) return Status::expired;
  attempt_.grant.id = match.id;
  attempt_.grant.version = seat_->segment->records[demands_[0].quota].version();
  look_at_limits();
  return Status::ok;
}

void Reserving::look_at_limits() {
  for (std::size_t index = 0; index < asked_.size(); ++index)
    attempt_.grant.tightest[index] = shm::tightest_along(*seat_->segment, demands_[index].item(), now_);
}

std::optional<Status> Reserving::wait_or_refuse(Patience& patience, Place& place) {
  const Status status = status_for(verdict_);
  if (status == Status::exhausted) {
    queue_position_ = place.position();
    if (options_.wait.count() > 0 && place.await_turn(*seat_, demands())) {
      patience = Patience(connection_.options().patience);
      return std::nullopt;
    }
    ask_for_share();
  }
  has_obstacle_ = true;
  look_at_limits();
  seat_->journal->count_refusal(attempt_.obstacle.record, verdict_);
  return status;
}

// Tells the daemon, now and then, that this child of a shared pool wants more than it has.
void Reserving::ask_for_share() const {
  constexpr std::uint32_t kEveryMs = 50;
  const shm::Obstacle& obstacle = attempt_.obstacle;
  if (!shm::Route{seat_->segment->records[obstacle.record].route.peek()}.has(shm::Route::kShared)) return;
  const std::uint32_t child =
      shm::child_below(*seat_->segment, demands_[obstacle.demand].item(), obstacle.depth);
  std::atomic<std::uint32_t>& wanted_ms = handle(obstacle.demand).wanted_ms;
  const auto now_ms = static_cast<std::uint32_t>(now_.ms);
  if (child == shm::kNone || now_ms - wanted_ms.load(std::memory_order_relaxed) < kEveryMs) return;
  wanted_ms.store(now_ms, std::memory_order_relaxed);
  seat_->journal->want(shm::WantKind::share, child, 0);
}

void Reserving::explain(Refusal& refusal) const {
  refusal.cause = cause_of(refusal.status, verdict_, seat_);
  if (!has_obstacle_) {
    const bool is_about_name = verdict_ >= Verdict::no_record && verdict_ <= Verdict::bad_amounts;
    if (is_about_name && culprit_ != nullptr) refusal.quota.assign(culprit_->name);
    return;
  }
  const shm::Obstacle& obstacle = attempt_.obstacle;
  const Handle& refused = handle(obstacle.demand);
  Access::assign_prefix(refusal.quota, refused.short_name, refused.level(obstacle.depth));
  refusal.available = obstacle.available;
  if (obstacle.retry_after_us)
    refusal.retry_after = std::chrono::milliseconds((*obstacle.retry_after_us + 999) / 1000);
  refusal.queue_length = seat_->segment->records[obstacle.record].queue_length.peek();
  refusal.queue_position = queue_position_ != 0 ? queue_position_ : refusal.queue_length + 1;
  if (verdict_ == Verdict::elsewhere) name_home(*seat_->segment, obstacle.record, refusal.home);
  give_limits(refusal.limits);
}

}  // namespace allot::detail
