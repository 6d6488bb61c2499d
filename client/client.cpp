// Connect, query, find, free and sync.
#include "client/handle.hpp"
#include "client/remote.hpp"
#include "shm/ending.hpp"
#include "shm/hold_id.hpp"
#include "shm/keys.hpp"

namespace allot {
namespace detail {
namespace {

static_assert(kMaxAmount == shm::kMaxAmount && kMaxQuotasPerReserve == shm::kMaxItems &&
              kMaxNameBytes == shm::kMaxNameBytes && kMaxTtl.count() == shm::kMaxTtlMs);

// The seat to read from: on the newest segment that can be had, with a live daemon or without.
Seat* reading_seat(Connection& connection) {
  Seat* const seat = connection.seat();
  if (seat == nullptr || seat->segment->header->live_at(seat->clock.now().ms)) return seat;
  Patience none(std::chrono::milliseconds(0));
  connection.await_daemon(*seat, none);
  return connection.seat();
}

ALLOT_INLINE Result<Usage> usage_of(const shm::Segment& segment, const shm::Record& record,
                                    const shm::Standing& standing, std::uint64_t available,
                                    std::uint64_t version, bool stale) {
  const shm::Header& header = *segment.header;
  const std::int64_t to_wall_ms = header.wall_less_steady_ms.peek();
  const auto time_if = [](bool known, std::int64_t ms) {
    return known ? std::optional(Time(std::chrono::milliseconds(ms))) : std::nullopt;
  };
  const auto updated_ms = static_cast<std::int64_t>(record.updated_ms.peek());
  const std::int64_t window_end_ms = record.window_end_ms.peek();
  const std::int64_t metered_ms = header.metered_as_of_ms.peek();
  return Result<Usage>(
      std::in_place, standing.limit, standing.committed, standing.reserved, available, version,
      time_if(updated_ms != 0, updated_ms + to_wall_ms), time_if(window_end_ms != 0, window_end_ms),
      Time(std::chrono::milliseconds(static_cast<std::int64_t>(header.heartbeat_ms.peek()) + to_wall_ms)),
      stale, record.queue_length.peek(), time_if(metered_ms != 0, metered_ms));
}

Result<Usage> usage_of(const Seat& seat, const shm::Demand& demand, shm::Now now) {
  const shm::Segment& segment = *seat.segment;
  const shm::Record& record = segment.records[demand.quota];
  const shm::Item item = demand.item();
  return usage_of(
      segment, record, shm::standing_of(segment, record, item.shape.at(item.shape.length() - 1), now),
      shm::available_along(segment, item, now), record.version(), !segment.header->live_at(now.ms));
}

// For a path of counters that are whole: none has shards, and the last is not lent.
ALLOT_INLINE Result<Usage> plain_usage_of(const shm::Segment& segment, const shm::Demand& demand) {
  const shm::Record& record = segment.records[demand.quota];
  const shm::Counter counter{record.counter.load()};
  const shm::Standing standing{record.limit.load(), counter.committed(), counter.reserved()};
  auto available = static_cast<std::int64_t>(standing.limit - standing.used());
  const shm::Shared<std::uint32_t>* level = record.path.data();
  for (unsigned kinds = demand.route.shape().bits; kinds > 3; kinds >>= 2, ++level) {
    if ((kinds & 3) == 0) continue;
    const shm::Record& above = segment.records[level->peek()];
    available = std::min(
        available, static_cast<std::int64_t>(above.limit.load() - shm::Counter{above.counter.load()}.used()));
  }
  return usage_of(segment, record, standing, std::max<std::int64_t>(available, 0),
                  record.widen(counter.version(), record.bucket), false);
}

[[gnu::noinline]] Result<Usage> query_slowly(Connection& connection, Handle& handle) {
  Patience patience(connection.options().patience);
  for (Seat* seat = nullptr; (seat = reading_seat(connection)) != nullptr;) {
    shm::Demand demand{};
    if (handle.bind(*seat->segment, 0, demand)) return usage_of(*seat, demand, seat->clock.now(true));
    const shm::Verdict verdict = handle.resolve(*seat, patience);
    if (verdict == shm::Verdict::rerouted && patience.allows_retry()) continue;
    if (verdict == shm::Verdict::no_journal && patience.nap()) continue;
    if (verdict == shm::Verdict::no_daemon && connection.await_daemon(*seat, patience)) continue;
    Result<Usage> result(verdict == shm::Verdict::unknown_quota ? Status::unknown_quota
                         : verdict == shm::Verdict::bad_name    ? Status::invalid
                         : verdict == shm::Verdict::no_record   ? Status::table_full
                         : verdict == shm::Verdict::no_daemon   ? Status::unavailable
                                                                : Status::busy);
    result.error().quota.assign(handle.name);
    return result;
  }
  return Status::unavailable;
}

Result<Hold> found(Connection& connection, const shm::HoldId& id, State state, std::int64_t expires_ms) {
  return Result<Hold>(std::in_place, Hold::Data{.connection = &connection,
                                                .slot = id.slot,
                                                .generation = id.generation,
                                                .created_ms = id.created_ms,
                                                .expires_ms = expires_ms,
                                                .state = state});
}

}  // namespace
}  // namespace detail

std::string_view Quota::name() const noexcept { return handle_->name; }

Client Client::connect(const ConnectOptions& options) { return Client(detail::Connection::open(options)); }

Quota Client::quota(std::string_view name) const noexcept {
  auto handle = std::make_shared<detail::Handle>(name);
  detail::Seat* const seat = connection_->seat();
  // A template's record is asked for now and not waited for, so it is usually there by its first use.
  if (seat != nullptr && !handle->look_up(*seat->segment) && seat->journal && name.size() <= kMaxNameBytes &&
      seat->segment->header->live_at(seat->clock.now().ms)) {
    seat->journal->ask_to_open(name);
  }
  return detail::Access::quota(std::move(handle));
}

Result<Usage> Client::query(const Quota& quota) const noexcept {
  detail::Handle& handle = detail::Access::handle(quota);
  const detail::Seat* const seat = connection_->ready_seat();
  shm::Demand demand;
  if (seat != nullptr && seat->segment->header->live_at(seat->clock.now().ms) &&
      handle.bind(*seat->segment, 0, demand) && !demand.route.has(shm::Route::kSharded | shm::Route::kLent) &&
      !demand.route.shape().has_rate()) [[likely]] {
    return detail::plain_usage_of(*seat->segment, demand);
  }
  return detail::query_slowly(*connection_, handle);
}

Result<Hold> Client::find(std::string_view text) const noexcept {
  const std::optional<shm::HoldId> id = shm::parse_hold_id(text);
  if (!id) return Status::invalid;
  const detail::Seat* const seat = detail::reading_seat(*connection_);
  if (seat == nullptr) return Status::unavailable;
  if (shm::HoldView view; view.read(*seat->segment, *id) == shm::Verdict::ok) {
    const bool held = view.word.state() == shm::State::held;
    const auto expires_ms = held ? static_cast<std::int64_t>(view.word.deadline_ms()) +
                                       seat->segment->header->wall_less_steady_ms.peek()
                                 : 0;
    return detail::found(*connection_, *id, detail::public_state(view.word.state()), expires_ms);
  }
  const detail::Fate fate = detail::ask_fate(connection_->options(), *id, std::nullopt);
  if (fate.status != Status::ok) return fate.status;
  return detail::found(*connection_, *id, fate.state, fate.expires_ms);
}

Result<Hold> Client::find(const Quota& first_quota, std::string_view key) const noexcept {
  if (key.empty() || key.size() > kMaxKeyBytes) return Status::invalid;
  const detail::Seat* const seat = detail::reading_seat(*connection_);
  if (seat == nullptr) return Status::unavailable;
  const shm::Segment& segment = *seat->segment;
  const shm::KeySearch search =
      shm::search_key(segment, segment.hasher.key(segment.hasher.name(first_quota.name()), key), false);
  if (search.verdict != shm::Verdict::key_found)
    return search.verdict == shm::Verdict::ok ? Status::unknown_reservation : Status::busy;
  return detail::found(
      *connection_, search.match.id, detail::public_state(search.match.state),
      static_cast<std::int64_t>(search.match.deadline_ms) + segment.header->wall_less_steady_ms.peek());
}

Result<Balance> Client::free(const Quota& quota, std::uint64_t amount,
                             const ReserveOptions& options) const noexcept {
  if (options.key.size() > kMaxKeyBytes) return Status::invalid;
  return detail::ask_to_free(connection_->options(), quota.name(), amount, options.key);
}

Outcome Client::sync(std::chrono::milliseconds timeout) const noexcept {
  detail::Patience patience(timeout);
  for (detail::Seat* seat = nullptr; (seat = connection_->newest_seat()) != nullptr;) {
    shm::Header& header = *seat->segment->header;
    const std::uint64_t ticket = header.sync_requested.add(1);
    for (;;) {
      const std::uint32_t seen = header.progress.load();
      if (header.sync_done.load() >= ticket)
        return connection_->take_loss() ? Status::unavailable : Status::ok;
      if (!header.live_at(seat->clock.now().ms)) break;
      if (!patience.await_progress(header, seen)) return Status::unavailable;
    }
    if (!connection_->await_daemon(*seat, patience)) break;
  }
  return Status::unavailable;
}

}  // namespace allot
