// The long way through a reserve: it resolves names, claims a lane, waits its turn, and outlasts a restart.
#include <sched.h>

#include "client/reserving.hpp"
#include "client/waiting.hpp"

namespace allot::detail {
namespace {

using shm::Verdict;

bool is_valid(const ReserveOptions& options) {
  return options.ttl.count() > 0 && options.ttl <= kMaxTtl && options.key.size() <= kMaxKeyBytes;
}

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

void name_home(const shm::Segment& segment, std::uint32_t record, QuotaName& out) {
  const std::uint64_t home = segment.records[record].ceiling.load();
  if (home >= segment.homes.size()) return;
  std::array<std::uint64_t, std::tuple_size_v<shm::HostName> + 1> words{};
  std::ranges::transform(segment.homes[home], words.begin(), [](const auto& word) { return word.load(); });
  out.assign(reinterpret_cast<const char*>(words.data()));
}

Result<Hold> refused(Seat& seat, const shm::Obstacle& obstacle, const Handle& handle,
                     std::uint32_t position = 0) {
  Result<Hold> result(status_for(obstacle.verdict));
  Refusal& refusal = result.error();
  describe(obstacle, handle, *seat.journal, refusal);
  if (obstacle.verdict == Verdict::elsewhere) name_home(*seat.segment, obstacle.record, refusal.home);
  if (obstacle.verdict == Verdict::cut_off) refusal.cause = Cause::cut_off;
  if (obstacle.verdict == Verdict::suspended) refusal.cause = Cause::metering_behind;
  if (position != 0) refusal.queue_position = position;
  return result;
}

bool is_shared(const Seat& seat, const shm::Obstacle& obstacle) {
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
      if (seat_ == nullptr) return Refusal(Status::unavailable, Cause::daemon_down);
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
        return Result<Hold>(std::in_place, granted(*seat_, attempt_.grant, options_.ttl.count()));
      case Verdict::key_found:
        return replayed(attempt_.search.match);
      case Verdict::retry:
      case Verdict::rerouted:
        return again_if(patience_.allows_retry(), Status::busy);
      case Verdict::no_daemon: {
        const bool disk_full = header.disk_full.load() != 0 && !header.daemon_died();
        place_.leave();
        if (connection_.await_daemon(*seat_, patience_) || place_.await_restart()) return std::nullopt;
        return Refusal(Status::unavailable, disk_full ? Cause::disk_full : Cause::daemon_down);
      }
      case Verdict::no_slot:
        return header.holds_full.load() != 0 ? Refusal(Status::table_full, Cause::max_holds) : await_daemon();
      case Verdict::no_key_node:
        return header.keys_full.load() != 0 ? Refusal(Status::table_full, Cause::max_keys) : await_daemon();
      case Verdict::no_headroom:
        ask_for_headroom();
        return await_daemon();
      case Verdict::no_journal:
        return await_daemon();
      case Verdict::no_lane:
        return Refusal(Status::table_full, Cause::max_threads);
      case Verdict::no_record:
        return about_name(Status::table_full, Cause::max_quotas);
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

  [[nodiscard]] Result<Hold> about_name(Status status, Cause cause = Cause::none) const {
    Result<Hold> result(Refusal(status, cause));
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

}  // namespace

Result<Hold> reserve_slowly(Connection& connection, std::span<const Demand> demands,
                            const ReserveOptions& options, Intent intent) {
  return SlowReserve(connection, demands, options, intent).run();
}

}  // namespace allot::detail
