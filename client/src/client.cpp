// Connect, query, find, free and sync.
#include "client/src/handle.hpp"
#include "client/src/remote.hpp"
#include "shm/layout/hold_id.hpp"
#include "shm/ops/keys.hpp"
#include "shm/ops/settlement.hpp"
#include "shm/ops/signals.hpp"

namespace allot {
namespace detail {
namespace {

static_assert(kMaxAmount == shm::kMaxAmount && kMaxQuotasPerReserve == shm::kMaxItems &&
              kMaxNameBytes == shm::kMaxNameBytes && kMaxTtl.count() == shm::kMaxTtlMs);

// The thread state to read from: on the newest segment that can be had, with a live daemon or without.
ThreadState* reading_seat(Connection& connection) {
  ThreadState* const thread_state = connection.thread_state();
  if (thread_state == nullptr || thread_state->segment->header->live_at(thread_state->clock.now().ms))
    return thread_state;
  Patience none(std::chrono::milliseconds(0));
  connection.await_daemon(*thread_state, none);
  return connection.thread_state();
}

ALLOT_INLINE Result<Usage> usage_of(const ThreadState& thread_state, const shm::BoundDemand& demand) {
  const shm::Segment& segment = *thread_state.segment;
  const shm::Header& header = *segment.header;
  const shm::Record& record = segment.records[demand.quota];
  const shm::Shape shape = demand.plan.shape();
  const shm::Kind kind = shape.at(shape.length() - 1);
  const shm::Now now = thread_state.clock.now(shape.has_rate());
  const shm::LevelUsage standing = shm::standing_of(segment, record, kind, now);
  const std::int64_t to_wall_ms = header.wall_less_steady_ms.peek();
  const auto updated_ms = static_cast<std::int64_t>(record.updated_ms.peek());
  return Result<Usage>(
      std::in_place, standing.limit, standing.committed, standing.reserved,
      shape.steps() == 1 ? standing.available() : shm::available_along(segment, demand.item(), now),
      record.version(), time_of(updated_ms == 0 ? 0 : updated_ms + to_wall_ms),
      time_of(kind == shm::Kind::rate ? shm::full_again_ms(segment, record, {record.bucket.load()}, now)
                                      : shm::window_end_ms(record)),
      Time(std::chrono::milliseconds(static_cast<std::int64_t>(header.heartbeat_ms.peek()) + to_wall_ms)),
      !header.live_at(now.ms), record.queue_length.peek(), time_of(header.metered_as_of_ms.peek()));
}

[[gnu::noinline]] Result<Usage> resolve_and_query(Connection& connection, Handle& handle) {
  Patience patience(connection.options().patience);
  for (ThreadState* thread_state = nullptr; (thread_state = reading_seat(connection)) != nullptr;) {
    shm::BoundDemand demand{};
    if (handle.bind(*thread_state->segment, 0, demand)) return usage_of(*thread_state, demand);
    const shm::ResultCode code = handle.resolve(*thread_state, patience);
    if (code == shm::ResultCode::replanned && patience.allows_retry()) continue;
    if (code == shm::ResultCode::journal_full && patience.nap()) continue;
    if (code == shm::ResultCode::no_daemon && connection.await_daemon(*thread_state, patience)) continue;
    Result<Usage> result(code == shm::ResultCode::unknown_quota ? Status::unknown_quota
                         : code == shm::ResultCode::bad_name    ? Status::invalid
                         : code == shm::ResultCode::no_record   ? Status::table_full
                         : code == shm::ResultCode::no_daemon   ? Status::unavailable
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
  detail::ThreadState* const thread_state = connection_->thread_state();
  // A template's record is asked for now and not waited for, so it is usually there by its first use.
  if (thread_state != nullptr && !handle->look_up(*thread_state->segment) && thread_state->writer &&
      handle->is_well_formed && thread_state->segment->header->live_at(thread_state->clock.now().ms)) {
    thread_state->writer->ask_to_open(name);
  }
  Quota quota = detail::Access::quota(std::move(handle));
  if (thread_state != nullptr) detail::renew_binding(quota, *thread_state->segment);
  return quota;
}

Result<Usage> Client::query(const Quota& quota) const noexcept {
  detail::Handle& handle = detail::Access::handle(quota);
  const detail::ThreadState* const thread_state = connection_->ready_thread_state();
  shm::BoundDemand demand;
  const auto bind = [&] {
    const detail::Binding binding{detail::Access::binding(quota).load(std::memory_order_relaxed)};
    return binding.bind(*thread_state->segment, 0, demand);
  };
  if (thread_state != nullptr && (bind() || (detail::renew_binding(quota, *thread_state->segment) && bind())))
      [[likely]] {
    if (Result<Usage> usage = detail::usage_of(*thread_state, demand); !usage->stale) return usage;
  }
  return detail::resolve_and_query(*connection_, handle);
}

Result<Hold> Client::find(std::string_view text) const noexcept {
  const std::optional<shm::HoldId> id = shm::parse_hold_id(text);
  if (!id) return Status::invalid;
  const detail::ThreadState* const thread_state = detail::reading_seat(*connection_);
  if (thread_state == nullptr) return Status::unavailable;
  if (shm::HoldView view; view.read(*thread_state->segment, *id) == shm::ResultCode::ok) {
    const bool held = view.word.state() == shm::SlotState::held;
    const auto expires_ms = held ? static_cast<std::int64_t>(view.word.deadline_ms()) +
                                       thread_state->segment->header->wall_less_steady_ms.peek()
                                 : 0;
    return detail::found(*connection_, *id, detail::public_state(view.word.state()), expires_ms);
  }
  const detail::RemoteOutcome hold_outcome = detail::ask_outcome(connection_->options(), *id, std::nullopt);
  if (hold_outcome.status != Status::ok) return hold_outcome.status;
  return detail::found(*connection_, *id, hold_outcome.state, hold_outcome.expires_ms);
}

Result<Hold> Client::find(const Quota& first_quota, std::string_view key) const noexcept {
  if (key.empty() || key.size() > kMaxKeyBytes) return Status::invalid;
  const detail::ThreadState* const thread_state = detail::reading_seat(*connection_);
  if (thread_state == nullptr) return Status::unavailable;
  const shm::Segment& segment = *thread_state->segment;
  const shm::KeySearch search = shm::search_key(
      segment, shm::KeyClaim::of(segment.hasher.key(segment.hasher.name(first_quota.name()), key)),
      shm::KeyUse::read);
  if (search.code != shm::ResultCode::key_found)
    return search.code == shm::ResultCode::ok ? Status::unknown_reservation : Status::busy;
  return detail::found(*connection_, search.match.id, detail::public_state(search.match.state),
                       search.match.deadline_ms == 0 ? 0
                                                     : static_cast<std::int64_t>(search.match.deadline_ms) +
                                                           segment.header->wall_less_steady_ms.peek());
}

Result<Balance> Client::free(const Quota& quota, std::uint64_t amount,
                             const ReserveOptions& options) const noexcept {
  if (options.key.size() > kMaxKeyBytes) return Status::invalid;
  return detail::ask_to_free(connection_->options(), quota.name(), amount, options.key);
}

Outcome Client::sync(std::chrono::milliseconds timeout) const noexcept { return sync(SyncPoint(), timeout); }

SyncPoint Client::begin_sync() const noexcept {
  const detail::ThreadState* const thread_state = connection_->newest_thread_state();
  if (thread_state == nullptr) return {};
  shm::Header& header = *thread_state->segment->header;
  const SyncPoint point{thread_state->segment->identity.segment_id, header.sync_requested.add(1)};
  shm::ring_doorbell(header);
  return point;
}

Outcome Client::sync(SyncPoint point, std::chrono::milliseconds timeout) const noexcept {
  detail::Patience patience(timeout);
  for (detail::ThreadState* thread_state = nullptr;
       (thread_state = connection_->newest_thread_state()) != nullptr;) {
    shm::Header& header = *thread_state->segment->header;
    const bool has_ticket = point.ticket != 0 && point.segment == thread_state->segment->identity.segment_id;
    const std::uint64_t ticket = has_ticket ? std::exchange(point.ticket, 0) : header.sync_requested.add(1);
    if (!has_ticket) shm::ring_doorbell(header);
    for (;;) {
      const std::uint64_t done = header.sync_done.load();
      if (done >= ticket)
        return connection_->hand_over_unwritten() && !connection_->take_loss() ? Status::ok
                                                                               : Status::unavailable;
      if (!header.live_at(thread_state->clock.now().ms)) break;
      if (!patience.await_sync(header, done)) return Status::unavailable;
    }
    if (!connection_->await_daemon(*thread_state, patience)) break;
  }
  return Status::unavailable;
}

}  // namespace allot
