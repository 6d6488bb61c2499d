#pragma once

#include <absl/time/civil_time.h>
#include <absl/time/time.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace allot::billing {

// A calendar month in the tenant's time zone.
using Period = absl::CivilMonth;

std::optional<Period> parse_period(std::string_view text);  // "2024-09"
std::string to_text(Period period);

// Strict RFC 3339, to the nanosecond.
std::optional<absl::Time> parse_timestamp(std::string_view text);
std::string to_text(absl::Time time);  // in UTC

// An hour on a tenant's wall clock. The offset tells apart the two that repeat when clocks go back.
struct LocalHour {
  std::int64_t hours = 0;  // since 1970-01-01T00 on that clock
  std::int64_t utc_offset_s = 0;

  static LocalHour at(absl::Time time, const absl::TimeZone& zone);
  absl::CivilHour civil() const { return absl::CivilHour(1970, 1, 1) + hours; }
  absl::Time start() const { return absl::FromUnixSeconds(hours * 3600 - utc_offset_s); }
  Period period() const { return Period(civil()); }
  std::string text() const;  // "2024-09-03T10:00:00-04:00"
  auto operator<=>(const LocalHour&) const = default;
};

}  // namespace allot::billing
