// Brings back the windows that a clock which was far ahead has left in the future. Their usage stays, so
// nothing reopens before the present window's true end.
#pragma once

#include "daemon/engine/policy/windows.hpp"

namespace allot::engine {

class WindowRewind {
 public:
  WindowRewind(Context& context, Quotas& quotas, Windows& windows)
      : context_(context), quotas_(quotas), windows_(windows) {}

  void on_step_back() {
    due_ms_ = 0;
    next_ = 0;
  }
  // Looks at a bounded number, and returns whether more are due. There is one pass at the start.
  bool run();

 private:
  void rewind(std::uint32_t quota);

  Context& context_;
  Quotas& quotas_;
  Windows& windows_;
  std::optional<std::uint64_t> started_ms_;
  std::uint64_t due_ms_ = 0;
  std::uint32_t next_ = 0;
  std::uint64_t rewound_ = 0;
  bool deferred_ = false;
};

}  // namespace allot::engine
