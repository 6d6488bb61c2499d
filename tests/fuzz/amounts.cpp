#include "base/text/number.hpp"
#include "base/text/units.hpp"
#include "tests/fuzz/target.hpp"

#include <optional>

namespace allot::fuzz {
namespace {

template <class Parse>
auto unless_refused(Parse parse) -> std::optional<decltype(parse())> {
  try {
    return parse();
  } catch (const text::BadInput&) {
    return std::nullopt;
  }
}

bool read_as_each_unit(std::string_view input) {
  const auto amount = unless_refused([&] { return text::parse_amount(input); });
  if (amount) {
    const std::string shown = text::plain_number(text::format_amount(*amount), text::DecimalMark::point);
    insist(text::parse_amount(shown) == *amount, "an amount reads back");
  }
  const auto duration = unless_refused([&] { return text::parse_duration(input); });
  if (duration) {
    insist(duration->count() >= 0 && *duration <= text::kMaxDuration, "a duration is in range");
    insist(text::parse_duration(text::format_duration(*duration)) == *duration, "a duration reads back");
  }
  const auto time = unless_refused([&] { return text::parse_time(input); });
  if (time) insist(text::parse_time(text::format_time(*time)) == *time, "a time reads back");
  for (const auto mark : {text::DecimalMark::unknown, text::DecimalMark::point, text::DecimalMark::comma})
    unless_refused([&] { return text::parse_amount(text::plain_number(input, mark)); });
  return amount || duration || time;
}

}  // namespace

Target amounts() {
  return {read_as_each_unit,
          {"0", "1_000", "18446744073709551615", "5MB", "1.5TiB", "250ms", "1h30m", "1.5m", "2w",
           "2024-09-03", "2024-09-03T10:00:00.123+09:00"}};
}

}  // namespace allot::fuzz
