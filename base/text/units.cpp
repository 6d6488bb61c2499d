#include "base/text/units.hpp"

#include "base/text/decimal.hpp"
#include "base/text/printable.hpp"

#include <absl/strings/ascii.h>
#include <absl/time/time.h>
#include <fmt/compile.h>

#include <algorithm>
#include <array>
#include <limits>
#include <optional>

namespace allot::text {
namespace {

using Wide = unsigned __int128;
constexpr std::uint64_t kLargest = std::numeric_limits<std::uint64_t>::max();

struct Unit {
  std::string_view name;
  std::uint64_t scale;
};

// Largest first, for formatting.
constexpr std::array<Unit, 5> kFormattedDurations{
    {{"d", 86'400'000}, {"h", 3'600'000}, {"m", 60'000}, {"s", 1000}, {"ms", 1}}};
constexpr std::array<Unit, 9> kOtherDurations{{{"w", 604'800'000},
                                               {"week", 604'800'000},
                                               {"day", 86'400'000},
                                               {"hour", 3'600'000},
                                               {"hr", 3'600'000},
                                               {"minute", 60'000},
                                               {"min", 60'000},
                                               {"second", 1000},
                                               {"sec", 1000}}};

bool is_digit(char c) { return c >= '0' && c <= '9'; }

std::string_view take_while(std::string_view& text, auto wanted) {
  const auto size = static_cast<std::size_t>(std::ranges::find_if_not(text, wanted) - text.begin());
  const std::string_view taken = text.substr(0, size);
  text.remove_prefix(size);
  return taken;
}

// A number and the letters after it.
struct Term {
  std::string_view whole;
  std::string_view fraction;
  std::string_view unit;
};

std::optional<Term> take_term(std::string_view& text) {
  Term term;
  term.whole = take_while(text, [](char c) { return is_digit(c) || c == '_'; });
  if (term.whole.empty() || term.whole.front() == '_' || term.whole.back() == '_') return std::nullopt;
  if (text.starts_with('.')) {
    text.remove_prefix(1);
    term.fraction = take_while(text, is_digit);
    if (term.fraction.empty()) return std::nullopt;
    term.fraction = term.fraction.substr(0, term.fraction.find_last_not_of('0') + 1);
  }
  text = trim(text);
  term.unit = take_while(text, [](char c) { return absl::ascii_isalpha(static_cast<unsigned char>(c)); });
  text = trim(text);
  return term;
}

// The exact value, or something above 64 bits if it is that large. Empty if it is not whole.
std::optional<Wide> scaled(const Term& term, std::uint64_t scale) {
  if (term.fraction.size() > 18) return std::nullopt;
  Wide whole = 0;
  for (const char digit : term.whole) {
    if (digit != '_') whole = whole * 10 + static_cast<unsigned>(digit - '0');
    if (whole > kLargest) return whole;
  }
  Wide numerator = 0;
  Wide denominator = 1;
  for (const char digit : term.fraction) {
    numerator = numerator * 10 + static_cast<unsigned>(digit - '0');
    denominator *= 10;
  }
  if (numerator * scale % denominator != 0) return std::nullopt;
  return whole * scale + numerator * scale / denominator;
}

std::optional<std::uint64_t> amount_scale(std::string_view written) {
  // Alone, these could as well be minutes, or billions.
  if (written == "m" || written == "b") return std::nullopt;
  const std::string unit = absl::AsciiStrToLower(std::string(written));
  if (unit.empty() || unit == "b") return 1;
  const std::size_t power = std::string_view("kmgtpe").find(unit.front());
  const std::string_view suffix = std::string_view(unit).substr(1);
  const bool binary = suffix == "i" || suffix == "ib";
  if (power == std::string_view::npos || !(binary || suffix.empty() || suffix == "b")) return std::nullopt;
  std::uint64_t scale = 1;
  for (std::size_t i = 0; i <= power; ++i) scale *= binary ? 1024 : 1000;
  return scale;
}

std::optional<std::uint64_t> duration_scale(std::string_view unit) {
  for (const Unit& known : kFormattedDurations) {
    if (unit == known.name) return known.scale;
  }
  if (unit.size() > 2 && unit.ends_with('s')) unit.remove_suffix(1);
  for (const Unit& known : kOtherDurations) {
    if (unit == known.name) return known.scale;
  }
  return std::nullopt;
}

[[noreturn]] void refuse(std::string_view text, std::string_view reason) {
  throw BadInput(fmt::format("{} {}", quote(text), reason));
}

}  // namespace

std::uint64_t parse_amount(std::string_view text) {
  std::string_view rest = trim(text);
  if (rest.starts_with('-')) refuse(text, "is negative; an amount is 0 or more");
  const std::optional<Term> term = take_term(rest);
  if (!term || !rest.empty()) refuse(text, "is not an amount; write it like 1500, 1_500, 5MB or 10GiB");
  const std::optional<std::uint64_t> scale = amount_scale(term->unit);
  if (!scale) refuse(text, "has an unknown unit; use k, M, G, T, P, kB, MB, ... or KiB, MiB, ...");
  const std::optional<Wide> value = scaled(*term, *scale);
  if (!value) refuse(text, "is not a whole number");
  if (*value > kLargest) refuse(text, "is too large: it overflows 64 bits");
  return static_cast<std::uint64_t>(*value);
}

std::uint64_t parse_money(std::string_view text, int places) {
  const std::optional<Decimal> money = Decimal::parse(trim(text));
  if (!money || money->sign() < 0)
    throw BadInput(quote(text) + " is not an amount of money, like 50.00, or is negative");
  const Decimal units = money->shifted(places);
  if (units != units.floor())
    throw BadInput(fmt::format("{} has more than {} decimal places", quote(text), places));
  return static_cast<std::uint64_t>(units.saturated_whole());
}

std::string format_money(std::uint64_t units, int places) {
  const Decimal money = Decimal::of(std::to_string(units)).shifted(-places);
  const int usual = places - kBudgetExtraPlaces;
  return money == money.rounded(usual) ? money.text(usual) : money.text();
}

std::string format_amount(std::uint64_t amount) { return fmt::format("{}", fmt::group_digits(amount)); }

std::string format_bytes(std::uint64_t bytes) {
  constexpr std::array kNames{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto value = static_cast<double>(bytes);
  std::size_t power = 0;
  for (; value >= 1024; ++power) value /= 1024;
  std::string number = fmt::format("{:.1f}", value);
  if (number.ends_with(".0")) number.resize(number.size() - 2);
  return fmt::format("{} {}", number, kNames.at(power));
}

std::chrono::milliseconds parse_duration(std::string_view text) {
  std::string_view rest = trim(text);
  if (rest == "0") return {};
  if (rest.starts_with('-')) refuse(text, "is negative; a duration is 0 or more");
  Wide total_ms = 0;
  do {
    const std::optional<Term> term = take_term(rest);
    const std::optional<std::uint64_t> scale = term ? duration_scale(term->unit) : std::nullopt;
    if (!scale) refuse(text, "is not a duration; write it with a unit, like 250ms, 30s, 5m, 1h30m or 7d");
    const std::optional<Wide> part_ms = scaled(*term, *scale);
    if (!part_ms) refuse(text, "is not a whole number of milliseconds");
    total_ms += *part_ms;
    if (total_ms > static_cast<Wide>(kMaxDuration.count())) refuse(text, "is longer than 100 years");
  } while (!rest.empty());
  return std::chrono::milliseconds(static_cast<std::int64_t>(total_ms));
}

std::string format_duration(std::chrono::milliseconds duration) {
  if (duration.count() == 0) return "0s";
  std::string text = duration.count() < 0 ? "-" : "";
  auto left_ms = static_cast<std::uint64_t>(duration.count());
  if (duration.count() < 0) left_ms = 0 - left_ms;
  for (const Unit& unit : kFormattedDurations) {
    if (left_ms >= unit.scale) text += fmt::format("{}{}", left_ms / unit.scale, unit.name);
    left_ms %= unit.scale;
  }
  return text;
}

std::int64_t parse_time(std::string_view text) {
  const std::string input(trim(text));
  // Abseil alone would also take "infinite-future", and years of any length.
  if (input.size() >= 10 && is_digit(input[0]) && input[4] == '-' && input.find('\0') == std::string::npos) {
    for (const char* format : {"%Y-%m-%d%ET%H:%M:%E*S%Ez", "%Y-%m-%d %H:%M:%E*S%Ez", "%Y-%m-%d"}) {
      absl::Time time;
      if (absl::ParseTime(format, input, &time, nullptr)) return absl::ToUnixMillis(time);
    }
  }
  refuse(text, "is not a time; write it with its zone, like 2024-09-03T10:00:00Z");
}

std::string format_time(std::int64_t unix_ms) {
  // Each HTTP answer has a time, and absl::FormatTime takes several times as long.
  const absl::CivilSecond at = absl::CivilSecond() + absl::ToUnixSeconds(absl::FromUnixMillis(unix_ms));
  return fmt::format(FMT_COMPILE("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.{:03}Z"), at.year(), at.month(),
                     at.day(), at.hour(), at.minute(), at.second(), (unix_ms % 1000 + 1000) % 1000);
}

}  // namespace allot::text
