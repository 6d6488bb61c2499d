#include "tests/system/storm/keeper.hpp"

#include "tests/system/storm/worker.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <functional>

namespace allot::storm {
namespace {

using namespace std::chrono_literals;

pid_t fork_to(Board& board, const std::function<void()>& body) {
  const pid_t pid = fork();
  if (pid < 0) throw std::system_error(errno, std::generic_category(), "fork");
  if (pid > 0) return pid;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    body();
  } catch (const std::exception& error) {
    board.fault(error.what());
  }
  _exit(0);
}

// A timer's interrupt finds the process running, at any instruction. A signal from another process would
// mostly find it waiting for a core.
void die_after(std::chrono::nanoseconds span) {
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = SIGKILL;
  timer_t timer{};
  const itimerspec once{.it_value = {.tv_nsec = span.count()}};
  if (timer_create(CLOCK_MONOTONIC, &event, &timer) != 0 || timer_settime(timer, 0, &once, nullptr) != 0)
    throw std::system_error(errno, std::generic_category(), "timer");
}

class Keeper {
 public:
  Keeper(Board& board, unsigned seat, const std::string& socket, std::uint64_t seed)
      : board_(board),
        seat_(board.seats[seat]),
        socket_(socket),
        dice_(seed),
        is_brief_(seat < Board::kShortLivedSeats) {}

  void run() {
    while (!board_.is_over) {
      const pid_t client = start_client();
      is_brief_ ? await_death(client) : pause_again_and_again(client);
      bury(client);
      keep_still();
    }
    // A worker's first act is to settle.
    const Worker last(board_, seat_, socket_, dice_.seed());
  }

 private:
  pid_t start_client() {
    const bool may_die_attaching = dice_.one_in(10);
    const std::chrono::microseconds life = dice_.up_to(dice_.one_in(4) ? 2ms : 600us);
    return fork_to(board_, [&, seed = dice_.seed()] {
      if (is_brief_ && may_die_attaching) die_after(life);
      Worker worker(board_, seat_, socket_, seed);
      seat_.is_working = true;
      if (is_brief_ && !may_die_attaching) die_after(life);
      for (;;) worker.do_something();
    });
  }

  [[nodiscard]] bool is_called_off() const { return board_.hold_still || board_.is_over; }

  void await_death(pid_t client) const {
    pollfd death{.fd = static_cast<int>(syscall(SYS_pidfd_open, client, 0)), .events = POLLIN};
    while (poll(&death, 1, 10) == 0 && !is_called_off()) {
    }
    close(death.fd);
  }

  // Such a client lives through many daemons. It is mostly stopped, often for longer than a takeover takes.
  void pause_again_and_again(pid_t client) {
    for (;;) {
      dice_.sleep_up_to(6ms);
      kill(client, SIGSTOP);
      siginfo_t change{};
      waitid(P_PID, client, &change, WSTOPPED | WEXITED | WNOWAIT);
      ++board_.client_pauses;
      dice_.sleep_up_to(dice_.one_in(20) ? 300ms : 50ms);
      keep_still();
      if (change.si_code != CLD_STOPPED || board_.is_over || dice_.one_in(200)) return;
      kill(client, SIGCONT);
    }
  }

  void bury(pid_t client) {
    kill(client, SIGKILL);
    int status = 0;
    waitpid(client, &status, 0);
    if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGKILL)
      board_.fault(fmt::format("a client ended by itself, with wait status {:#x}", status));
    ++board_.client_kills;
    if (seat_.is_working.exchange(false)) ++board_.client_kills_at_work;
  }

  void keep_still() {
    while (board_.hold_still) {
      seat_.is_still = true;
      std::this_thread::sleep_for(1ms);
    }
    seat_.is_still = false;
  }

  Board& board_;
  Seat& seat_;
  const std::string& socket_;
  Dice dice_;
  bool is_brief_;
};

}  // namespace

pid_t start_keeper(Board& board, unsigned seat, const std::string& socket, std::uint64_t seed) {
  return fork_to(board, [&] { Keeper(board, seat, socket, seed).run(); });
}

}  // namespace allot::storm
