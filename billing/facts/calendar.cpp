#include "billing/facts/calendar.hpp"

#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include <algorithm>

namespace allot::billing {
namespace {

// In `shape`, 9 stands for any digit.
bool has_shape(std::string_view text, std::string_view shape) {
  return std::ranges::equal(text, shape, [](char found, char wanted) {
    return wanted == '9' ? absl::ascii_isdigit(found) : absl::ascii_toupper(found) == wanted;
  });
}

int number_at(std::string_view text, std::size_t at, std::size_t digits) {
  int number = 0;
  for (const char digit : text.substr(at, digits)) number = number * 10 + (digit - '0');
  return number;
}

std::optional<absl::Duration> parse_offset(std::string_view text) {
  if (has_shape(text, "Z")) return absl::ZeroDuration();
  if (!has_shape(text, "+99:99") && !has_shape(text, "-99:99")) return std::nullopt;
  const int hours = number_at(text, 1, 2);
  const int minutes = number_at(text, 4, 2);
  if (hours > 23 || minutes > 59) return std::nullopt;
  return absl::Minutes((hours * 60 + minutes) * (text[0] == '-' ? -1 : 1));
}

}  // namespace

std::optional<Period> parse_period(std::string_view text) {
  if (!has_shape(text, "9999-99")) return std::nullopt;
  const int month = number_at(text, 5, 2);
  if (month < 1 || month > 12) return std::nullopt;
  return Period(number_at(text, 0, 4), month);
}

std::string to_text(Period period) { return fmt::format("{:04}-{:02}", period.year(), period.month()); }

// Abseil's parser takes "infinite-future", padding and 60 minutes, and is several times slower.
std::optional<absl::Time> parse_timestamp(std::string_view text) {
  constexpr std::string_view kShape = "9999-99-99T99:99:99";
  if (!has_shape(text.substr(0, kShape.size()), kShape)) return std::nullopt;
  const int month = number_at(text, 5, 2);
  const int hour = number_at(text, 11, 2);
  const int minute = number_at(text, 14, 2);
  const int second = number_at(text, 17, 2);
  if (hour > 23 || minute > 59 || second > 60) return std::nullopt;
  // A leap second stays in its own minute, and so in its own month.
  const absl::CivilSecond civil(number_at(text, 0, 4), month, number_at(text, 8, 2), hour, minute,
                                std::min(second, 59));
  if (civil.month() != month || civil.day() != number_at(text, 8, 2)) return std::nullopt;

  text.remove_prefix(kShape.size());
  std::int64_t nanoseconds = 0;
  if (text.size() > 1 && text[0] == '.' && absl::ascii_isdigit(text[1])) {
    text.remove_prefix(1);
    for (std::int64_t worth = 100'000'000; !text.empty() && absl::ascii_isdigit(text[0]); worth /= 10) {
      nanoseconds += worth * (text[0] - '0');
      text.remove_prefix(1);
    }
  }
  const auto offset = parse_offset(text);
  if (!offset) return std::nullopt;
  return absl::FromUnixSeconds(civil - absl::CivilSecond(1970, 1, 1)) + absl::Nanoseconds(nanoseconds) -
         *offset;
}

std::string to_text(absl::Time time) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%E*SZ", time, absl::UTCTimeZone());
}

absl::CivilDay Calendar::first_day(Period period) const {
  return std::min(absl::CivilDay(period) + (anchor_day - 1), absl::CivilDay(period + 1) - 1);
}

Period LocalHour::period() const {
  if (anchor_day == 1) return Period(civil());
  return Calendar{.anchor_day = static_cast<int>(anchor_day)}.period_of(absl::CivilDay(civil()));
}

LocalHour Calendar::hour_at(absl::Time time) const {
  const auto local = zone.At(time);
  return {absl::CivilHour(local.cs) - absl::CivilHour(1970, 1, 1), local.offset, anchor_day};
}

std::string LocalHour::text() const {
  const std::int64_t minutes = std::abs(utc_offset_s) / 60;
  return fmt::format("{}:00:00{}{:02}:{:02}", absl::FormatCivilTime(civil()), utc_offset_s < 0 ? '-' : '+',
                     minutes / 60, minutes % 60);
}

}  // namespace allot::billing
