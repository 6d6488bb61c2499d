#include "shm/layout/hold_id.hpp"
#include "tests/fuzz/target.hpp"

namespace allot::fuzz {
namespace {

bool read_id(std::string_view input) {
  const std::optional<shm::HoldId> id = shm::parse_hold_id(input);
  if (!id) return false;
  insist(id->created_ms <= shm::kMaxTimeMs, "its time fits a slot");
  insist(shm::format_hold_id(*id) == input, "an id has one spelling");
  return true;
}

}  // namespace

Target ids() {
  return {read_id,
          {shm::format_hold_id({0, 0, 0}), shm::format_hold_id({77, 3, 1'700'000'000'000}),
           shm::format_hold_id({UINT32_MAX, UINT32_MAX, shm::kMaxTimeMs})}};
}

}  // namespace allot::fuzz
