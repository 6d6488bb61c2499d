// Allot's C++ client.
//
// Caveats:
// - Trust. Whoever can connect maps the segment and can write all of it. Trust domains keep users apart.
// - Fork. A child may go on using the client; it attaches anew by itself. Dropping an inherited hold in the
//   child releases nothing.
// - Pauses. A thread may be stopped or killed anywhere. The daemon finishes or undoes its operation, and
//   its holds expire on their deadlines.
// - Signals. No call is async-signal-safe, since a thread has one open operation at a time.
// - Durability. An operation is on disk once `sync()` has succeeded after it, not before.
// - Threads. A Client and a Quota may be shared. A Hold belongs to one thread at a time.
//
// Each call lists its own refusals. Any may also be refused as `invalid` for a bad argument, `forbidden` for
// a suspended tenant, `unavailable` with no daemon, or `busy` once it has waited for the daemon for its
// patience. status.hpp has them all.
#pragma once

#include <allot/name.hpp>
#include <allot/result.hpp>
#include <allot/status.hpp>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>

namespace allot {

namespace detail {
class Connection;
struct Handle;
}  // namespace detail

inline constexpr std::uint64_t kMaxAmount = (std::uint64_t{1} << 48) - 1;
inline constexpr std::size_t kMaxKeyBytes = 1024;
inline constexpr std::chrono::milliseconds kDefaultTtl = std::chrono::seconds(30);
inline constexpr std::chrono::milliseconds kMaxTtl = std::chrono::days(366);

struct ConnectOptions {
  std::string socket;  // empty: $ALLOT_SOCKET, else the daemon's default
  // How long an operation may sleep when it has outrun a live daemon, before it answers `busy`.
  std::chrono::milliseconds patience{2000};
  // With no daemon, map the segment that one left behind, so that queries answer with `stale` set.
  bool allow_stale = false;
  // The trust domain to attach to, for an admin or a member of several. Empty: $ALLOT_DOMAIN, else one's own.
  std::string domain;
};

struct ReserveOptions {
  std::chrono::milliseconds ttl = kDefaultTtl;
  std::string_view key;                   // empty: none
  std::chrono::milliseconds wait{0};      // how long to queue for room
  bool bind_to_process = false;           // expire as soon as this process ends
  const std::stop_token* stop = nullptr;  // a request to stop ends the wait, as its time running out does
  // If the key's reservation was released or has expired, make another instead of saying so.
  bool reserve_again = false;
};

// A name, resolved once. It stays good across reloads and restarts, and copies share their state.
class ALLOT_API Quota {
 public:
  [[nodiscard]] std::string_view name() const noexcept;

 private:
  friend struct detail::Access;
  explicit Quota(std::shared_ptr<detail::Handle> handle) noexcept : handle_(std::move(handle)) {}

  struct Cached {
    explicit Cached(std::uint64_t first) noexcept : bits(first) {}
    Cached(const Cached& other) noexcept : bits(other.bits.load(std::memory_order_relaxed)) {}
    Cached& operator=(const Cached& other) noexcept {
      bits.store(other.bits.load(std::memory_order_relaxed), std::memory_order_relaxed);
      return *this;
    }
    ~Cached() = default;
    std::atomic<std::uint64_t> bits;
  };

