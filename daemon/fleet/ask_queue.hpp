// The reports that wait for etcd. A host with thousands of busy quotas always has a backlog, so those that
// somebody awaits go first. One quota's reports keep their order, such as the last of an allowance that
// closes while another is under way.
#pragma once

#include <list>
#include <map>

#include "daemon/fleet/pools.hpp"

namespace allot::fleet {

class AskQueue {
 public:
  [[nodiscard]] bool empty() const { return by_quota_.empty(); }
  void push(Ask ask);
  // Moves that quota's asks up, if they wait at a lower priority.
  void raise(const std::string& quota, lending::Priority priority);
  // Adds asks of other quotas than it has, up to `kReportsPerBatch`.
  void fill(std::vector<Ask>& batch);
  void erase_if(const std::function<bool(Ask&)>& is_gone);

 private:
  using Line = std::list<Ask>;
  struct Waiting {
    lending::Priority priority;  // of the line that has all of that quota's
    std::vector<Line::iterator> asks;
  };

  Line& line_of(lending::Priority priority) { return lines_.at(static_cast<std::size_t>(priority)); }
  void move(Line& from, std::vector<Ask>& batch, std::size_t most);
  void forget(Line::iterator ask);

  std::array<Line, 3> lines_;
  std::map<std::string, Waiting> by_quota_;
};

}  // namespace allot::fleet
