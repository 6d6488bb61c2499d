// What the clients of one socket share in a process, and each thread's own part of it.
#pragma once

#include <atomic>
#include <cstring>
#include <map>
#include <optional>
#include <utility>

#include "client/src/attachment.hpp"
#include "client/src/prices.hpp"
#include "shm/ops/journal_writer.hpp"

namespace allot::detail {

class Connection;

// One thread's view of a connection. It keeps its segment mapped, so another thread may move on to a new one.
struct ThreadState {
  Connection* connection;
  std::shared_ptr<Attachment> attachment;
  SteadyClock clock;
  const shm::Segment* segment;
  std::optional<shm::JournalWriter> writer;  // claimed at the thread's first write
  PriceCache prices{};

  ~ThreadState() {
    if (writer) writer->give_journal_back();
  }
};

// The thread state that this thread used last. The model makes reading it one instruction.
extern constinit thread_local ThreadState* last_thread_state __attribute__((tls_model("initial-exec")));
// Changes in a forked child, so that it can tell its parent's holds from its own.
extern constinit std::uint32_t process_incarnation;

// Lets a binding keep a lock of its own, such as Python's GIL, through the calls that turn out not to sleep.
using SleepHook = void (*)();
extern constinit thread_local SleepHook before_sleep;
// Comes before each sleep of a call that does not queue for room.
inline void expect_sleep() {
  if (before_sleep != nullptr) std::exchange(before_sleep, nullptr)();
}

// Bounds how long one call may sleep in all.
class Patience {
 public:
  explicit Patience(std::chrono::milliseconds limit) : limit_(limit) {}

  // Each returns false, at once, when the time is up. The clock starts at the first.
  bool await_progress(shm::Header& header, std::uint32_t seen);
  bool await_sync(shm::Header& header, std::uint64_t seen);
  bool nap();
  bool allows_retry();

 private:
  std::chrono::microseconds left();
  // Short, since a daemon that dies wakes nobody.
  std::chrono::microseconds next_sleep();

  std::chrono::milliseconds limit_;
  std::optional<std::chrono::steady_clock::time_point> end_;
  unsigned retries_ = 0;
};

// Never destroyed, so a Hold can point at it for nothing and outlive every Client.
class Connection {
 public:
  // Throws Error. When the last copy of the result goes, the process detaches.
  static std::shared_ptr<Connection> open(const ConnectOptions& options);
  explicit Connection(ConnectOptions options) : options_(std::move(options)) {}

  [[nodiscard]] const ConnectOptions& options() const { return options_; }

  // These two never sleep, and are null until this thread has a thread state, and a journal.
  ALLOT_INLINE ThreadState* ready_thread_state() const {
    return last_thread_state != nullptr && last_thread_state->connection == this ? last_thread_state
                                                                                 : nullptr;
  }
  ALLOT_INLINE ThreadState* ready_writer() const {
    ThreadState* const thread_state = ready_thread_state();
    return thread_state != nullptr && thread_state->writer ? thread_state : nullptr;
  }

  // Null if the process is not attached and cannot attach.
  ThreadState* thread_state() noexcept;
  static Status claim_journal(ThreadState& thread_state, Patience& patience) noexcept;
  // For a thread state whose daemon shows no life. Returns whether to try again, with a thread state that is
  // fetched anew.
  bool await_daemon(ThreadState& thread_state, Patience& patience) noexcept;
  // If the daemon has died, a thread waits for the next one, to hand over what was spent if that one has
  // another segment.
  ALLOT_INLINE void after_spending(const ThreadState& thread_state) noexcept {
    if (thread_state.segment->header->daemon_died()) [[unlikely]] {
      watch_over(thread_state.attachment);
    }
  }
  void watch_over(const std::shared_ptr<Attachment>& attachment) noexcept;
  // Does that thread's work now. Returns false if some is left.
  bool hand_over_unwritten() noexcept;
  // Whether operations may have been lost with a segment since the last call.
  bool take_loss() noexcept;
  // The process then stays attached after its last Client, since detaching would look like its death.
  ALLOT_INLINE void note_bound_hold() noexcept {
    if (!has_bound_holds_.load(std::memory_order_relaxed)) has_bound_holds_ = true;
  }
  // Moves this thread to the newest segment that any thread has attached.
  ThreadState* newest_thread_state() noexcept;

 private:
  friend struct ProcessState;
  void attach();
  void watch_while_locked(const std::shared_ptr<Attachment>& attachment) noexcept;
  void watch_if_orphaned() noexcept;
  void start_watcher() noexcept;
  void watch() noexcept;
  bool replace(const std::shared_ptr<Attachment>& defunct) noexcept;
  void forget_losses() noexcept;
  void drop_thread_state() const noexcept;

  const ConnectOptions options_;
  std::shared_ptr<Attachment> attachment_;
  std::weak_ptr<Connection> clients_;
  std::map<std::shared_ptr<Attachment>, std::uint64_t> watched_;  // with a count of the requests to watch it
  bool has_watcher_ = false;
  std::chrono::steady_clock::time_point next_attempt_;
  std::atomic<std::uint64_t> losses_ = 0;
  std::atomic<std::uint64_t> losses_told_ = 0;
  std::atomic<bool> has_bound_holds_ = false;
};

constexpr State public_state(shm::SlotState state) {
  return static_cast<State>(static_cast<int>(state) - static_cast<int>(shm::SlotState::held));
}

struct Access {
  static Handle& handle(const Quota& quota) { return *quota.handle_; }
  static std::atomic<std::uint64_t>& binding(const Quota& quota) { return quota.binding_.bits; }
  static std::atomic<std::uint64_t>& name_hint(const Quota& quota) { return quota.name_hint_.bits; }
  static Quota quota(std::shared_ptr<Handle> handle) { return Quota(std::move(handle)); }
  static Connection& connection(const Client& client) { return *client.connection_; }

  static Hold::Data& data(Hold& hold) { return hold.data_; }
  static Limits& limits(Hold& hold) { return hold.limits_; }

  // The start of a name. Copying all of it takes a few moves, where copying a part would take a call.
  using ShortName = std::array<char, 32>;
  ALLOT_INLINE static void assign_prefix(QuotaName& out, const ShortName& start, std::string_view prefix) {
    if (prefix.size() > start.size()) return out.assign(prefix);
    std::memcpy(out.text_, start.data(), start.size());
    out.text_[out.size_ = prefix.size()] = '\0';
  }
};

}  // namespace allot::detail
