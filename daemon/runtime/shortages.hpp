// Logs which of the segment's tables is refusing clients, at most once a minute for each.
#pragma once

#include "daemon/engine/state/context.hpp"

namespace allot::core {

class Shortages {
 public:
  // On the engine's thread, after each round.
  void look(const engine::Context& context, const std::string& label);
  // Whether a thread was refused in the last 10 s, or no hold can be made. On the engine's thread.
  [[nodiscard]] bool refuses_any_quota(const engine::Context& context) const;

 private:
  struct Table {
    const char* what;
    const char* setting;
    std::uint64_t count = 0;
    std::uint64_t seen_ms = 0;
    std::uint64_t logged_ms = 0;
  };

  Table threads_{"thread", "max_threads in [segment]"};
  Table quotas_{"quota", "max_quotas in [segment]"};
  Table holds_{"hold", "max_holds in [segment]"};
  Table keys_{"key", "capacity in [keys]"};
};

}  // namespace allot::core
