// The text form of a reservation's id.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "shm/layout/slot.hpp"

namespace allot::shm {

std::string format_hold_id(const HoldId& id);
// Empty unless `text` is exactly what format_hold_id gives for some id.
std::optional<HoldId> parse_hold_id(std::string_view text);

}  // namespace allot::shm
