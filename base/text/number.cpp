#include "base/text/number.hpp"

#include "base/text/bad_input.hpp"
#include "base/text/printable.hpp"

#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>
#include <fmt/core.h>

#include <optional>

namespace allot::text {
namespace {

constexpr std::string_view kDigits = "0123456789";

bool all_digits(std::string_view text) {
  return !text.empty() && text.find_first_not_of(kDigits) == std::string_view::npos;
}

// The digits of "1,234,567", or of the Indian "12,34,567". Empty if the groups are not like that.
std::optional<std::string> ungrouped(std::string_view text) {
  if (all_digits(text)) return std::string(text);
  const std::size_t first = text.find_first_not_of(kDigits);
  if (first == 0 || first > 3 || text.front() == '0') return std::nullopt;
  const char separator = text[first];
  if (std::string_view(",. ").find(separator) == std::string_view::npos) return std::nullopt;
  std::string digits(text.substr(0, first));
  for (std::size_t at = first; at != std::string_view::npos;) {
    const std::size_t next = text.find(separator, at + 1);
    const std::string_view group = text.substr(at + 1, next - at - 1);
    const bool lakhs = group.size() == 2 && separator == ',' && next != std::string_view::npos;
    if (!all_digits(group) || (group.size() != 3 && !lakhs)) return std::nullopt;
    digits += group;
    at = next;
  }
  return digits;
}

std::optional<std::string> read_with_mark(std::string_view text, char mark) {
  const std::size_t at = text.find(mark);
  std::optional<std::string> whole = ungrouped(text.substr(0, at));
  if (!whole || at == std::string_view::npos) return whole;
  if (!all_digits(text.substr(at + 1))) return std::nullopt;
  return fmt::format("{}.{}", *whole, text.substr(at + 1));
}

// "4.808E+03" as "4808". Empty if that would take zeros which are not there: they may stand for lost digits.
std::optional<std::string> without_exponent(std::string_view text) {
  const std::size_t e = text.find_first_of("eE");
  int exponent = 0;
  if (e == std::string_view::npos || !absl::SimpleAtoi(std::string(text.substr(e + 1)), &exponent))
    return std::nullopt;
  const std::size_t mark = std::min(text.find_first_of(".,"), e);
  std::string digits(text.substr(0, e));
  digits.erase(mark, 1);
  if (!all_digits(digits) || exponent < 0 || mark + exponent > digits.size()) return std::nullopt;
  if (mark + exponent != digits.size()) digits.insert(mark + exponent, 1, '.');
  return digits;
}

}  // namespace

std::string plain_number(std::string_view text, DecimalMark mark) {
  text = trim(text);
  if (all_digits(text)) return std::string(text);
  std::string body = absl::StrReplaceAll(
      std::string(text), {{"\u00a0", " "}, {"\u202f", " "}, {"'", " "}, {"\u2019", " "}, {"\u2212", "-"}});
  const std::string sign = body.starts_with('-') ? "-" : "";
  if (body.starts_with('-') || body.starts_with('+')) body.erase(0, 1);

  if (const std::optional<std::string> expanded = without_exponent(body)) return sign + *expanded;
  const std::optional<std::string> by_point = read_with_mark(body, '.');
  const std::optional<std::string> by_comma = read_with_mark(body, ',');
  if (!by_point && !by_comma) return std::string(text);
  if (!by_point || !by_comma || by_point == by_comma) return sign + (by_point ? *by_point : *by_comma);
  if (mark == DecimalMark::unknown) {
    throw BadInput(
        fmt::format("{} is ambiguous: it could be {} or {}; save the file without thousands "
                    "separators, or with commas between its fields",
                    quote(text), *by_point, *by_comma));
  }
  return sign + (mark == DecimalMark::point ? *by_point : *by_comma);
}

}  // namespace allot::text
