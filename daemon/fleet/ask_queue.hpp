// The reports that wait for etcd. A host with thousands of busy quotas always has a backlog, so those that
// somebody awaits go first. One quota's reports keep their order, such as the last of an allowance that
// closes while another is under way.
#pragma once

#include <deque>
#include <map>

#include "daemon/fleet/pools.hpp"

namespace allot::fleet {

class AskQueue {
 public:
  [[nodiscard]] bool empty() const { return awaited_.empty() && routine_.empty(); }
  void push(Ask ask);
  // Adds asks of other quotas than it has, up to `kReportsPerBatch`.
  void fill(std::vector<Ask>& batch);
  void erase_if(const std::function<bool(Ask&)>& is_gone);

 private:
  void move(std::deque<Ask>& from, std::vector<Ask>& batch, std::size_t most);
  void forget(const Ask& ask);

  std::deque<Ask> awaited_;
  std::deque<Ask> routine_;
  struct Waiting {
    std::deque<Ask>* line;  // where all of that quota's are
    std::size_t count = 0;
  };
  std::map<std::string, Waiting> by_quota_;
};

}  // namespace allot::fleet