  // Each of these copies saves a call a cache miss.
  mutable Cached binding_{UINT64_MAX};
  mutable Cached name_hint_{0};
  std::shared_ptr<detail::Handle> handle_;
};

// One quota of a reserve. It refers to the handle, which must outlive the call.
struct Demand {
  std::reference_wrapper<const Quota> quota;
  std::uint64_t amount;
};

// So much of one meter, such as {"output_tokens", 4096}.
struct Quantity {
  std::string_view meter;
  std::uint64_t amount;
};

// What a price may depend on, such as {"model", "small"}.
struct Dimension {
  std::string_view name;
  std::string_view value;
};

// An argument that is given in braces, or as a span, an array or a vector.
template <class T>
struct List : std::span<const T> {
  using std::span<const T>::span;
  List() = default;
  List(std::span<const T> items) noexcept : std::span<const T>(items) {}
  List(std::initializer_list<T> items) noexcept : std::span<const T>(items.begin(), items.size()) {}
};

struct Usage {
  std::uint64_t limit;  // a rate's burst
  std::uint64_t committed;
  std::uint64_t reserved;
  std::uint64_t available;  // the least along the path
  std::uint64_t version;
  std::optional<Time> updated_at;
  std::optional<Time> resets_at;  // the end of its window, or when its bucket is full again
  Time as_of;                     // the daemon's last sign of life
  bool stale;                     // no live daemon: holds are not expiring and windows are not turning
  std::uint32_t queue_length;
  std::optional<Time> metered_as_of;  // every usage event that was accepted before this is counted
};

// What a consume or a free left.
struct Balance {
  std::uint64_t available;
  std::uint64_t version;
  bool replayed;
  Limits limits{};  // of a consume
};

// A place among a client's operations. Its members mean nothing to a program.
struct SyncPoint {
  std::uint64_t segment = 0;
  std::uint64_t ticket = 0;
};

// A reservation. If it is dropped while held it releases itself, unless it was detached, found or replayed.
class ALLOT_API Hold {
 public:
  Hold(Hold&& other) noexcept : data_(other.data_), limits_(other.limits_) { other.data_.owned = false; }
  Hold& operator=(Hold&& other) noexcept {
    if (this == &other) return *this;
    if (data_.owned) drop();
    data_ = other.data_;
    limits_ = other.limits_;
    other.data_.owned = false;
    return *this;
  }
  ~Hold() {
    if (data_.owned) drop();
  }

  // Names the reservation for good, in any process.
  [[nodiscard]] std::string id() const;
  // The first quota's version, and what its path had left, just after the reserve.
  [[nodiscard]] std::uint64_t version() const noexcept { return data_.version; }
  [[nodiscard]] std::uint64_t available() const noexcept { return data_.available; }
  [[nodiscard]] Time expires_at() const noexcept { return Time(std::chrono::milliseconds(data_.expires_ms)); }
  // As the reserve left them. Empty for a hold that was found.
  [[nodiscard]] const Limits& limits() const noexcept { return limits_; }
  // The key had been used for this request before, and this is that reservation.
  [[nodiscard]] bool replayed() const noexcept { return data_.replayed; }
  // As of this object's last call.
  [[nodiscard]] State state() const noexcept { return data_.state; }

  // Spends these amounts, in the order of the reserve's quotas, and gives the rest back. With none, it spends
  // the whole hold. Repeating it succeeds. Refusals: `exceeds_hold`, which leaves the hold standing;
  // `expired`, `already_released`, and `already_committed` for other amounts.
  Outcome commit(std::span<const std::uint64_t> amounts = {}) noexcept;
  Outcome commit(std::initializer_list<std::uint64_t> amounts) noexcept { return commit(std::span(amounts)); }
  Outcome commit(std::uint64_t amount) noexcept;
  // Commits a hold from `reserve_usage` at the price of what was really used. A meter that is left out counts
  // as zero. `others` are for the reserve's other quotas, which are by default spent whole. A meter that was
  // not reserved takes a call to the daemon, and may be `unpriced`.
  Outcome commit_usage(List<Quantity> usage, List<std::uint64_t> others = {}) noexcept;
  // Says how much is used so far, with no system call. If the hold expires, the most that was reported is
  // committed. Refusals: `exceeds_hold`, `expired`, `already_committed`, `already_released`.
  Outcome progress(List<std::uint64_t> amounts) noexcept;
  Outcome progress(std::uint64_t amount) noexcept { return progress(std::span(&amount, 1)); }
  // The same, for meters that were reserved. With no `others`, nothing is reported of the other quotas.
  Outcome progress_usage(List<Quantity> usage, List<std::uint64_t> others = {}) noexcept;
  // Gives the whole hold back. Repeating it succeeds. Refusals: `expired`, `already_committed`.
  Outcome release() noexcept;
  // Moves the deadline to `ttl` from now. Refusals: `expired`, `already_committed`, `already_released`.
  Outcome extend(std::chrono::milliseconds ttl) noexcept;
  // What the destructor does to a hold that it owns: releases it or, if it has reported progress, makes it
  // expire now.
  void drop() noexcept;
  // Leaves the hold standing when this object is dropped, and returns its id.
  std::string detach();

