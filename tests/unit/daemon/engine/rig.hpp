// The real engine and the real operations on one thread, under a clock that the test moves.
#pragma once

#include <gmock/gmock.h>

#include "daemon/engine/engine.hpp"
#include "shm/ops/reserve.hpp"
#include "tests/unit/daemon/engine/private_memory.hpp"
#include "tests/unit/ledger/log/crashable_disk.hpp"

namespace allot::engine {

using namespace std::chrono_literals;
using shm::ResultCode;

struct Ask {
  std::string quota;
  std::uint64_t amount;
};

struct AskOptions {
  std::chrono::milliseconds ttl = 1h;
  std::string key;
  std::chrono::milliseconds clock_error{};  // of the caller's reading
  unsigned thread = 0;                      // also its processor
};

struct Answer {
  ResultCode code;
  shm::HoldId id{};
  std::string refuser;
  std::optional<std::uint64_t> retry_after_us;

  explicit operator bool() const { return code == ResultCode::ok; }
};

class Rig : private Host {
 public:
  static constexpr unsigned kThreads = 8;

  // `config` gets small sizes unless it has a [segment] section. The ledger is on `disk()` unless one is
  // given.
  explicit Rig(const std::string& config, std::string_view wall_time = "2028-01-10T12:00:00Z",
               log::Disk* real_disk = nullptr, std::string ledger_dir = "/ledger");

  Answer reserve(const std::vector<Ask>& asks, const AskOptions& options = {});
  Answer reserve(const std::string& quota, std::uint64_t amount, const AskOptions& options = {}) {
    return reserve({{quota, amount}}, options);
  }
  ResultCode commit(const Answer& hold, const std::vector<std::uint64_t>& amounts = {});
  ResultCode release(const Answer& hold);
  ResultCode consume(const std::string& quota, std::uint64_t amount, const AskOptions& options = {});
  Adjustments::Freed free(const std::string& quota, std::uint64_t amount, std::string_view key = {});
  shm::LevelUsage standing(const std::string& quota);
  std::uint64_t committed(const std::string& quota) { return standing(quota).committed; }
  const shm::Record& record(const std::string& quota) { return segment_->records[demand({quota, 0}).quota]; }

  // Takes a place in the queue, as a reserve with a timeout does before it sleeps.
  void join_queue(unsigned thread, const Ask& ask);
  bool is_called(unsigned thread) { return waiter(thread).turn.load() == shm::Turn::called; }
  // The reserve that the thread makes once it is called. It leaves the queue.
  Answer take_turn(unsigned thread);
  shm::Waiter& waiter(unsigned thread) { return writer(thread).journal().waiter; }
  void kill_thread(unsigned thread) { dead_sessions_.insert(thread + 1); }

  // Rounds until the engine has nothing left to do, and all is durable.
  void settle();
  // Time passes while the daemon does not run.
  void skip(std::chrono::microseconds span) { monotonic_ns_ += span.count() * 1000; }
  void pass(std::chrono::microseconds span) {
    skip(span);
    settle();
  }
  void step_wall_clock(std::chrono::milliseconds step) { wall_less_monotonic_ms_ += step.count(); }
  [[nodiscard]] std::int64_t wall_ms() override {
    return monotonic_ns_ / 1'000'000 + wall_less_monotonic_ms_;
  }

  std::optional<std::string> reload(const std::string& config);
  void crash_and_restart();                                 // the segment survives
  void stop_and_start(std::chrono::milliseconds downtime);  // on a new segment
  void lose_power();

  // With their tickets, for a test to answer.
  std::deque<std::pair<lending::Report, std::uint64_t>> reports;
  // Runs while a reserve waits for the daemon.
  std::function<void()> meanwhile = [] {};

  Engine& engine() { return *engine_; }
  // "name:percent" for each threshold that the ledger announces, in its order.
  std::vector<std::string> raised_thresholds();
  const Tally& tally() const { return tally_; }
  log::Disk& disk() { return disk_; }
  const std::string& ledger_dir() const { return ledger_dir_; }

 private:
  using Operate = decltype(shm::try_reserve);

  std::int64_t monotonic_ns() override { return monotonic_ns_; }
  std::uint64_t random() override { return random_(); }
  std::uint64_t default_memory() override { return 256 << 20; }
  void ask_lender(config::Scope /*scope*/, lending::Report report, std::uint64_t ticket) override {
    reports.emplace_back(std::move(report), ticket);
  }
  bool session_lives(std::uint32_t session) override { return !dead_sessions_.contains(session); }

  void start(Engine::Start start);
  shm::JournalWriter& writer(unsigned thread);
  shm::Now now(std::chrono::milliseconds error = {}) const;
  ResultCode resolve(const Ask& ask, shm::BoundDemand& demand);
  shm::BoundDemand demand(const Ask& ask);
  Answer call(Operate& operate, const std::vector<Ask>& asks, const AskOptions& options);
  Answer attempt(Operate& operate, std::span<const shm::BoundDemand> demands, const AskOptions& options);
  ResultCode end(const Answer& hold, shm::SlotState state, std::span<const std::uint64_t> amounts);

  std::int64_t monotonic_ns_ = 1'000'000'000;
  std::int64_t wall_less_monotonic_ms_;
  std::mt19937_64 random_{1};
  std::set<std::uint32_t> dead_sessions_;
  std::shared_ptr<const config::Config> config_;
  log::CrashableDisk memory_disk_;
  log::Disk& disk_;
  std::string ledger_dir_;
  Tally tally_;
  std::optional<Recorder> recorder_;
  std::optional<PrivateMemory> memory_;
  std::optional<shm::Segment> segment_;
  std::optional<Engine> engine_;
  std::array<std::optional<shm::JournalWriter>, kThreads> journals_;
  std::array<Ask, kThreads> awaited_;
  std::uint64_t tickets_ = 0;
};

// A [[quota]] section. `keys` are separated by semicolons.
std::string quota(const std::string& name, std::string keys);

}  // namespace allot::engine
