#include "daemon/config/rule.hpp"

#include "ledger/text/units.hpp"

#include <fmt/format.h>

#include <array>
#include <numeric>

namespace allot::config {
namespace {

std::int64_t next_multiple(std::int64_t value, std::int64_t step) {
  return value + step - (value % step + step) % step;
}

// Goes by elapsed time, so that the hour that daylight saving repeats is two windows.
std::int64_t next_clock_mark(std::int64_t unix_ms, std::int64_t step_ms, const absl::TimeZone& zone) {
  const std::int64_t offset_ms = std::int64_t{zone.At(absl::FromUnixMillis(unix_ms)).offset} * 1000;
  return next_multiple(unix_ms + offset_ms, step_ms) - offset_ms;
}

absl::CivilDay next_first_day(Window::Unit unit, absl::CivilDay day) {
  if (unit == Window::Unit::week) return absl::NextWeekday(day, absl::Weekday::monday);
  if (unit == Window::Unit::month) return absl::CivilDay(absl::CivilMonth(day) + 1);
  return day + 1;
}

}  // namespace

std::int64_t Window::end_after(std::int64_t unix_ms) const {
  if (unit == Unit::fixed) return next_multiple(unix_ms, length.count());
  if (unit == Unit::minute) return next_clock_mark(unix_ms, 60'000, zone);
  if (unit == Unit::hour) return next_clock_mark(unix_ms, 3'600'000, zone);
  // A day begins at its first instant, also where midnight is skipped or repeated. The loop goes round again
  // only if the clocks went back across midnight.
  for (absl::CivilDay day = absl::ToCivilDay(absl::FromUnixMillis(unix_ms), zone);;) {
    day = next_first_day(unit, day);
    const std::int64_t end_ms = absl::ToUnixMillis(absl::FromCivil(day, zone));
    if (end_ms > unix_ms) return end_ms;
  }
}

bool Window::is_out_of_reach(std::int64_t end_ms, std::int64_t unix_ms) const {
  const std::int64_t present_end_ms = end_after(unix_ms);
  if (end_ms <= present_end_ms) return false;
  const std::int64_t length_ms = end_after(present_end_ms) - present_end_ms;
  return end_ms > end_after(unix_ms + std::clamp<std::int64_t>(length_ms, 60'000, 7'200'000));
}

std::string Window::describe() const {
  constexpr std::array kNames{"minute", "hour", "day", "week", "month"};
  if (unit == Unit::fixed) return text::format_duration(length);
  return fmt::format("{} ({})", kNames.at(static_cast<std::size_t>(unit)), zone.name());
}

std::string_view to_string(Kind kind) {
  if (kind == Kind::rate) return "rate";
  return kind == Kind::concurrency ? "concurrency" : "capacity";
}

std::string Rule::place_of(std::string_view key) const {
  for (const Origin& origin : origins) {
    if (origin.key == key) return origin.place;
  }
  return place;
}

std::string Rule::describe() const {
  std::string words = text::format_amount(limit);
  if (kind == Kind::rate) {
    // Lowest terms can leave a period of a few milliseconds, which nobody would write.
    const std::uint64_t factor = 1000 / std::gcd(rate.period_ms, 1000U);
    const std::chrono::milliseconds period(static_cast<std::int64_t>(rate.period_ms * factor));
    words = fmt::format("{} every {}, burst {}", text::format_amount(rate.units * factor),
                        text::format_duration(period), words);
  } else if (kind == Kind::concurrency) {
    words += " at once";
  } else {
    words += window ? " every " + window->describe() : " until freed";
  }
  if (guarantee != 0) words += ", guarantee " + text::format_amount(guarantee);
  if (weight) words += fmt::format(", weight {}", *weight);
  if (priority) words += fmt::format(", priority {}", *priority);
  if (charge_overrun.value_or(false)) words += ", overruns charged";
  if (!soft_percents.empty()) words += fmt::format(", soft at {}%", fmt::join(soft_percents, "%, "));
  if (strict_step != 0) words += ", strict in steps of " + text::format_amount(strict_step);
  if (shadow) words += ", shadow";
  if (scope != Scope::host) words += scope == Scope::fleet ? ", across the fleet" : ", across domains";
  if (borrow != 0) words += ", borrowing " + text::format_amount(borrow);
  if (!home.empty()) words += ", at home on " + home;
  if (shards > 1) words += fmt::format(", in {} shards", shards);
  return words;
}

}  // namespace allot::config
