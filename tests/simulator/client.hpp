// A client process. It runs the real operations, and tries again as liballot does.
#pragma once

#include "tests/simulator/actor.hpp"
#include "tests/simulator/oracle.hpp"

namespace allot::sim {

class World;

class Client {
 public:
  Client(World& world, std::size_t index);

  void assign(Script script);
  [[nodiscard]] bool finished() const { return !actor.alive() && next_ == script_.size(); }
  // The fiber's body. A process that follows a killed one goes on with the next step.
  void run();
  // After its fiber has ended or was killed.
  void bury();

  Actor actor;
  Call& call;
  shm::Verdict last_verdict{};  // of a reserve

 private:
  struct Binding {
    std::uint32_t quota = shm::kNone;
    std::uint32_t serial = 0;
  };

  void perform(const Step& step);
  void reserve(const Step& step);
  shm::Verdict attempt_reserve(const Step& step, bool called);
  shm::Verdict attempt_bound(const Step& step, bool called);
  shm::Verdict try_reserve(bool is_short, const shm::Terms& terms, shm::Now now);
  shm::Verdict resolve(const std::string& name);
  void ask_for_room(shm::Verdict verdict);
  bool await_turn(std::uint64_t ticket);
  void leave_queue();

  void end(const Step& step);
  shm::Verdict attempt_end(const Step& step, const Hold& hold, shm::Ended& ended);
  void sync();

  bool attach();
  void detach();
  bool claim_lane();
  void give_lane_back();
  [[nodiscard]] bool was_revoked() const;
  [[nodiscard]] bool is_defunct() const;
  [[nodiscard]] const shm::Segment& segment() const { return memory_->segment; }

  World& world_;
  Machine& machine_;
  Oracle& oracle_;
  Script script_;
  std::size_t next_ = 0;
  std::vector<shm::HoldId> own_holds_;

  // These die with the process.
  Memory* memory_ = nullptr;
  std::uint32_t session_ = 0;
  std::optional<shm::Journal> journal_;
  std::map<std::string, Binding> bindings_;
  std::vector<shm::Demand> demands_;
  shm::Attempt attempt_;
  bool queued_ = false;
  bool was_refused_ = false;
  bool short_way_ = false;  // for the first attempt of a call
};

}  // namespace allot::sim
