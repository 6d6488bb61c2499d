#include "daemon/socket/descriptors.hpp"

#include <spdlog/spdlog.h>
#include <sys/resource.h>

#include <algorithm>
#include <filesystem>

namespace allot::server {
namespace {

// The listeners, the config, and the connections to etcd.
constexpr std::size_t kSetAsideForTheProcess = 32;
// Its logs' next files and their readers, the projection, a new segment, a scan and the relay.
constexpr std::size_t kSetAsidePerDomain = 32;
// Its socket, and the two files that answer an attach.
constexpr std::size_t kPerControlRequest = 3;
constexpr std::size_t kFewestConnections = 2;

}  // namespace

DescriptorBudget budget_descriptors(std::size_t hosted_domains, std::size_t http_connections_wanted) {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  const auto open =
      static_cast<std::size_t>(std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}));
  const std::size_t set_aside = open + kSetAsideForTheProcess + hosted_domains * kSetAsidePerDomain;
  const std::size_t left = files.rlim_cur - std::min<std::size_t>(files.rlim_cur, set_aside);
  const std::size_t http = std::min(http_connections_wanted, std::max(left / 2, kFewestConnections));
  const std::size_t control =
      std::max((left - std::min(left, http)) / kPerControlRequest, kFewestConnections * hosted_domains);
  if (http < http_connections_wanted || left == 0) {
    spdlog::warn(
        "the limit of {} open files leaves room for {} HTTP connections and {} requests on the socket; raise "
        "`ulimit -n`, or LimitNOFILE in the unit",
        files.rlim_cur, http, control);
  }
  return {http, control};
}

}  // namespace allot::server
