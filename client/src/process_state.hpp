// What the library keeps for a whole process, which is all that a fork must put right.
#pragma once

#include <list>
#include <map>
#include <mutex>

#include "client/src/connection.hpp"

namespace allot::detail {

struct ThreadLocals {
  static ThreadLocals& get();

  std::list<ThreadState> thread_states;
  std::map<const Connection*, std::uint64_t> losses_heard;
};

struct ProcessState {
  static ProcessState& get();
  void after_fork_in_child();

  std::mutex mutex;  // for attaching alone; it is never shared with a daemon
  std::list<Connection> connections;
  std::vector<std::weak_ptr<Attachment>> attachments;
};

}  // namespace allot::detail
