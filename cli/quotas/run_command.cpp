// `allot run` is three processes: the wrapper that the user started, a keeper that owns the hold, and the
// job. Wrapper and keeper both adopt orphans, so whichever of them is killed, the other ends all of the job.
// A job with no terminal to share gets its own process group, which the kernel ends if both are killed.
#include "base/text/printable.hpp"
#include "base/text/units.hpp"
#include "cli/common/arguments.hpp"
#include "cli/common/commands.hpp"
#include "cli/quotas/descendants.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

namespace allot::cli {
namespace {

using RunClock = std::chrono::steady_clock;
constexpr std::chrono::seconds kStragglersGrace{1};

struct RunArgs {
  std::vector<std::string> pairs;
  std::optional<std::string> wait;
  std::string ttl = "1m";
  bool commit = false;
};

sigset_t watched_signals() {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal :
       {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH, SIGPWR})
    sigaddset(&set, signal);
  for (int signal = SIGRTMIN; signal <= SIGRTMAX; ++signal) sigaddset(&set, signal);
  return set;
}

bool has_terminal() {
  const int terminal = open("/dev/tty", O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  return terminal >= 0 && close(terminal) == 0;
}

struct Child {
  pid_t pid;
  pid_t group = 0;  // if it has one of its own, which then gets each request to stop
  bool was_interrupted = false;
};

// Waits a while, passing a signal on to `child`. Gives its wait status once it has ended.
std::optional<int> watch_child(Child& child, std::chrono::milliseconds timeout) {
  const sigset_t signals = watched_signals();
  const timespec wait{timeout.count() / 1000, timeout.count() % 1000 * 1'000'000};
  siginfo_t info{};
  const int signal = sigtimedwait(&signals, &info, &wait);
  // The terminal sends its keys to the whole process group, so the job has these already.
  const bool typed =
      info.si_code == SI_KERNEL && (signal == SIGINT || signal == SIGQUIT || signal == SIGWINCH);
  const bool to_group =
      (signal == SIGINT || signal == SIGQUIT || signal == SIGTERM) && getpgid(child.pid) == child.group;
  if (signal > 0 && signal != SIGCHLD && !typed) kill(to_group ? -child.group : child.pid, signal);
  child.was_interrupted |= typed && signal == SIGINT;
  std::optional<int> ended;
  reap_children([&](pid_t pid, int status) {
    if (pid == child.pid) ended = status;
  });
  return ended;
}

// A shell breaks off its script after Ctrl-C only if its child died of it.
void die_of_interrupt() {
  sigset_t interrupt;
  sigemptyset(&interrupt);
  sigaddset(&interrupt, SIGINT);
  std::raise(SIGINT);
  sigprocmask(SIG_UNBLOCK, &interrupt, nullptr);
}

int shell_code(int wait_status) {
  return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

class Keeper {
 public:
  Keeper(CommandContext& context, const RunArgs& args)
      : context_(context),
        request_(call_in(context, args.pairs)),
        ttl_(checked_ttl(args.ttl)),
        wait_(args.wait ? text::parse_duration(*args.wait) : kMaxTtl),
        commit_(args.commit) {
    sigprocmask(SIG_SETMASK, nullptr, &users_mask_);
  }

  // Until the job starts, any signal or the wrapper's death simply ends this process, and so its wait.
  int run() {
    sigprocmask(SIG_SETMASK, &users_mask_, nullptr);
    prctl(PR_SET_NAME, "quota-keeper");  // so that killing by the program's name leaves one to clean up
    const Client client = context_.connect(context_.locate(request_.names, CommandContext::Intent::spend));
    Result<Hold> hold = request_.reserve(client, {.ttl = ttl_, .wait = wait_, .bind_to_process = true});
    if (!hold) context_.refuse(hold.error(), request_);
    const int code = keep(client, *hold, start_job());
    end_descendants(getppid() == wrapper_ ? kStragglersGrace : std::chrono::seconds(0));
    const Outcome outcome = commit_ && started_ ? hold->commit() : hold->release();
    if (!outcome || !client.sync(std::chrono::seconds(5))) {
      fmt::print(stderr, "allot: the daemon did not confirm the end of hold {}\n", hold->id());
    }
    return code;
  }

 private:
  Child start_job() {
    const sigset_t signals = watched_signals();
    sigprocmask(SIG_BLOCK, &signals, nullptr);
    prctl(PR_SET_PDEATHSIG, SIGCHLD);
    adopt_orphans();
    // Only a failed exec writes to it; a good one closes it.
    std::array<int, 2> failure{};
    if (pipe2(failure.data(), O_CLOEXEC) != 0)
      throw std::system_error(errno, std::generic_category(), "pipe");
    const pid_t group = has_terminal() ? 0 : make_process_group();
    const DeathPact pact;
    const pid_t job = start_child([&] {
      if (group != 0 && setpgid(0, group) == 0) pact.bind(group);
      become_job();
      return write(failure[1], "!", 1) == 1 ? kExitNeverStarted : EXIT_FAILURE;
    });
    // A kill or stop of the wrapper's group must miss us.
    setpgid(0, 0);
    std::signal(SIGTTOU, SIG_IGN);
    std::signal(SIGPIPE, SIG_IGN);
    close(failure[1]);
    char byte = 0;
    started_ = read(failure[0], &byte, 1) == 0;
    close(failure[0]);
    return {job, group};
  }

  // Returns only if it cannot.
  void become_job() {
    std::vector<char*> argv(context_.job.size() + 1);
    std::ranges::transform(context_.job, argv.begin(), [](std::string& word) { return word.data(); });
    sigprocmask(SIG_SETMASK, &users_mask_, nullptr);
    execvp(argv[0], argv.data());
    const std::string reason = std::strerror(errno);
    context_.report_failure(
        {{"status", "invalid"}, {"message", fmt::format("cannot run {}: {}", text::quote(argv[0]), reason)}});
  }

  int keep(const Client& client, Hold& hold, Child job) {
    const auto interval = std::max(ttl_ / 4, std::chrono::milliseconds(1));
    for (auto renewal = RunClock::now() + interval; getppid() == wrapper_;) {
      const auto left = std::chrono::ceil<std::chrono::milliseconds>(renewal - RunClock::now());
      if (const auto status = watch_child(job, std::max(left, std::chrono::milliseconds(0))))
        return shell_code(*status);
      if (RunClock::now() < renewal) continue;
      if (!renew(client, hold)) break;
      renewal = RunClock::now() + interval;
    }
    return 128 + SIGKILL;
  }

  // False if the job must stop, since it is no longer counted.
  bool renew(const Client& client, Hold& hold) const {
    const auto may_pass = [](Status status) {
      return status == Status::unavailable || status == Status::busy;
    };
    Status status = hold.extend(ttl_).status();
    if (status == Status::expired || status == Status::unknown_reservation) {
      Result<Hold> again = request_.reserve(client, {.ttl = ttl_, .bind_to_process = true});
      status = again.status();
      if (again) hold = std::move(*again);
    }
    if (status == Status::ok || may_pass(status)) return true;
    fmt::print(stderr, "allot: hold {} is lost ({}); ending the command\n", hold.id(), to_string(status));
    return false;
  }

  CommandContext& context_;
  orders::Call request_;
  std::chrono::milliseconds ttl_;
  std::chrono::milliseconds wait_;
  bool commit_;
  bool started_ = false;
  pid_t wrapper_ = getpid();
  sigset_t users_mask_{};
};

int run_job(CommandContext& context, const RunArgs& args) {
  if (context.job.empty())
    throw text::BadInput("put the command after `--`: allot run QUOTA AMOUNT -- COMMAND...");
  Keeper keeper(context, args);
  hold_child_signals();
  const sigset_t signals = watched_signals();
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  adopt_orphans();
  Child child{start_child([&] {
    int code = kExitNeverStarted;
    context.guard([&] { return code = keeper.run(); });
    return code;
  })};
  std::optional<int> status;
  while (!status) status = watch_child(child, std::chrono::hours(1));
  if (child.was_interrupted && shell_code(*status) == 128 + SIGINT) die_of_interrupt();
  if (WIFEXITED(*status)) return WEXITSTATUS(*status);
  // Once the job has started, the keeper takes the signals that we pass on without dying.
  if (sigismember(&signals, WTERMSIG(*status)) == 1) return kExitNeverStarted;
  end_descendants(std::chrono::seconds(0));
  return shell_code(*status);
}

}  // namespace

void add_run_command(Commands& commands) {
  auto [app, args] = commands.add("run", "Hold quota for as long as a command lives", run_job);
  app.add_option("PAIRS", args.pairs, "QUOTA AMOUNT [QUOTA AMOUNT]... -- COMMAND...")->required();
  app.add_option("--wait", args.wait, "How long to queue for room; by default as long as it takes");
  app.add_option("--ttl", args.ttl, "The hold's TTL, renewed while the command lives")->capture_default_str();
  app.add_flag("--commit", args.commit, "Spend the units at the end, instead of giving them back");
  app.footer(
      "Signals are passed on, and whatever the command leaves running is ended with it.\n"
      "Exits with the command's code, or 125 if it never started.\n"
      "Example: allot run jobs 1 memory 4GiB -- make test");
}

}  // namespace allot::cli
