#include "client/src/connection.hpp"

#include <thread>

#include "client/src/control.hpp"
#include "client/src/handover.hpp"
#include "client/src/process_state.hpp"
#include "shm/ops/signals.hpp"

namespace allot::detail {

constinit thread_local ThreadState* last_thread_state __attribute__((tls_model("initial-exec"))) = nullptr;
constinit std::uint32_t process_incarnation = 0;
constinit thread_local SleepHook before_sleep = nullptr;

std::chrono::microseconds Patience::left() {
  expect_sleep();
  const auto now = std::chrono::steady_clock::now();
  if (!end_) end_ = now + std::min<std::chrono::milliseconds>(limit_, kMaxTtl);
  return std::chrono::duration_cast<std::chrono::microseconds>(*end_ - now);
}

std::chrono::microseconds Patience::next_sleep() {
  return std::min<std::chrono::microseconds>(left(), std::chrono::milliseconds(10));
}

bool Patience::await_sync(shm::Header& header, std::uint64_t seen) {
  const std::chrono::microseconds span = next_sleep();
  if (span.count() > 0) shm::await_sync(header, seen, span);
  return span.count() > 0;
}

bool Patience::await_progress(shm::Header& header, std::uint32_t seen) {
  const std::chrono::microseconds span = next_sleep();
  if (span.count() > 0) shm::await_progress(header, seen, span);
  return span.count() > 0;
}

bool Patience::nap() {
  if (left().count() <= 0) return false;
  std::this_thread::sleep_for(std::chrono::milliseconds(1));
  return true;
}

bool Patience::allows_retry() {
  constexpr unsigned kRetriesAtOnce = 1000;
  return ++retries_ <= kRetriesAtOnce || nap();
}

std::shared_ptr<Connection> Connection::open(const ConnectOptions& given) {
  ConnectOptions options = given;
  options.socket = control::socket_path(given.socket);
  options.domain = control::domain_name(given.domain);
  ProcessState& process = ProcessState::get();
  std::shared_ptr<Connection> clients;  // its deleter takes the mutex, so it must outlive the lock
  const std::scoped_lock lock(process.mutex);
  const auto same = std::ranges::find_if(process.connections, [&](const Connection& other) {
    return std::tie(other.options_.socket, other.options_.patience, other.options_.allow_stale,
                    other.options_.domain) ==
           std::tie(options.socket, options.patience, options.allow_stale, options.domain);
  });
  Connection& connection =
      same != process.connections.end() ? *same : process.connections.emplace_back(options);
  const std::shared_ptr<Attachment>& present = connection.attachment_;
  if (!present || !present->header().live_at(present->clock().now().ms)) connection.attach();

  clients = connection.clients_.lock();
  if (clients) return clients;
  clients.reset(&connection, [](Connection* unused) {
    unused->watch_if_orphaned();
    unused->hand_over_unwritten();
    const std::scoped_lock detaching(ProcessState::get().mutex);
    if (!unused->clients_.expired() || unused->has_bound_holds_) return;
    unused->drop_thread_state();
    unused->attachment_.reset();
    unused->forget_losses();
  });
  connection.clients_ = clients;
  return clients;
}

void Connection::attach() {
  std::shared_ptr<Attachment> fresh = Attachment::make(options_);
  // The session must stay the same for as long as the segment does: holds may be bound to it.
  if (attachment_ && attachment_->segment().identity == fresh->segment().identity) return;
  if (attachment_ && attachment_->has_unwritten()) watch_while_locked(attachment_);
  auto& attachments = ProcessState::get().attachments;
  std::erase_if(attachments, [](const std::weak_ptr<Attachment>& weak) { return weak.expired(); });
  attachments.push_back(fresh);
  attachment_ = std::move(fresh);
}

// Returns whether there is now another attachment than `defunct`.
bool Connection::replace(const std::shared_ptr<Attachment>& defunct) noexcept {
  constexpr std::chrono::milliseconds kBetweenAttempts(2);
  if (attachment_ && attachment_ != defunct) return true;
  if (std::chrono::steady_clock::now() < next_attempt_) return false;
  // While the next segment is being built, any attempt may be the first that can succeed.
  const bool is_being_built = defunct && !defunct->header().daemon_died();
  try {
    attach();
  } catch (const std::exception&) {
    if (!is_being_built) next_attempt_ = std::chrono::steady_clock::now() + kBetweenAttempts;
  }
  return attachment_ && attachment_ != defunct;
}

ThreadState* Connection::thread_state() noexcept {
  if (ThreadState* const thread_state = ready_thread_state()) return thread_state;
  ProcessState& process = ProcessState::get();
  std::list<ThreadState>& thread_states = ThreadLocals::get().thread_states;
  for (ThreadState& thread_state : thread_states) {
    if (thread_state.connection == this) return last_thread_state = &thread_state;
  }
  const std::scoped_lock lock(process.mutex);
  if (!replace(nullptr)) return nullptr;
  ThreadLocals::get().losses_heard.try_emplace(this, losses_told_);
  return last_thread_state =
             &thread_states.emplace_back(this, attachment_, attachment_->clock(), &attachment_->segment());
}

ThreadState* Connection::newest_thread_state() noexcept {
  if (const ThreadState* const own = thread_state()) {
    const std::scoped_lock lock(ProcessState::get().mutex);
    if (attachment_ && own->attachment != attachment_) drop_thread_state();
  }
  return thread_state();
}

void Connection::forget_losses() noexcept {
  losses_told_ = losses_.load();
  ThreadLocals::get().losses_heard.erase(this);
}

void Connection::drop_thread_state() const noexcept {
  last_thread_state = nullptr;
  ThreadLocals::get().thread_states.remove_if(
      [this](const ThreadState& thread_state) { return thread_state.connection == this; });
}

Status Connection::claim_journal(ThreadState& thread_state, Patience& patience) noexcept {
  constexpr unsigned kLooksForTheDead = 5;
  shm::Header& header = thread_state.attachment->header();
  for (unsigned looks = 0; !thread_state.writer;) {
    const std::uint32_t seen = header.progress.load();
    if (const auto journal = shm::JournalWriter::claim_journal(*thread_state.segment,
                                                               thread_state.attachment->holder().session)) {
      thread_state.writer.emplace(*thread_state.segment, *journal, thread_state.attachment->holder());
      break;
    }
    if (!header.live_at(thread_state.clock.now().ms)) return Status::unavailable;
    // The daemon then adds journals or, if it cannot, looks at once for those whose owners have died.
    header.journal_wanted.store(1);
    const bool is_full = header.journals_full.load() != 0;
    if (is_full && looks++ == kLooksForTheDead) return Status::table_full;
    if (!patience.await_progress(header, seen)) return Status::busy;
    for (unsigned naps = 0; is_full && naps < 10 && patience.nap();) ++naps;
  }
  return Status::ok;
}

bool Connection::await_daemon(ThreadState& thread_state, Patience& patience) noexcept {
  constexpr std::uint64_t kLateMs = 500;
  const shm::Header& header = thread_state.attachment->header();
  // Read before the attempt: the old sign of life also ends when the next segment is ready.
  const bool died = header.daemon_died();
  const bool defunct = thread_state.attachment->is_defunct();
  // A dead daemon's successor may have its segment elsewhere, and then nobody retires this one.
  if (defunct || died) {
    const std::scoped_lock lock(ProcessState::get().mutex);
    if (replace(thread_state.attachment)) {
      drop_thread_state();
      return true;
    }
  }
  if (defunct && died) {
    // This process may then have the only copy of what is unwritten.
    if (thread_state.attachment->has_unwritten()) watch_over(thread_state.attachment);
    thread_state.attachment->make_way();
  }
  // It is building the next segment, or is a little late and probably only short of CPU.
  const bool expected = defunct || thread_state.clock.now().ms < header.alive_until_ms.load() + kLateMs;
  return !died && expected && patience.nap();
}

void Connection::watch_over(const std::shared_ptr<Attachment>& attachment) noexcept {
  const std::scoped_lock lock(ProcessState::get().mutex);
  watch_while_locked(attachment);
}

void Connection::watch_if_orphaned() noexcept {
  const std::scoped_lock lock(ProcessState::get().mutex);
  if (attachment_ && attachment_->header().daemon_died() && attachment_->has_unwritten())
    watch_while_locked(attachment_);
}

void Connection::watch_while_locked(const std::shared_ptr<Attachment>& attachment) noexcept {
  ++watched_[attachment];
  if (!has_watcher_) start_watcher();
}

void Connection::watch() noexcept {
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(20))) {
    hand_over_unwritten();
    const std::scoped_lock lock(ProcessState::get().mutex);
    has_watcher_ = !watched_.empty();
    if (!has_watcher_) return;
  }
}

