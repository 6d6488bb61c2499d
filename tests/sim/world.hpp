// One run: a daemon, some clients and the oracle on one machine, under one schedule.
#pragma once

#include "tests/sim/client.hpp"
#include "tests/sim/daemon.hpp"
#include "tests/sim/lender.hpp"
#include "tests/sim/search.hpp"

namespace allot::sim {

inline constexpr std::size_t kDaemon = 0;  // among the actors; the clients follow
inline constexpr std::size_t kClients = 3;
inline constexpr std::size_t kActors = kClients + 1;
inline constexpr std::uint64_t kLongTtlMs = 4000;

// A scenario with its configs parsed, which all of its runs share.
struct Stage {
  Stage(const Scenario& scenario, const Options& options);

  const Scenario& scenario;
  const Options& options;
  Configs configs;
  std::set<std::string> names;
};

struct Access {
  std::size_t actor;
  Place place;
  bool writes;
};

class Schedule {
 public:
  virtual ~Schedule() = default;
  // Before each shared access: whether the actor stops short of it.
  virtual bool interrupts(const Access& access) = 0;
  // Who runs next, once an actor has been interrupted, napped or ended. It may strike faults first.
  virtual std::size_t choose() = 0;
};

class World {
 public:
  // Starts the daemon and runs the prologue. `label` says how to replay the run.
  World(const Stage& stage, std::uint64_t seed, std::string label, Marks& marks);
  World(const World&) = delete;
  World& operator=(const World&) = delete;
  ~World();

  // Until the clients have finished; then it lets all come to rest. Returns what went wrong, if anything.
  std::string run(Schedule& schedule);

  // For schedules. An actor that was killed starts again when it is next chosen.
  [[nodiscard]] bool can_run(std::size_t actor) const {
    return actor == kDaemon || !clients[actor - 1].finished();
  }
  void kill(std::size_t actor);
  void lose_power();
  void note(std::string_view event) const;
  void add_to(Findings& findings) const;

  // For actors.
  void nap();
  void begin_operation() { accesses_alone_ = 0; }
  [[nodiscard]] bool ran_alone_since(std::uint64_t moment) const { return resumed_at_ < moment; }
  void on_access(const void* address, bool writes);

  const Stage& stage;
  Machine machine;
  Oracle oracle;
  Daemon daemon;
  Lender lender;
  std::deque<Client> clients;
  std::vector<shm::HoldId> known_holds;

 private:
  struct Store {
    shm::Journal* journal = nullptr;
    std::uint64_t open = 0;
  };

  Actor& actor_at(std::size_t actor) { return actor == kDaemon ? daemon.actor : clients[actor - 1].actor; }
  [[nodiscard]] bool failed() const { return !oracle.failure().empty(); }
  void resume(std::size_t actor);
  void interrupt();
  void show_hidden_store(std::size_t actor);
  void bury(std::size_t actor);
  void bring_versions_near_their_wrap();

  void come_to_rest();
  void run_until_quiet();
  bool is_quiet();
  void check_counters();
  void check_nothing_is_leaked();
  void check_lent_quotas();
  void probe();
  Status reserve_alone(const std::string& name, std::uint64_t amount);

  std::string label_;
  Schedule* schedule_ = nullptr;
  std::size_t running_ = kDaemon;
  std::uint64_t accesses_alone_ = 0;
  Store buffered_;  // with the value that it replaced
  std::array<Store, kActors> hidden_;
  std::uint64_t resumed_at_ = 0;
  std::uint64_t fingerprint_ = 0;
};

}  // namespace allot::sim
