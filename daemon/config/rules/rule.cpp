#include "daemon/config/rules/rule.hpp"

#include "base/text/printable.hpp"
#include "base/text/units.hpp"

#include <fmt/format.h>

#include <algorithm>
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

absl::CivilDay day_or_last(absl::CivilMonth month, int day) {
  return std::min(absl::CivilDay(month) + (day - 1), absl::CivilDay(month + 1) - 1);
}

absl::CivilDay next_first_day(const Window& window, absl::CivilDay day) {
  if (window.unit == Window::Unit::day) return day + 1;
  if (window.unit == Window::Unit::week)
    return absl::NextWeekday(day, static_cast<absl::Weekday>(window.anchor_day - 1));
  const bool yearly = window.unit == Window::Unit::year;
  const absl::CivilMonth month(day.year(), yearly ? window.anchor_month : day.month());
  const absl::CivilDay first = day_or_last(month, window.anchor_day);
  return first > day ? first : day_or_last(month + (yearly ? 12 : 1), window.anchor_day);
}

std::string describe_anchor(const Window& window) {
  if (!window.is_anchored()) return "";
  if (window.unit == Window::Unit::month) return fmt::format(" from day {}", window.anchor_day);
  // A leap year that began on a Monday.
  const absl::Time date =
      absl::FromCivil(absl::CivilDay(2024, window.anchor_month, window.anchor_day), absl::UTCTimeZone());
  if (window.unit == Window::Unit::week) return absl::FormatTime(" from %A", date, absl::UTCTimeZone());
  return fmt::format(" from {} {}", window.anchor_day, absl::FormatTime("%B", date, absl::UTCTimeZone()));
}

}  // namespace

WrittenRate parse_rate(std::string_view written) try {
  const std::size_t slash = written.find('/');
  if (slash == std::string_view::npos) throw text::BadInput("it has no period");
  const std::string period(text::trim(written.substr(slash + 1)));
  const bool counted = period.find_first_of("-0123456789") == 0;
  const std::uint64_t count = text::parse_amount(written.substr(0, slash));
  const auto period_ms =
      static_cast<std::uint64_t>(text::parse_duration(counted ? period : "1" + period).count());
  if (count == 0 || period_ms == 0) throw text::BadInput("its count and period must be above 0");
  const std::uint64_t common = std::gcd(count, period_ms);
  if (count > kMaxLimit || count / common > kMaxRateUnits || period_ms / common > kMaxRatePeriodMs) {
    throw text::BadInput(
        fmt::format("it is out of range (in lowest terms, at most {} units and a period of {})",
                    kMaxRateUnits, text::format_duration(std::chrono::milliseconds(kMaxRatePeriodMs))));
  }
  return {{count / common, static_cast<std::uint32_t>(period_ms / common)}, count};
} catch (const text::BadInput& error) {
  throw text::BadInput(
      fmt::format(R"(rate: {}; write it like "100/s", "10/30s" or "5GiB/min")", error.what()));
}

std::string RateRule::text() const {
  constexpr std::array<std::pair<std::uint32_t, const char*>, 4> kPeriods{
      {{1000, "s"}, {60'000, "min"}, {3'600'000, "h"}, {86'400'000, "d"}}};
  for (const auto& [length_ms, name] : kPeriods) {
    if (length_ms % period_ms == 0) return fmt::format("{}/{}", units * (length_ms / period_ms), name);
  }
  return fmt::format("{}/{}", units, text::format_duration(std::chrono::milliseconds(period_ms)));
}

void Window::anchor_on(absl::CivilDay date) {
  anchor_month = static_cast<std::uint8_t>(unit == Unit::year ? date.month() : 1);
  anchor_day = static_cast<std::uint8_t>(unit == Unit::week ? static_cast<int>(absl::GetWeekday(date)) + 1
                                                            : date.day());
}

std::int64_t Window::start_of(std::int64_t unix_ms) const {
  const std::int64_t end_ms = end_after(unix_ms);
  if (unit == Unit::fixed) return end_ms - length.count();
  // Calendar windows of one kind differ in length by far less than this.
  std::int64_t start_ms = unix_ms - 3 * (end_after(end_ms) - end_ms);
  for (std::int64_t next_ms = end_after(start_ms); next_ms <= unix_ms; next_ms = end_after(next_ms))
    start_ms = next_ms;
  return start_ms;
}

std::int64_t Window::end_after(std::int64_t unix_ms) const {
  if (unit == Unit::fixed) return next_multiple(unix_ms, length.count());
  if (unit == Unit::minute) return next_clock_mark(unix_ms, 60'000, zone);
  if (unit == Unit::hour) return next_clock_mark(unix_ms, 3'600'000, zone);
  // A day begins at its first instant, also where midnight is skipped or repeated. The loop goes round again
  // only if the clocks went back across midnight.
  for (absl::CivilDay day = absl::ToCivilDay(absl::FromUnixMillis(unix_ms), zone);;) {
    day = next_first_day(*this, day);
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
  if (unit == Unit::fixed) return text::format_duration(length);
  return fmt::format("{}{} ({})", kUnitNames.at(static_cast<std::size_t>(unit)), describe_anchor(*this),
                     zone.name());
}

std::string_view to_string(QuotaKind kind) {
  if (kind == QuotaKind::rate) return "rate";
  return kind == QuotaKind::concurrency ? "concurrency" : "capacity";
}

std::string Rule::place_of(std::string_view key) const {
  for (const Origin& origin : origins) {
    if (origin.key == key) return origin.place;
  }
  return place;
}

std::string Rule::amount_text(std::uint64_t amount) const {
  return is_budget() ? text::format_money(amount, money_places) : text::format_amount(amount);
}

std::string Rule::describe() const {
  std::string words = amount_text(limit);
  if (kind == QuotaKind::rate) {
    // Lowest terms can leave a period of a few milliseconds, which nobody would write.
    const std::uint64_t factor = 1000 / std::gcd(rate.period_ms, 1000U);
    const std::chrono::milliseconds period(static_cast<std::int64_t>(rate.period_ms * factor));
    words = fmt::format("{} every {}, burst {}", text::format_amount(rate.units * factor),
                        text::format_duration(period), words);
  } else if (kind == QuotaKind::concurrency) {
    words += " at once";
  } else {
    words += window ? " every " + window->describe() : " until freed";
  }
  if (guarantee != 0) words += ", guarantee " + amount_text(guarantee);
  if (weight) words += fmt::format(", weight {}", *weight);
  if (priority) words += fmt::format(", priority {}", *priority);
  if (charge_overrun.value_or(false)) words += ", overruns charged";
  if (!soft_percents.empty()) words += fmt::format(", soft at {}%", fmt::join(soft_percents, "%, "));
  if (strict_step != 0) words += ", strict in steps of " + amount_text(strict_step);
  if (shadow) words += ", shadow";
  if (scope != Scope::host) words += scope == Scope::fleet ? ", across the fleet" : ", across domains";
  if (borrow != 0) words += ", borrowing " + amount_text(borrow);
  if (!home.empty()) words += ", at home on " + home;
  if (shards > 1) words += fmt::format(", in {} shards", shards);
  return words;
}

}  // namespace allot::config
