#include "base/text/time_zone.hpp"

#include "base/text/bad_input.hpp"
#include "base/text/printable.hpp"

namespace allot::text {

absl::TimeZone parse_time_zone(const std::string& name) {
  // Abseil would open any path, and take "localtime" from the machine.
  const bool is_name =
      name.find_first_of(".:") == std::string::npos && !name.starts_with('/') && name != "localtime";
  absl::TimeZone zone;
  if (!is_name || !absl::LoadTimeZone(name, &zone))
    throw BadInput(quote(name) + R"( is not a time zone; use an IANA name like "UTC" or "Asia/Tokyo")");
  return zone;
}

}  // namespace allot::text
