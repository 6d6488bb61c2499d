#pragma once

#include <absl/time/civil_time.h>
#include <absl/time/time.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace allot::billing {

// A month on the tenant's calendar, named for the one in which it starts.
using Period = absl::CivilMonth;

std::optional<Period> parse_period(std::string_view text);  // "2024-09"
std::string to_text(Period period);

// Strict RFC 3339, to the nanosecond.
std::optional<absl::Time> parse_timestamp(std::string_view text);
std::string to_text(absl::Time time);  // in UTC

// Every zone's hours begin on a quarter of UTC's.
inline constexpr std::int64_t kQuarterHourMs = 900'000;

// An hour on a tenant's wall clock. The offset tells apart the two that repeat when clocks go back.
struct LocalHour {
  std::int64_t hours = 0;  // since 1970-01-01T00 on that clock
  std::int64_t utc_offset_s = 0;
  std::int64_t anchor_day = 1;  // of the tenant's calendar

  absl::CivilHour civil() const { return absl::CivilHour(1970, 1, 1) + hours; }
  absl::Time start() const { return absl::FromUnixSeconds(hours * 3600 - utc_offset_s); }
  Period period() const;
  std::string text() const;  // "2024-09-03T10:00:00-04:00"
  auto operator<=>(const LocalHour&) const = default;
};

// Where a tenant's days and periods begin.
struct Calendar {
  absl::TimeZone zone;
  int anchor_day = 1;  // a month that lacks the day uses its last

  absl::CivilDay first_day(Period period) const;
  absl::Time start(Period period) const { return absl::FromCivil(first_day(period), zone); }
  absl::CivilDay day_at(absl::Time time) const { return absl::ToCivilDay(time, zone); }
  Period period_of(absl::CivilDay day) const { return Period(day) - (day < first_day(Period(day)) ? 1 : 0); }
  Period period_at(absl::Time time) const { return period_of(day_at(time)); }
  LocalHour hour_at(absl::Time time) const;
};

// As the quota ledger stores a day.
inline std::int64_t day_number(absl::CivilDay day) { return day - absl::CivilDay(1970, 1, 1); }
inline absl::CivilDay day_numbered(std::int64_t number) { return absl::CivilDay(1970, 1, 1) + number; }

}  // namespace allot::billing
