// Child processes that cannot outlive their parent.
#pragma once

#include <sys/types.h>

#include <array>
#include <chrono>
#include <functional>

namespace allot::cli {

// Forks a child that exits with what `body` returns, and is killed if this process dies.
pid_t start_child(const std::function<int()>& body);

// Keeps SIGCHLD pending until it is awaited, so that none is missed. Call it before starting children.
void hold_child_signals();
void await_child_signal(std::chrono::milliseconds timeout);

// Collects the children that have ended. Returns whether any still live.
bool reap_children(const std::function<void(pid_t, int wait_status)>& on_ended = {});

// Makes orphaned descendants children of this process, whatever group or session they have moved to.
void adopt_orphans();
// Returns once no descendant is left. They get SIGTERM, and after `grace` SIGKILL. Needs adopt_orphans.
void end_descendants(std::chrono::milliseconds grace);

// A group that children may join until the next reap_children. None leads it, so setsid works for all.
pid_t make_process_group();

// Has the kernel kill a process group when the process that made this ends, even by SIGKILL.
//
// It is a pipe that stays open for good, whose two ends are set to send that group SIGKILL on any event. As
// the kernel closes the first, the other hears of it.
class DeathPact {
 public:
  DeathPact();
  // A child may call it, before its exec.
  void bind(pid_t group) const;

 private:
  std::array<int, 2> ends_{};
};

}  // namespace allot::cli
