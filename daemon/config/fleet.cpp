#include "daemon/config/fleet.hpp"

#include "daemon/config/section.hpp"

namespace allot::config {

std::optional<FleetSettings> read_fleet(const Section& root, const RuleSet& /*rules*/) {
  if (!root.has("fleet")) return std::nullopt;
  const Section section = root.table("fleet");
  section.allow({"host"});
  return FleetSettings{section.required("host", section.string("host"))};
}

}  // namespace allot::config
