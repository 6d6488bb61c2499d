// A client process. It makes its calls through the real library; process.cpp stands in for what lies below
// that.
#pragma once

#include "client/src/process_state.hpp"
#include "tests/sim/actor.hpp"
#include "tests/sim/oracle.hpp"

namespace allot::sim {

class World;

// What dies with a process.
struct Process {
  detail::ProcessState state;
  detail::ThreadLocals thread;
  detail::ThreadState* last_thread_state = nullptr;  // while another actor runs
  std::vector<Memory*> files;                        // by descriptor
  std::vector<std::uint32_t> sessions;
  std::optional<allot::Client> library;
  std::map<std::string, Quota> quotas;
  std::vector<Demand> demands;
  std::vector<std::uint64_t> amounts;
  std::uint64_t decided_at = 0;  // the moment of its last grant or settlement
};

class Client {
 public:
  Client(World& world, std::size_t index);
  // The one whose code is running, or null.
  static Client* current();

  void assign(Script script);
  [[nodiscard]] bool finished() const { return !actor.alive() && next_ == script_.size(); }
  // A process that follows a killed one goes on with the next step.
  void resume();
  // Wherever it stands, or after it has ended.
  void kill();

  World& world;
  Actor actor;
  Call& call;
  std::optional<Process> process;
  const Step* step = nullptr;     // the one being performed
  const Hold* decided = nullptr;  // by any attempt of that step
  Status last_status{};           // of a reserve

 private:
  void run();
  void perform();
  bool connect();
  const Quota& quota(const std::string& name);
  [[nodiscard]] std::string key_text() const;
  void reserve();
  void look_up();
  void end();
  Outcome spend_or_report(allot::Hold& hold, const Hold& truth);
  void sync();
  void end_thread();

  Machine& machine_;
  Oracle& oracle_;
  Script script_;
  std::size_t next_ = 0;
  std::vector<shm::HoldId> own_holds_;
};

}  // namespace allot::sim
