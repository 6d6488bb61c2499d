#include "bench/speed/driver.hpp"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <ctime>
#include <deque>

#include "bench/speed/calls.hpp"

namespace allot::bench {
namespace {

struct StepResult {
  Clock::time_point ended;
  double cpu_seconds;
  std::uint64_t committed;
  std::array<char, 400> error;
};

// A client process. It warms up, runs and finishes, and waits for the parent's word between those steps.
class Worker {
 public:
  Worker(const Workload& workload, const Address& address, std::uint64_t calls, std::uint32_t seed) {
    std::array<int, 2> ends{};
    require(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) == 0, "cannot make a socket");
    pid_ = fork();
    require(pid_ >= 0, "cannot fork");
    channel_ = ends[pid_ == 0 ? 1 : 0];
    close(ends[pid_ == 0 ? 0 : 1]);
    if (pid_ > 0) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    try {
      work(workload, address, calls, seed);
    } catch (const std::exception& error) {
      StepResult result{};
      std::snprintf(result.error.data(), result.error.size(), "%s", error.what());
      send(channel_, &result, sizeof result, MSG_NOSIGNAL);
    }
    _exit(0);
  }
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
    close(channel_);
  }

  void start_step() const { require(send(channel_, "", 1, MSG_NOSIGNAL) == 1, "a client has died"); }
  StepResult await_step() const {
    StepResult result{};
    require(recv(channel_, &result, sizeof result, 0) == sizeof result, "a client has died");
    require(result.error[0] == '\0', result.error.data());
    return result;
  }

 private:
  void work(const Workload& workload, const Address& address, std::uint64_t calls, std::uint32_t seed) const {
    const std::vector<Draw> draws = draw_calls(calls + warm_up_for(calls), seed);
    const std::unique_ptr<Caller> caller = workload.connect(address);
    caller->run(Draws(draws).subspan(calls));
    caller->sync();
    end_step({});
    const double before = cpu_seconds(getpid());
    caller->run(Draws(draws).first(calls));
    caller->sync();
    end_step({.ended = Clock::now(), .cpu_seconds = cpu_seconds(getpid()) - before});
    const std::uint64_t committed = caller->finish();
    caller->sync();
    end_step({.committed = committed});
  }
  void end_step(const StepResult& result) const {
    char word = 0;
    require(send(channel_, &result, sizeof result, MSG_NOSIGNAL) > 0 && recv(channel_, &word, 1, 0) == 1,
            "the parent has gone");
  }

  pid_t pid_;
  int channel_;
};

// The latest end, and the sum of each other figure.
StepResult run_step(const std::deque<Worker>& workers) {
  for (const Worker& worker : workers) worker.start_step();
  StepResult all{};
  for (const Worker& worker : workers) {
    const StepResult one = worker.await_step();
    all.ended = std::max(all.ended, one.ended);
    all.cpu_seconds += one.cpu_seconds;
    all.committed += one.committed;
  }
  return all;
}

// A question about usage makes the daemon roll up every commit first.
void roll_up(const Allotd& daemon) {
  const std::time_t now = std::time(nullptr);
  std::array<char, 16> month{};
  std::strftime(month.data(), month.size(), "%Y-%m", std::gmtime(&now));
  daemon.command({"usage", tenant_name(0), month.data()});
}

auto today() { return std::chrono::floor<std::chrono::days>(std::chrono::system_clock::now()); }

}  // namespace

Figures measure(const Workload& workload) {
  const auto first_day = today();
  const Allotd daemon(workload.deployment);
  const std::uint64_t each = scaled(workload.calls / workload.processes);
  const auto calls = static_cast<double>(each * workload.processes);
  std::deque<Worker> workers;
  for (std::uint32_t seed = 1; seed <= workload.processes; ++seed)
    workers.emplace_back(workload, daemon.address(), each, seed).await_step();
  if (workload.metered) roll_up(daemon);

  const double bytes_before = daemon.ledger_bytes();
  const double cpu_before = cpu_seconds(daemon.pid());
  const Clock::time_point start = Clock::now();
  const StepResult run = run_step(workers);
  const double cpu_after = cpu_seconds(daemon.pid());
  Figures figures = rate_of(each * workload.processes, run.ended - start);
  figures["client_ns"] = 1e9 * run.cpu_seconds / calls;
  figures["daemon_ns"] = 1e9 * (cpu_after - cpu_before) / calls;
  figures["ledger_bytes"] = (daemon.ledger_bytes() - bytes_before) / calls;
  if (workload.metered) {
    roll_up(daemon);
    figures["roll_up_ns"] = 1e9 * (cpu_seconds(daemon.pid()) - cpu_after) / calls;
  }

  const std::uint64_t committed = run_step(workers).committed;
  if (!workload.pool.empty()) {
    const Client client = connect(daemon.address());
    const Usage usage = granted(client.query(client.quota(workload.pool)));
    require(usage.reserved == 0 && (usage.committed == committed || today() != first_day),
            "the pool does not show what the clients committed");
  }
  return figures;
}

}  // namespace allot::bench
