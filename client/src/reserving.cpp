// When a first attempt is not granted: it resolves names, claims a journal, waits its turn, and outlasts a
// restart.
#include "client/src/reserving.hpp"

#include "client/src/waiting.hpp"

namespace allot::detail {
namespace {

using shm::ResultCode;

Status status_for(ResultCode refusal) {
  switch (refusal) {
    case ResultCode::never_fits:
      return Status::never_fits;
    case ResultCode::elsewhere:
      return Status::elsewhere;
    case ResultCode::cut_off:
    case ResultCode::suspended:
      return Status::unavailable;
    default:
      return Status::exhausted;
  }
}

Cause cause_of(Status status, ResultCode code, const ThreadState* thread_state) {
  if (status == Status::forbidden && code == ResultCode::suspended) return Cause::tenant_inactive;
  if (code == ResultCode::bad_dimensions) return Cause::bad_dimensions;
  if (status != Status::table_full && status != Status::unavailable) return Cause::none;
  if (thread_state == nullptr) return Cause::daemon_down;
  switch (code) {
    case ResultCode::no_journal:
      return Cause::max_threads;
    case ResultCode::no_record:
      return Cause::max_quotas;
    case ResultCode::no_dimension_room:
      return Cause::too_many_dimension_values;
    case ResultCode::no_slot:
      return Cause::max_holds;
    case ResultCode::no_key_room:
      return Cause::max_keys;
    case ResultCode::cut_off:
      return Cause::cut_off;
    case ResultCode::suspended:
      return Cause::metering_behind;
    default:
      const shm::Header& header = *thread_state->segment->header;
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

// Apart from the claim, so that the key's lines come while the records' do.
void Reserving::hash_key(const shm::Segment& segment) {
  key_text_ = segment.hasher.name(options_.key);
  const auto likely = shm::KeyClaim::of(shm::Hasher::key(likely_digest(asked_[0].quota), key_text_));
  shm::prefetch_key(segment, segment.index_chunk_of(likely.high), likely);
}

// Names rather than indexes, so that a key outlasts the eviction of its quota. The TTL is no part of it. The
// attempt checks the routes after this, so no record has lent it another quota's name.
void Reserving::claim_key(const shm::Segment& segment) {
  claim_ = shm::KeyClaim::of(shm::Hasher::key(segment.records[demands_[0].quota].name.load(), key_text_));
  std::array<std::uint64_t, 2 * kMaxQuotasPerReserve + 1> words;
  std::size_t count = 0;
  words[count++] = static_cast<std::uint64_t>(intent_);
  for (const shm::BoundDemand& demand : demands()) {
    words[count++] = segment.records[demand.quota].name.low.load();
    words[count++] = demand.amount;
  }
  // A request is the same after its price has changed, and with its meters in any order.
  if (usage_ != nullptr) {
    words[2] = 0;
    for (const shm::BoundDemand& meter : with_prices().subspan(asked_.size()))
      words[2] +=
          segment.hasher.words(std::array{segment.records[meter.quota].name.low.load(), meter.amount});
  }
  claim_.request = static_cast<std::uint32_t>(segment.hasher.words({words.data(), count}));
}

bool Reserving::renew_bindings(const shm::Segment& segment) const {
  return std::ranges::all_of(asked_,
                             [&](const Demand& demand) { return renew_binding(demand.quota, segment); });
}

Status Reserving::persist() {
  Patience patience(connection_.options().patience);
  Place place(options_);
  // The first attempt did not look, so a wait after it must not sleep.
  std::uint32_t seen = thread_state_ != nullptr ? thread_state_->segment->header->progress.peek() - 1 : 0;
  for (;;) {
    if (const std::optional<Status> status = react(patience, place, seen)) return *status;
    thread_state_ = connection_.thread_state();
    if (thread_state_ == nullptr) return Status::unavailable;
    seen = thread_state_->segment->header->progress.load();
    code_ = prepare(patience);
    if (code_ == ResultCode::ok) code_ = attempt(place.called());
  }
}

ResultCode Reserving::prepare(Patience& patience) {
  first_asked_ = 0;
  for (std::size_t index = 0; index < asked_.size(); ++index) {
    culprit_ = &handle(index);
    if (!handle(index).bind(*thread_state_->segment, asked_[index].amount, demands_[index])) {
      if (const ResultCode code = handle(index).resolve(*thread_state_, patience);
          code != ResultCode::replanned)
        return code;
      if (!handle(index).look_up(*thread_state_->segment) ||
          !handle(index).bind(*thread_state_->segment, asked_[index].amount, demands_[index]))
        return ResultCode::replanned;
    }
    if (asked_[index].amount > kMaxAmount) return ResultCode::bad_amounts;
    if (demands_[index].plan.has(shm::CallPlan::kPassedThrough)) return ResultCode::forbidden;
    if (!demands_[index].plan.needs_credit()) continue;
    if (const ResultCode code = resolve_metered_price(index, patience); code != ResultCode::ok) return code;
  }
  if (usage_ != nullptr) {
    culprit_ = &handle(0);
    const ResultCode code =
        thread_state_->prices.resolve(*thread_state_, patience, *usage_, demands_[0], culprit_->name);
    if (code != ResultCode::ok) return code;
  }
  culprit_ = nullptr;
  switch (Connection::claim_journal(*thread_state_, patience)) {
    case Status::ok:
      return ResultCode::ok;
    case Status::table_full:
      return ResultCode::no_journal;
    case Status::busy:
      return ResultCode::journal_full;
    default:
      return ResultCode::no_daemon;
  }
}

std::optional<Status> Reserving::react(Patience& patience, Place& place, std::uint32_t seen) {
  const auto await_daemon = [&]() -> std::optional<Status> {
    if (patience.await_progress(*thread_state_->segment->header, seen)) return std::nullopt;
    // A caller with no patience goes on to wait elsewhere.
    if (code_ == ResultCode::no_allowance && connection_.options().patience.count() != 0)
      thread_state_->writer->count_refusal(attempt_.level_refusal.record, code_);
    return Status::busy;
  };
  const auto table_full = [&] {
    thread_state_->writer->count_refusal(demands_[first_asked_].quota, code_);
    return Status::table_full;
  };
  switch (code_) {
    case ResultCode::ok:
      return Status::ok;
    case ResultCode::key_found:
      return replay();
    case ResultCode::retry:
    case ResultCode::replanned:
      return again_if(patience.allows_retry(), Status::busy);
    case ResultCode::no_daemon:
      place.leave();
      return again_if(connection_.await_daemon(*thread_state_, patience) || place.await_restart(),
                      Status::unavailable);
    case ResultCode::no_slot:
      return thread_state_->segment->header->holds_full.load() != 0 ? table_full() : await_daemon();
    case ResultCode::no_key_room:
      return table_full();
    case ResultCode::no_allowance:
      thread_state_->writer->want(
          shm::WantKind::allowance, attempt_.level_refusal.record,
          shm::asked_of(*thread_state_->segment, demands(), attempt_.level_refusal.record));
      return await_daemon();
    case ResultCode::journal_full:
      return await_daemon();
    case ResultCode::no_journal:
    case ResultCode::no_record:
    case ResultCode::no_dimension_room:
      return Status::table_full;
    case ResultCode::unknown_quota:
      return Status::unknown_quota;
    case ResultCode::forbidden:
      return Status::forbidden;
    case ResultCode::bad_name:
    case ResultCode::bad_dimensions:
      return Status::invalid;
    case ResultCode::unpriced:
      return Status::unpriced;
    case ResultCode::bad_amounts:
      return Status::never_fits;
    default:
      return wait_or_refuse(patience, place);
  }
}

// A reservation that gave its units back is no grant, so work must not be done on it.
Status Reserving::replay() {
  const shm::KeyMatch& match = attempt_.search.match;
  if (match.request != claim_.request) return Status::key_conflict;
  if (match.state == shm::SlotState::released) return Status::already_released;
  // A consume goes on to its commit, which may still be charged.
  if (match.state == shm::SlotState::expired && intent_ == Intent::reserve) return Status::expired;
  attempt_.grant.id = match.id;
  attempt_.grant.version = thread_state_->segment->records[demands_[first_asked_].quota].version();
  look_at_limits();
  return Status::ok;
}

void Reserving::look_at_limits() {
  for (std::size_t index = 0; index < asked_.size(); ++index)
    attempt_.grant.tightest[index] =
        shm::tightest_along(*thread_state_->segment, demands_[first_asked_ + index].item(), now_);
}

std::optional<Status> Reserving::wait_or_refuse(Patience& patience, Place& place) {
  const Status status = is_tenant_inactive() ? Status::forbidden : status_for(code_);
  if (status == Status::exhausted) {
    queue_position_ = place.position();
    if (options_.wait.count() > 0 && place.await_turn(*thread_state_, demands())) {
      patience = Patience(connection_.options().patience);
      return std::nullopt;
    }
    ask_for_share();
  }
  has_obstacle_ = true;
  look_at_limits();
  thread_state_->writer->count_refusal(attempt_.level_refusal.record, code_);
  return status;
}

bool Reserving::is_tenant_inactive() const {
  return code_ == ResultCode::suspended &&
         shm::CallPlan{thread_state_->segment->records[attempt_.level_refusal.record].plan.load()}.has(
             shm::CallPlan::kInactive);
}

// Tells the daemon, now and then, that this child of a shared pool wants more than it has.
void Reserving::ask_for_share() const {
  constexpr std::uint32_t kEveryMs = 50;
  const shm::LevelRefusal& level_refusal = attempt_.level_refusal;
  if (!shm::CallPlan{thread_state_->segment->records[level_refusal.record].plan.peek()}.has(
          shm::CallPlan::kShared))
    return;
  const std::uint32_t child =
      shm::child_below(*thread_state_->segment, demands_[level_refusal.demand].item(), level_refusal.depth);
  std::atomic<std::uint32_t>& wanted_ms =
      handle(level_refusal.demand - std::min(level_refusal.demand, first_asked_)).wanted_ms;
  const auto now_ms = static_cast<std::uint32_t>(now_.ms);
  if (child == shm::kNone || now_ms - wanted_ms.load(std::memory_order_relaxed) < kEveryMs) return;
  wanted_ms.store(now_ms, std::memory_order_relaxed);
  thread_state_->writer->want(shm::WantKind::share, child, 0);
}

void Reserving::explain(Refusal& refusal) const {
  refusal.cause = cause_of(refusal.status, code_, thread_state_);
  if (!has_obstacle_) {
    const bool is_about_name = code_ >= ResultCode::no_record && code_ <= ResultCode::unpriced;
    if (is_about_name && culprit_ != nullptr) refusal.quota.assign(culprit_->name);
    return;
  }
  const shm::LevelRefusal& level_refusal = attempt_.level_refusal;
  refusal.available = level_refusal.available;
  if (level_refusal.retry_after_us)
    refusal.retry_after = std::chrono::milliseconds((*level_refusal.retry_after_us + 999) / 1000);
  if (code_ == ResultCode::over_limit && level_refusal.lacks_credit) refusal.cause = Cause::credit;
  refusal.queue_length = thread_state_->segment->records[level_refusal.record].queue_length.peek();
  refusal.queue_position = queue_position_ != 0 ? queue_position_ : refusal.queue_length + 1;
  if (code_ == ResultCode::elsewhere) name_home(*thread_state_->segment, level_refusal.record, refusal.home);
  if (level_refusal.demand < first_asked_) return blame_metered_quota(refusal);
  const Handle& refused = handle(level_refusal.demand - first_asked_);
  Access::assign_prefix(refusal.quota, refused.short_name, refused.level(level_refusal.depth));
  give_limits(refusal.limits);
}

}  // namespace allot::detail
