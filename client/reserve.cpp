// Reserve and consume. The first attempt is inline and makes no call but the clock's; whatever it cannot
// settle goes to SlowReserve, which may sleep.

#include <sched.h>

#include "client/handle.hpp"
#include "client/waiting.hpp"
#include "shm/plain.hpp"

namespace allot {
namespace detail {
namespace {

using shm::Verdict;

// Part of a key's request, so that one key cannot stand for both.
enum class Intent : std::uint64_t { reserve, consume };

ALLOT_INLINE bool has_valid_ttl(const ReserveOptions& options) {
  return static_cast<std::uint64_t>(options.ttl.count()) - 1 < shm::kMaxTtlMs;
}

ALLOT_INLINE bool is_valid(const ReserveOptions& options) {
  return has_valid_ttl(options) && options.key.size() <= kMaxKeyBytes;
}

// Names rather than indexes, so that a key outlasts the eviction of its quota. The TTL is no part of it.
template <std::size_t Extent>
ALLOT_INLINE shm::KeyClaim claim_of(const shm::Segment& segment, std::span<const shm::Demand, Extent> demands,
                                    std::string_view key, Intent intent) {
  std::array<std::uint64_t, 2 * kMaxQuotasPerReserve + 1> words;
  std::size_t count = 0;
  words[count++] = static_cast<std::uint64_t>(intent);
  for (const shm::Demand& demand : demands) {
    words[count++] = segment.records[demand.quota].name.low.load();
    words[count++] = demand.amount;
  }
  const shm::Digest digest = segment.hasher.key(segment.records[demands[0].quota].name.load(), key);
  shm::prefetch_to_write(&segment.chain_of(digest));
  return {digest, segment.hasher.words({words.data(), count})};
}

ALLOT_INLINE Result<Hold> granted(const Seat& seat, const shm::Grant& grant, std::uint64_t ttl_ms) {
  const auto expires_ms = static_cast<std::int64_t>(grant.id.created_ms + ttl_ms) +
                          seat.journal->segment().header->wall_less_steady_ms.peek();
  return Result<Hold>(std::in_place, Hold::Data{seat.connection, grant.id.slot, grant.id.generation,
                                                grant.id.created_ms, grant.version, grant.available,
                                                expires_ms, process_incarnation, State::held, false, true});
}

ALLOT_INLINE Status status_for(Verdict refusal) {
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

[[gnu::noinline]] void name_home(const shm::Segment& segment, std::uint32_t record, QuotaName& out) {
  const std::uint64_t home = segment.records[record].ceiling.load();
  if (home >= segment.homes.size()) return;
  std::array<std::uint64_t, std::tuple_size_v<shm::HostName> + 1> words{};
  std::ranges::transform(segment.homes[home], words.begin(), [](const auto& word) { return word.load(); });
  out.assign(reinterpret_cast<const char*>(words.data()));
}

ALLOT_INLINE Result<Hold> refused(Seat& seat, const shm::Obstacle& obstacle, const Handle& handle,
                                  std::uint32_t position = 0) {
  seat.journal->count_refusal(obstacle.record);
  Result<Hold> result(status_for(obstacle.verdict));
  Refusal& refusal = result.error();
  if (obstacle.verdict == Verdict::elsewhere) name_home(*seat.segment, obstacle.record, refusal.home);
  refusal.quota.assign(handle.level(obstacle.depth));
  refusal.available = obstacle.available;
  if (obstacle.retry_after_us)
    refusal.retry_after = std::chrono::milliseconds((*obstacle.retry_after_us + 999) / 1000);
  refusal.queue_length = seat.segment->records[obstacle.record].queue_length.peek();
  refusal.queue_position = position != 0 ? position : refusal.queue_length + 1;
  return result;
}

ALLOT_INLINE bool is_shared(const Seat& seat, const shm::Obstacle& obstacle) {
  return shm::Route{seat.segment->records[obstacle.record].route.peek()}.has(shm::Route::kShared);
}

class SlowReserve {
 public:
  SlowReserve(Connection& connection, std::span<const Demand> asked, const ReserveOptions& options,
              Intent intent)
      : connection_(connection),
        asked_(asked),
        options_(options),
        intent_(intent),
        patience_(connection.options().patience),
        place_(options) {}

  Result<Hold> run() {
    if (asked_.empty() || asked_.size() > kMaxQuotasPerReserve || !is_valid(options_)) return Status::invalid;
    if (options_.bind_to_process) connection_.note_bound_hold();
    for (;;) {
      seat_ = connection_.seat();
      if (seat_ == nullptr) return Status::unavailable;
      seen_ = seat_->segment->header->progress.load();
      if (std::optional<Result<Hold>> result = react(attempt())) return std::move(*result);
    }
  }

 private:
  [[nodiscard]] std::span<const shm::Demand> demands() const { return {demands_.data(), asked_.size()}; }
  [[nodiscard]] Handle& handle(std::size_t index) const { return Access::handle(asked_[index].quota); }

  Verdict attempt() {
    bool has_rate = false;
    for (culprit_ = 0; culprit_ < asked_.size(); ++culprit_) {
      if (!handle(culprit_).bind(*seat_->segment, asked_[culprit_].amount, demands_[culprit_]))
        return handle(culprit_).resolve(*seat_, patience_);
      if (asked_[culprit_].amount > kMaxAmount) return Verdict::bad_amounts;
      if (demands_[culprit_].route.has(shm::Route::kPassedThrough)) return Verdict::forbidden;
      has_rate |= demands_[culprit_].route.shape().has_rate();
    }
    if (const Status status = Connection::claim_lane(*seat_, patience_); status != Status::ok) {
      return status == Status::table_full ? Verdict::no_lane
             : status == Status::busy     ? Verdict::no_journal
                                          : Verdict::no_daemon;
    }
    if (!options_.key.empty()) claim_ = claim_of(*seat_->segment, demands(), options_.key, intent_);
    // A record that was renamed meanwhile would have lent the claim another quota's name.
    for (const shm::Demand& demand : demands()) {
      if (seat_->segment->records[demand.quota].route.load() != demand.route.bits) return Verdict::rerouted;
    }
    if (!seat_->segment->shards.empty())
      shm::choose_shard(*seat_->segment, {demands_.data(), asked_.size()}, sched_getcpu());
    const shm::Terms terms{static_cast<std::uint64_t>(options_.ttl.count()),
                           options_.key.empty() ? nullptr : &claim_, options_.bind_to_process,
                           place_.called()};
    now_ = seat_->clock.now(has_rate);
    return shm::try_reserve(*seat_->journal, demands(), terms, now_, attempt_);
  }

  // Empty to try again.
  std::optional<Result<Hold>> react(Verdict verdict) {
    const shm::Header& header = *seat_->segment->header;
    switch (verdict) {
      case Verdict::ok:
        return granted(*seat_, attempt_.grant, options_.ttl.count());
      case Verdict::key_found:
        return replayed(attempt_.search.match);
      case Verdict::retry:
      case Verdict::rerouted:
        return again_if(patience_.allows_retry(), Status::busy);
      case Verdict::no_daemon:
        place_.leave();
        return again_if(connection_.await_daemon(*seat_, patience_) || place_.await_restart(),
                        Status::unavailable);
      case Verdict::no_slot:
        return header.holds_full.load() != 0 ? Status::table_full : await_daemon();
      case Verdict::no_key_node:
        return header.keys_full.load() != 0 ? Status::table_full : await_daemon();
      case Verdict::no_headroom:
        ask_for_headroom();
        return await_daemon();
      case Verdict::no_journal:
        return await_daemon();
      case Verdict::no_lane:
        return Status::table_full;
      case Verdict::no_record:
        return about_name(Status::table_full);
      case Verdict::unknown_quota:
        return about_name(Status::unknown_quota);
      case Verdict::forbidden:
        return about_name(Status::forbidden);
      case Verdict::bad_name:
        return about_name(Status::invalid);
      case Verdict::bad_amounts:
        return about_name(Status::never_fits);
      default:
        return wait_or_refuse(attempt_.obstacle);
    }
  }

  static std::optional<Result<Hold>> again_if(bool again, Status otherwise) {
    return again ? std::nullopt : std::optional<Result<Hold>>(otherwise);
  }
  std::optional<Result<Hold>> await_daemon() {
    return again_if(patience_.await_progress(*seat_->segment->header, seen_), Status::busy);
  }

  [[nodiscard]] Result<Hold> about_name(Status status) const {
    Result<Hold> result(status);
    result.error().quota.assign(handle(culprit_).name);
    return result;
  }

  [[nodiscard]] Result<Hold> replayed(const shm::KeyMatch& match) const {
    if (match.request != claim_.request) return Status::key_conflict;
    const shm::Segment& segment = *seat_->segment;
    return Result<Hold>(
        std::in_place,
        Hold::Data{&connection_, match.id.slot, match.id.generation, match.id.created_ms,
                   segment.records[demands_[0].quota].version(),
                   shm::available_along(segment, demands_[0].item(), now_),
                   static_cast<std::int64_t>(match.deadline_ms) + segment.header->wall_less_steady_ms.peek(),
                   process_incarnation, public_state(match.state), true, false});
  }

  void ask_for_headroom() {
    const std::uint32_t record = attempt_.obstacle.record;
    seat_->journal->want(shm::WantKind::headroom, record, shm::asked_of(*seat_->segment, demands(), record));
  }

  std::optional<Result<Hold>> wait_or_refuse(const shm::Obstacle& obstacle) {
    if (status_for(obstacle.verdict) == Status::exhausted) {
      const std::uint32_t position = place_.position();
      if (place_.await_turn(*seat_, demands())) {
        patience_ = Patience(connection_.options().patience);
        return std::nullopt;
      }
      if (is_shared(*seat_, obstacle)) ask_for_share(obstacle);
      return refused(*seat_, obstacle, handle(obstacle.demand), position);
    }
    return refused(*seat_, obstacle, handle(obstacle.demand));
  }

  // Tells the daemon, now and then, that this child wants more than it has.
  void ask_for_share(const shm::Obstacle& obstacle) {
    constexpr std::uint32_t kEveryMs = 50;
    const std::uint32_t child =
        shm::child_below(*seat_->segment, demands_[obstacle.demand].item(), obstacle.depth);
    if (child == shm::kNone) return;
    shm::Shared<std::uint32_t>& wanted_ms = seat_->segment->records[child].wanted_ms;
    const auto now_ms = static_cast<std::uint32_t>(now_.ms);
    if (now_ms - wanted_ms.peek() < kEveryMs) return;
    wanted_ms.put(now_ms);
    seat_->journal->want(shm::WantKind::share, child, 0);
  }

  Connection& connection_;
  std::span<const Demand> asked_;
  const ReserveOptions& options_;
  Intent intent_;
  Patience patience_;
  Place place_;
  Seat* seat_ = nullptr;
  std::uint32_t seen_ = 0;
  std::size_t culprit_ = 0;
  shm::Now now_{};
  std::array<shm::Demand, kMaxQuotasPerReserve> demands_{};
  shm::KeyClaim claim_{};
  shm::Attempt attempt_;
};

[[gnu::noinline]] Result<Hold> reserve_slowly(Connection& connection, const Quota& quota,
                                              std::uint64_t amount, const ReserveOptions& options,
                                              Intent intent) {
  const Demand demand{quota, amount};
  return SlowReserve(connection, {&demand, 1}, options, intent).run();
}

// What the short way has learnt when it turns to the counters.
struct Ready {
  Seat& seat;
  shm::Demand demand;
  shm::Now now;
};

template <bool Keyed, bool Sharded>
ALLOT_INLINE Result<Hold> reserve_plainly(Connection& connection, const Quota& quota, const Ready& ready,
                                          const ReserveOptions& options, Intent intent) {
  shm::Journal& journal = *ready.seat.journal;
  const auto ttl_ms = static_cast<std::uint64_t>(options.ttl.count());
  shm::KeyClaim claim;
  if constexpr (Keyed)
    claim =
        claim_of(journal.segment(), std::span<const shm::Demand, 1>(&ready.demand, 1), options.key, intent);
  shm::Attempt attempt;
  const Verdict verdict = shm::try_plain_reserve<Sharded>(
      journal, ready.demand, {ttl_ms, Keyed ? &claim : nullptr}, ready.now, attempt);
  if (verdict == Verdict::ok) [[likely]] {
    return granted(ready.seat, attempt.grant, ttl_ms);
  }
  if (verdict == Verdict::over_limit && options.wait.count() <= 0)
    return refused(ready.seat, attempt.obstacle, Access::handle(quota));
  return reserve_slowly(connection, quota, ready.demand.amount, options, intent);
}

// Member by member: a copy of the whole would wait for the narrow stores that made it.
template <bool Keyed>
[[gnu::noinline, gnu::flatten]] Result<Hold> reserve_on_shards(Seat& seat, const Quota& quota,
                                                               std::uint32_t index, shm::Route route,
                                                               std::uint64_t amount, std::uint64_t now_ms,
                                                               const ReserveOptions& options, Intent intent) {
  const shm::Demand demand{index, route, amount, shm::shard_for(sched_getcpu())};
  return reserve_plainly<Keyed, true>(*seat.connection, quota, {seat, demand, {now_ms, 0}}, options, intent);
}

template <bool Keyed>
ALLOT_INLINE Result<Hold> reserve_one(Connection& connection, const Quota& quota, std::uint64_t amount,
                                      const ReserveOptions& options, Intent intent) {
  Seat* const seat = connection.ready_writer();
  if (seat == nullptr || options.bind_to_process) [[unlikely]] {
    return reserve_slowly(connection, quota, amount, options, intent);
  }
  // Every call comes first, while there is little to keep across it.
  if (!seat->journal->is_stocked(shm::kPlainPairWords, Keyed)) [[unlikely]] {
    seat->journal->restock(shm::kPlainPairWords, Keyed);
  }
  const shm::Now now = seat->clock.now();
  shm::Demand demand;
  if (amount > kMaxAmount || !(Keyed ? is_valid(options) : has_valid_ttl(options)) ||
      !Access::handle(quota).bind(seat->journal->segment(), amount, demand)) [[unlikely]] {
    return reserve_slowly(connection, quota, amount, options, intent);
  }
  if (demand.route.has(shm::Route::kSharded | shm::Route::kPassedThrough)) [[unlikely]] {
    if (demand.route.has(shm::Route::kPassedThrough))
      return reserve_slowly(connection, quota, amount, options, intent);
    return reserve_on_shards<Keyed>(*seat, quota, demand.quota, demand.route, amount, now.ms, options,
                                    intent);
  }
  return reserve_plainly<Keyed, false>(connection, quota, {*seat, demand, now}, options, intent);
}

[[gnu::noinline, gnu::flatten]] Result<Hold> reserve_keyed(Connection& connection, const Quota& quota,
                                                           std::uint64_t amount,
                                                           const ReserveOptions& options, Intent intent) {
  return reserve_one<true>(connection, quota, amount, options, intent);
}

}  // namespace
}  // namespace detail

[[gnu::flatten]] Result<Hold> Client::reserve(const Quota& quota, std::uint64_t amount,
                                              const ReserveOptions& options) const noexcept {
  if (!options.key.empty())
    return detail::reserve_keyed(*connection_, quota, amount, options, detail::Intent::reserve);
  return detail::reserve_one<false>(*connection_, quota, amount, options, detail::Intent::reserve);
}

Result<Hold> Client::reserve(std::span<const Demand> demands, const ReserveOptions& options) const noexcept {
  if (demands.size() == 1) return reserve(demands[0].quota, demands[0].amount, options);
  return detail::SlowReserve(*connection_, demands, options, detail::Intent::reserve).run();
}

Result<Balance> Client::consume(const Quota& quota, std::uint64_t amount,
                                const ReserveOptions& options) const noexcept {
  Result<Hold> hold = options.key.empty() ? reserve(quota, amount, options)
                                          : detail::reserve_keyed(*connection_, quota, amount, options,
                                                                  detail::Intent::consume);
  if (!hold) return hold.error();
  // A replay that is still held was left half done, and is finished here.
  if (const Outcome outcome = hold->state() == State::committed ? Status::ok : hold->commit(); !outcome) {
    if (!options.key.empty()) hold->detach();
    return outcome.status();
  }
  return Balance{hold->available(), hold->version(), hold->replayed()};
}

}  // namespace allot
