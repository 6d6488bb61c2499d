// Child processes that cannot outlive their parent.
#pragma once

#include <sys/types.h>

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

}  // namespace allot::cli
