#include "tests/system/library/sandbox.hpp"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

namespace allot::harness {
namespace {

void require_success(int result, const char* call) {
  if (result != 0) throw std::system_error(errno, std::generic_category(), call);
}

int filter_system_calls(int number, std::uint32_t action, std::uint32_t otherwise, unsigned flags = 0) {
  std::array<sock_filter, 4> steps{{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, static_cast<std::uint32_t>(number), 0, 1),
      BPF_STMT(BPF_RET | BPF_K, action),
      BPF_STMT(BPF_RET | BPF_K, otherwise),
  }};
  const sock_fprog program{steps.size(), steps.data()};
  require_success(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "no_new_privs");
  const auto result = static_cast<int>(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program));
  require_success(std::min(result, 0), "seccomp");
  return result;
}

}  // namespace

std::optional<std::string> namespaces_refused(int kinds) {
  const int error = Child([kinds] {
                      try {
                        enter_namespaces(kinds);
                      } catch (const std::exception&) {
                        _exit(errno);
                      }
                      _exit(0);
                    }).wait();
  if (error == 0) return std::nullopt;
  return "the kernel refuses these namespaces here: " + std::generic_category().message(error);
}

void enter_namespaces(int kinds) {
  const std::string user = std::to_string(geteuid());
  const std::string group = std::to_string(getegid());
  require_success(unshare(user == "0" ? kinds : kinds | CLONE_NEWUSER), "unshare");
  if (user != "0") {
    write_file("/proc/self/setgroups", "deny");
    write_file("/proc/self/uid_map", user + " " + user + " 1");
    write_file("/proc/self/gid_map", group + " " + group + " 1");
  }
  if ((kinds & CLONE_NEWNS) != 0)
    require_success(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), "making mounts private");
}

Tmpfs::Tmpfs(Path where, const std::string& size) : where_(std::move(where)) {
  require_success(mount("tmpfs", where_.c_str(), "tmpfs", 0, ("size=" + size).c_str()), "mount");
}

Tmpfs::~Tmpfs() { umount2(where_.c_str(), MNT_DETACH); }

void fail_system_call(int number, int error) {
  filter_system_calls(number, SECCOMP_RET_ERRNO | static_cast<std::uint32_t>(error), SECCOMP_RET_ALLOW);
}

void allow_only_exit() { filter_system_calls(SYS_exit_group, SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS); }

SystemCallGate::SystemCallGate(int number)
    : listener_(filter_system_calls(number, SECCOMP_RET_USER_NOTIF, SECCOMP_RET_ALLOW,
                                    SECCOMP_FILTER_FLAG_NEW_LISTENER)),
      thread_([this](const std::stop_token& stop) {
        while (!stop.stop_requested()) answer_a_call();
      }) {}

void SystemCallGate::answer_a_call() {
  pollfd waiting{.fd = listener_.get(), .events = POLLIN};
  seccomp_notif call{};
  if (poll(&waiting, 1, 10) != 1 || ioctl(listener_.get(), SECCOMP_IOCTL_NOTIF_RECV, &call) != 0) return;
  seccomp_notif_resp answer{.id = call.id, .error = -error_};
  if (answer.error == 0) answer.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
  failures_ += answer.error == 0 ? 0 : 1;
  ioctl(listener_.get(), SECCOMP_IOCTL_NOTIF_SEND, &answer);
}

}  // namespace allot::harness
