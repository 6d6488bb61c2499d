// What a container does to a process. Each change lasts for the process's life, so make it in a Child.
#pragma once

#include "tests/system/library/support.hpp"

#include <sched.h>

namespace allot::harness {

// Why the kernel will not give this user these namespaces (CLONE_NEW*), if so.
std::optional<std::string> namespaces_refused(int kinds);
// Anyone but root gets a user namespace as well. PID and time namespaces take in only later children.
void enter_namespaces(int kinds);

// In a mount namespace of this process's own.
class Tmpfs {
 public:
  Tmpfs(Path where, const std::string& size);
  Tmpfs(const Tmpfs&) = delete;
  Tmpfs& operator=(const Tmpfs&) = delete;
  ~Tmpfs();

 private:
  Path where_;
};

// Seccomp filters, which later children inherit.
void fail_system_call(int number, int error);
void allow_only_exit();

// Lets a system call of this thread's later children through until it is told otherwise.
class SystemCallGate {
 public:
  explicit SystemCallGate(int number);
  void fail_with(int error) { error_ = error; }
  [[nodiscard]] int failures() const { return failures_; }

 private:
  void answer_a_call();

  shm::Descriptor listener_;
  std::atomic<int> error_ = 0;
  std::atomic<int> failures_ = 0;
  std::jthread thread_;
};

}  // namespace allot::harness