  struct Data {
    detail::Connection* connection;
    std::uint32_t slot;
    std::uint32_t generation;
    std::uint64_t created_ms;
    std::uint64_t version;
    std::uint64_t available;
    std::int64_t expires_ms;
    std::uint32_t incarnation;  // tells the creating client and process from any other
    State state;
    bool replayed;
    bool owned;
    bool charged;
  };
  explicit Hold(const Data& data) noexcept : data_(data) {}

 private:
  friend struct detail::Access;
  Data data_;
  Limits limits_;
};

// A connection to the daemon. Copies share it.
class ALLOT_API Client {
 public:
  // Maps the segment. Throws allot::Error if no daemon answers, or if it turns this user away.
  static Client connect(const ConnectOptions& options = {});
  static Client connect(std::string_view socket) {
    return connect(ConnectOptions{.socket = std::string(socket)});
  }

  // Returns a handle to keep and use again. A bad or unknown name shows as `invalid` or `unknown_quota` when
  // the handle is used.
  [[nodiscard]] Quota quota(std::string_view name) const noexcept;

  // Holds the amount at every level of the name, or at none. Refusals: `exhausted` if it does not fit now,
  // `never_fits`, `unknown_quota`, `table_full`, `elsewhere`; and with a key, `key_conflict` if the key was
  // used for another request, or `already_released` or `expired` if that is what became of its reservation.
  Result<Hold> reserve(const Quota& quota, std::uint64_t amount,
                       const ReserveOptions& options = {}) const noexcept {
    const Demand demand{quota, amount};
    return reserve(std::span(&demand, 1), options);
  }
  // The same for up to 8 names, all or nothing.
  Result<Hold> reserve(std::span<const Demand> demands, const ReserveOptions& options = {}) const noexcept;
  Result<Hold> reserve(std::initializer_list<Demand> demands,
                       const ReserveOptions& options = {}) const noexcept {
    return reserve(std::span(demands), options);
  }
  // Spends at once, with no hold, and returns what is left. It is refused as a reserve is.
  Result<Balance> consume(const Quota& quota, std::uint64_t amount,
                          const ReserveOptions& options = {}) const noexcept;
  // Holds the price of this usage on a tenant's budget, and with it the amounts of `others`. The budget, the
  // meters and the others may be 8 in all. Its commit is billed. Refusals: those of `reserve`, and
  // `unpriced`.
  Result<Hold> reserve_usage(const Quota& budget, List<Quantity> usage, List<Dimension> dimensions = {},
                             List<Demand> others = {}, const ReserveOptions& options = {}) const noexcept;
  Result<Balance> consume_usage(const Quota& budget, List<Quantity> usage, List<Dimension> dimensions = {},
                                const ReserveOptions& options = {}) const noexcept;
  // Gives committed capacity back. It calls the daemon, and returns once the change is durable.
  // Refusals: `exceeds_usage`, `unknown_quota`, `key_conflict`.
  Result<Balance> free(const Quota& quota, std::uint64_t amount,
                       const ReserveOptions& options = {}) const noexcept;
  // Reads the figures from shared memory. Refusals: `unknown_quota`, `table_full`.
  Result<Usage> query(const Quota& quota) const noexcept;

  // Returns a reservation made by any process, held or ended. Refusal: `unknown_reservation`.
  Result<Hold> find(std::string_view id) const noexcept;
  Result<Hold> find(const Quota& first_quota, std::string_view key) const noexcept;

  // Succeeds once every earlier operation of this client is on disk. It is `unavailable` if some were lost
  // with a segment, or if the time runs out.
  Outcome sync(std::chrono::milliseconds timeout = std::chrono::seconds(30)) const noexcept;
  // The same in two steps, for a thread that must not wait: the first sets the daemon to work at once, and
  // any thread may take the second. A failure may concern any point that has not been waited for yet.
  [[nodiscard]] SyncPoint begin_sync() const noexcept;
  Outcome sync(SyncPoint point, std::chrono::milliseconds timeout = std::chrono::seconds(30)) const noexcept;

 private:
  friend struct detail::Access;
  explicit Client(std::shared_ptr<detail::Connection> connection) noexcept
      : connection_(std::move(connection)) {}
  std::shared_ptr<detail::Connection> connection_;
};

}  // namespace allot