bool Connection::hand_over_unwritten() noexcept {
  std::unique_lock lock(ProcessState::get().mutex);
  bool is_done = true;
  for (const auto& [attachment, requests] : decltype(watched_)(watched_)) {
    lock.unlock();
    const auto unwritten = [&segment = *attachment] { return segment.unwritten(); };
    const Handover result = attachment->has_unwritten()
                                ? hand_over(options_, attachment->segment().identity.segment_id, unwritten)
                                : Handover::booked;
    lock.lock();
    if (result == Handover::partly_lost && attachment->mark_loss()) ++losses_;
    const auto entry = watched_.find(attachment);
    is_done &= result != Handover::no_daemon;
    // A daemon that has the segment may yet die before it has written the entries.
    const bool is_over = result != Handover::no_daemon &&
                         (result != Handover::not_lost || !attachment->header().daemon_died());
    if (is_over && entry != watched_.end() && entry->second == requests) watched_.erase(entry);
  }
  return is_done;
}

// Each thread hears of a loss once. A thread that is new hears of those that nobody has been told.
bool Connection::take_loss() noexcept {
  const std::uint64_t losses = losses_;
  losses_told_ = losses;
  return std::exchange(ThreadLocals::get().losses_heard[this], losses) < losses;
}

}  // namespace allot::detail
