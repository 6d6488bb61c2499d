// The real engine, driven as daemon/runtime/core.cpp and the control socket drive it.
#pragma once

#include "daemon/engine/engine.hpp"
#include "tests/sim/actor.hpp"
#include "tests/sim/oracle.hpp"

namespace allot::sim {

class World;

class Daemon {
 public:
  Daemon(World& world, const Configs& configs);

  // The fiber's body. It naps after each round.
  void run();
  // After its fiber has ended or was killed.
  void bury();

  // A request that finds no daemon is dropped, as is one that a daemon dies with.
  void request(const Step& step);
  void post(std::function<void(engine::Engine&)> task);
  void charge_late(Hold& hold, std::uint64_t amount);

  // Null unless it is serving.
  [[nodiscard]] engine::Engine* engine() const { return serving_ ? engine_.get() : nullptr; }
  [[nodiscard]] bool has_requests() const { return !tasks_.empty() || rebuild_ || stopping_; }
  [[nodiscard]] std::uint64_t repairs() const { return tally_.repairs; }
  [[nodiscard]] std::uint64_t takeovers() const { return tally_.takeovers; }

  Actor actor;

 private:
  using Task = std::function<void()>;

  void hand_back_lent_quotas();
  void serve();
  bool take_up_segment();
  [[nodiscard]] shm::Geometry geometry() const;
  void build_segment();
  void start_engine(Memory& memory, engine::Engine::Start start);
  void post_after_drain(Task task);
  void free(const Step& step);
  void set_limit(const Step& step);
  void reload();
  [[nodiscard]] const config::Config& config() const { return *configs_[config_]; }

  World& world_;
  Machine& machine_;
  Oracle& oracle_;
  const Configs& configs_;
  std::size_t config_ = 0;  // the one in the file, which a restart reads
  engine::Tally tally_;
  std::optional<engine::Recorder> recorder_;
  std::unique_ptr<engine::Engine> engine_;
  Memory* signed_ = nullptr;  // whose life sign the kernel marks at this daemon's death
  std::deque<Task> tasks_;
  bool serving_ = false;
  bool rebuild_ = false;
  bool stopping_ = false;
};

}  // namespace allot::sim
