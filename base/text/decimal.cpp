#include "base/text/decimal.hpp"

#include <algorithm>
#include <charconv>
#include <limits>
#include <stdexcept>

namespace allot {
namespace {

constexpr int kMaxStoredDigits = 200;
constexpr std::size_t kDigitsPerWord = 18;

bool take_minus(std::string_view& text) {
  const bool minus = text.starts_with('-');
  if (minus || text.starts_with('+')) text.remove_prefix(1);
  return minus;
}

std::string_view take_digits(std::string_view& text) {
  std::size_t count = 0;
  while (count < text.size() && text[count] >= '0' && text[count] <= '9') ++count;
  const std::string_view digits = text.substr(0, count);
  text.remove_prefix(count);
  return digits;
}

std::optional<int> exponent_of(std::string_view rest) {
  if (rest.empty()) return 0;
  if (rest.front() != 'e' && rest.front() != 'E') return std::nullopt;
  rest.remove_prefix(1);
  const bool minus = take_minus(rest);
  const std::string_view digits = take_digits(rest);
  if (digits.empty() || digits.size() > 4 || !rest.empty()) return std::nullopt;
  int exponent = 0;
  std::from_chars(digits.begin(), digits.end(), exponent);
  return minus ? -exponent : exponent;
}

}  // namespace

std::optional<Decimal> Decimal::parse(std::string_view text, int max_digits) {
  if (text.size() > 2 * kMaxStoredDigits + 2) return std::nullopt;
  const bool minus = take_minus(text);
  std::string digits(take_digits(text));
  int places = 0;
  if (text.starts_with('.')) {
    text.remove_prefix(1);
    const std::string_view fraction = take_digits(text);
    digits += fraction;
    places = static_cast<int>(fraction.size());
  }
  const auto exponent = exponent_of(text);
  if (digits.empty() || !exponent) return std::nullopt;
  places -= *exponent;
  digits.erase(0, digits.find_first_not_of('0'));
  if (digits.empty()) return Decimal();
  for (; places > 0 && digits.back() == '0'; --places) digits.pop_back();
  if (places > max_digits || static_cast<int>(digits.size()) - places > max_digits) return std::nullopt;
  for (; places < 0; ++places) digits += '0';

  Integer coefficient;
  for (std::size_t at = 0; at < digits.size(); at += kDigitsPerWord) {
    const std::size_t count = std::min(kDigitsPerWord, digits.size() - at);
    std::uint64_t word = 0;
    std::from_chars(&digits[at], &digits[at + count], word);
    coefficient = at == 0 ? Integer(word) : coefficient * ten_to(static_cast<int>(count)) + word;
  }
  if (minus) coefficient.backend().negate();
  return Decimal(std::move(coefficient), places);
}

Decimal Decimal::of(std::string_view text) {
  auto value = parse(text, kMaxStoredDigits);
  if (!value) throw std::invalid_argument("the stored number \"" + std::string(text) + "\" is not a decimal");
  return std::move(*value);
}

Decimal::Integer Decimal::ten_to(int power) {
  Integer result = 1;
  std::uint64_t word = 1;
  for (int done = 1; done <= power; ++done) {
    word *= 10;
    if (done % kDigitsPerWord == 0) result *= std::exchange(word, 1);
  }
  return result * word;
}

Decimal::Integer Decimal::at_places(int places) const {
  return places == places_ ? coefficient_ : coefficient_ * ten_to(places - places_);
}

std::string Decimal::all_places() const {
  const Integer size = abs(coefficient_);
  std::string digits = size <= std::numeric_limits<std::uint64_t>::max()
                           ? std::to_string(size.convert_to<std::uint64_t>())
                           : size.str();
  const auto places = static_cast<std::size_t>(places_);
  if (digits.size() <= places) digits.insert(0, places + 1 - digits.size(), '0');
  if (places > 0) digits.insert(digits.size() - places, 1, '.');
  if (sign() < 0) digits.insert(0, 1, '-');
  return digits;
}

std::string Decimal::text() const {
  std::string digits = all_places();
  if (places_ == 0) return digits;
  digits.erase(digits.find_last_not_of('0') + 1);
  if (digits.back() == '.') digits.pop_back();
  return digits;
}

std::string Decimal::text(int places) const { return rounded(places).all_places(); }

Decimal Decimal::rounded(int places) const {
  if (places >= places_) return {at_places(places), places};
  const Integer step = ten_to(places_ - places);
  const Integer size = (abs(coefficient_) + step / 2) / step;
  return {sign() < 0 ? -size : size, places};
}

Decimal Decimal::divided_by(const Decimal& divisor, int places) const {
  const int common = std::max(places_, divisor.places_);
  const Integer below = divisor.at_places(common);
  const Integer size = (2 * abs(at_places(common)) * ten_to(places) + below) / (2 * below);
  return {sign() < 0 ? -size : size, places};
}

Decimal Decimal::shifted(int power_of_ten) const {
  if (power_of_ten <= places_) return {coefficient_, places_ - power_of_ten};
  return {at_places(power_of_ten), 0};
}

Decimal Decimal::floor() const {
  const Decimal nearest = rounded(0);
  return nearest > *this ? nearest - 1 : nearest;
}

Decimal Decimal::covering_count(const Decimal& size) const {
  const int places = std::max(places_, size.places_);
  const Integer divisor = size.at_places(places);
  return {(at_places(places) + divisor - 1) / divisor, 0};
}

std::int64_t Decimal::saturated_whole() const {
  const Integer most = std::numeric_limits<std::int64_t>::max();
  const Integer whole = floor().coefficient_;
  return (abs(whole) > most ? most * sign() : whole).convert_to<std::int64_t>();
}

double Decimal::approximate() const {
  const std::string digits = all_places();
  double value = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), value);
  return value;
}

Decimal& Decimal::operator+=(const Decimal& other) {
  if (other.places_ > places_) {
    coefficient_ = at_places(other.places_);
    places_ = other.places_;
  }
  coefficient_ += other.at_places(places_);
  return *this;
}

Decimal Decimal::operator-() const { return {-coefficient_, places_}; }

Decimal operator*(const Decimal& left, const Decimal& right) {
  return {left.coefficient_ * right.coefficient_, left.places_ + right.places_};
}

}  // namespace allot
