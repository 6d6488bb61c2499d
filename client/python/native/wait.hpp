// A request that queues on a thread of its own, so that its caller can watch for signals or run an event
// loop. It keeps one place in the queue throughout, which a series of short waits would not.
#pragma once

#include <unistd.h>

#include <thread>

#include "client/python/native/request.hpp"
#include "shm/layout/mapping.hpp"

namespace allot::python {

class Wait {
 public:
  Wait(Client client, Items items, const ReserveOptions& options, MethodIntent intent);
  Wait(const Wait&) = delete;
  Wait& operator=(const Wait&) = delete;
  ~Wait() { cancel(); }

  // Readable once there is an answer.
  [[nodiscard]] int descriptor() const { return ready_.get(); }
  // Once, and only then.
  Answer take();
  // When it returns, the request has left the queue, and a grant that was not taken is released.
  void cancel();

  // A forked child has the object without its thread, and must leave it alone.
  struct Deleter {
    void operator()(Wait* wait) const {
      if (wait->process_ == getpid()) delete wait;
    }
  };

 private:
  const Client client_;
  Items items_;
  const std::string key_;
  ReserveOptions options_;
  const MethodIntent intent_;
  const pid_t process_ = getpid();
  const shm::Descriptor ready_;
  std::optional<Answer> answer_;  // the thread's, until it is joined
  std::jthread thread_;
};

using WaitPointer = std::unique_ptr<Wait, Wait::Deleter>;

}  // namespace allot::python
