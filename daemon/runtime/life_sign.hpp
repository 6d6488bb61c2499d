// Has the kernel mark a word of the segment the moment that the daemon dies, so that clients fail closed at
// once and not when a lease runs out.
//
// The word is a robust futex of a thread that does nothing else. The list that names it is in private memory,
// so unlike a shared pthread mutex it gives a client nothing to overwrite.
#pragma once

#include <linux/futex.h>

#include <semaphore>
#include <thread>

#include "shm/layout/header.hpp"

namespace allot::core {

class LifeSign {
 public:
  explicit LifeSign(shm::Header& header);
  // The kernel marks the word then too.
  ~LifeSign();

  // Puts the word right after a stray write.
  void renew() { word_.update(thread_id_); }

 private:
  shm::Shared<std::uint32_t>& word_;
  robust_list_head head_{};
  robust_list entry_{};
  std::uint32_t thread_id_ = 0;
  std::binary_semaphore started_{0};
  std::binary_semaphore stop_{0};
  std::thread thread_;
};

}  // namespace allot::core
