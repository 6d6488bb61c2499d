#pragma once

#include <boost/multiprecision/cpp_int.hpp>

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace allot {

// An exact decimal of any size. Only `rounded`, `divided_by` and the whole-number methods drop a digit.
class Decimal {
 public:
  static constexpr int kMaxInputDigits = 30;  // on each side of the point

  Decimal() = default;
  Decimal(std::int64_t whole) : coefficient_(whole) {}

  // Reads "-12.50" or "4e-7". Gives nothing for other text, or for more digits than `max_digits` a side.
  static std::optional<Decimal> parse(std::string_view text, int max_digits = kMaxInputDigits);
  // For text that this program wrote. Throws std::invalid_argument.
  static Decimal of(std::string_view text);

  // The one spelling of this value: no exponent, and no needless zero.
  std::string text() const;
  // Rounded, with exactly this many places.
  std::string text(int places) const;

  Decimal rounded(int places) const;  // half away from zero
  // The exact quotient, rounded likewise. `divisor` must be positive.
  Decimal divided_by(const Decimal& divisor, int places) const;
  Decimal floor() const;
  Decimal ceiling() const { return -(-*this).floor(); }
  Decimal shifted(int power_of_ten) const;
  // How many whole `size`s it takes to cover this, which must not be negative. `size` must be positive.
  Decimal covering_count(const Decimal& size) const;
  std::int64_t saturated_whole() const;
  double approximate() const;
  int sign() const { return coefficient_.sign(); }

  Decimal& operator+=(const Decimal& other);
  Decimal operator-() const;
  friend Decimal operator+(Decimal left, const Decimal& right) { return left += right; }
  friend Decimal operator-(Decimal left, const Decimal& right) { return left += -right; }
  friend Decimal operator*(const Decimal& left, const Decimal& right);
  friend bool operator==(const Decimal& left, const Decimal& right) { return (left - right).sign() == 0; }
  friend std::strong_ordering operator<=>(const Decimal& left, const Decimal& right) {
    return (left - right).sign() <=> 0;
  }

 private:
  using Integer =
      boost::multiprecision::number<boost::multiprecision::cpp_int_backend<>, boost::multiprecision::et_off>;

  Decimal(Integer coefficient, int places) : coefficient_(std::move(coefficient)), places_(places) {}
  static Integer ten_to(int power);
  Integer at_places(int places) const;
  std::string all_places() const;

  Integer coefficient_;
  int places_ = 0;
};

}  // namespace allot
