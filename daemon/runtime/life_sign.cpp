#include "daemon/runtime/life_sign.hpp"

#include <sys/syscall.h>
#include <unistd.h>

namespace allot::core {

LifeSign::LifeSign(shm::Header& header) : word_(header.daemon_thread) {
  head_.list.next = &entry_;
  entry_.next = &head_.list;
  head_.futex_offset = reinterpret_cast<std::intptr_t>(&word_) - reinterpret_cast<std::intptr_t>(&entry_);
  thread_ = std::thread([this] {
    // If the kernel refuses, clients still have the lease.
    syscall(SYS_set_robust_list, &head_, sizeof head_);
    thread_id_ = static_cast<std::uint32_t>(gettid());
    renew();
    started_.release();
    stop_.acquire();
  });
  started_.acquire();
}

LifeSign::~LifeSign() {
  stop_.release();
  thread_.join();
}

}  // namespace allot::core
