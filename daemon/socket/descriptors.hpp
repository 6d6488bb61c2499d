// Divides the process's limit on open files, so that callers' connections can never take the descriptors that
// the ledgers need.
#pragma once

#include <cstddef>

namespace allot::server {

struct DescriptorBudget {
  std::size_t http_connections;
  std::size_t control_requests;
};

// Call it once the domains have opened what they keep open. It warns if HTTP gets less than it wants.
DescriptorBudget budget_descriptors(std::size_t hosted_domains, std::size_t http_connections_wanted);

}  // namespace allot::server
