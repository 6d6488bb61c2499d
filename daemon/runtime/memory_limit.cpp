#include "daemon/runtime/memory_limit.hpp"

#include <unistd.h>

#include <algorithm>
#include <fstream>

namespace allot::core {
namespace {

// Up to the mount's own root, which is all that a container may have of the path. "max" is no number, and no
// limit.
std::uint64_t least_along(const std::filesystem::path& mount, std::filesystem::path group, const char* file) {
  std::uint64_t least = UINT64_MAX;
  for (;; group = group.parent_path()) {
    if (std::uint64_t bytes = 0; std::ifstream(mount / group / file) >> bytes) least = std::min(least, bytes);
    if (group.empty()) return least;
  }
}

}  // namespace

std::uint64_t usable_memory(const std::filesystem::path& root) {
  auto least =
      static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE));
  std::ifstream groups(root / "proc/self/cgroup");
  std::string id;
  std::string controllers;
  for (std::string path; std::getline(groups, id, ':') && std::getline(groups, controllers, ':') &&
                         std::getline(groups, path);) {
    const std::filesystem::path group = std::filesystem::path(path).relative_path();
    if (controllers.empty())
      least = std::min(least, least_along(root / "sys/fs/cgroup", group, "memory.max"));
    if (controllers == "memory")
      least = std::min(least, least_along(root / "sys/fs/cgroup/memory", group, "memory.limit_in_bytes"));
  }
  return least;
}

std::uint64_t default_max_memory(const std::filesystem::path& directory) {
  // The kernel's own use moves the total a little from boot to boot, and that must not change the layout.
  constexpr std::uint64_t kGrain = 16 << 20;
  std::error_code no_such_folder;  // said when the segment is made
  const std::uint64_t size = std::filesystem::space(directory, no_such_folder).capacity;
  return std::min(std::max(usable_memory() / 4 / kGrain, std::uint64_t{2}) * kGrain,
                  size == 0 ? UINT64_MAX : size);
}

}  // namespace allot::core
