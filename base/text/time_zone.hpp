#pragma once

#include <absl/time/time.h>

#include <string>

namespace allot::text {

// An IANA name, which means the same on every host. Throws BadInput.
absl::TimeZone parse_time_zone(const std::string& name);

}  // namespace allot::text
