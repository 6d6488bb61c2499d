// The counters of one path as the short way sees them: each loaded once, to be the expected word of one CAS.
#pragma once

#include <type_traits>

#include "shm/entry.hpp"
#include "shm/segment.hpp"
#include "shm/verdict.hpp"

namespace allot::shm::plain {

inline constexpr unsigned kMaxLength = 4;

// As in counter.hpp, by halves, which GCC keeps in registers far better than a 128-bit number.
struct Step {
  std::uint64_t low;
  std::uint64_t high;

  ALLOT_INLINE static Step taking(std::uint64_t amount) { return {amount << 48, kVersion + (amount >> 16)}; }
  ALLOT_INLINE static Step giving_back(std::uint64_t reserved, std::uint64_t committed) {
    return {committed - (reserved << 48), kVersion - ((reserved + 0xffff) >> 16)};
  }

 private:
  static constexpr std::uint64_t kVersion = std::uint64_t{1} << 32;
};

struct Level {
  Record* record;
  std::uint64_t low;
  std::uint64_t high;

  [[nodiscard]] ALLOT_INLINE std::uint64_t used() const {
    return (low << 16 >> 16) + (low >> 48) + (high << 32 >> 16);
  }
  [[nodiscard]] ALLOT_INLINE std::uint32_t next_version() const {
    return static_cast<std::uint32_t>(high >> 32) + 1;
  }
  // Note::of(next_version()), in fewer instructions.
  [[nodiscard]] ALLOT_INLINE std::uint64_t note() const {
    return static_cast<std::uint32_t>((high >> 31 | 1) + 2);
  }
  [[nodiscard]] ALLOT_INLINE bool add(Step step, Now now) const {
    const std::uint64_t sum = low + step.low;
    if (!record->counter.replace(low, high, sum, high + step.high + (sum < low ? 1 : 0))) [[unlikely]] {
      return false;
    }
    record->updated_ms.put(now.ms);
    return true;
  }
};

// `Known` is the shape, where that is a constant, or zero. The loops are written out at compile time, and a
// path is never copied or passed on, so that the compiler can keep each member apart.
template <std::uint16_t Known, bool Sharded>
class Path {
 public:
  static constexpr bool kSharded = Sharded;

  ALLOT_INLINE explicit Path(Shape shape) : shape_(shape) {}

  [[nodiscard]] ALLOT_INLINE Shape shape() const { return Known != 0 ? Shape{Known} : shape_; }
  [[nodiscard]] ALLOT_INLINE unsigned length() const { return Known != 0 ? kLength : shape_.length(); }
  [[nodiscard]] ALLOT_INLINE bool is_leaf(unsigned depth) const {
    return shape().bits >> (2 * depth + 2) == 0;
  }
  ALLOT_INLINE const Level& operator[](unsigned depth) const { return levels_[depth]; }

  // The halves may be torn, which fails the CAS that they are for.
  ALLOT_INLINE const Level& load(const Segment& segment, const Item& item, unsigned depth) {
    Record& leaf = segment.records[item.quota];
    Record& record = Sharded                        ? segment.counted_at(item, depth)
                     : Known != 0 && is_leaf(depth) ? leaf
                                                    : segment.records[leaf.path[depth].peek()];
    const std::uint64_t high = record.counter.high();
    return levels_[depth] = {&record, record.counter.low(), high};
  }

  // Shows `visit` each depth that has a quota, until it returns false.
  template <bool LeafFirst = false, class Visit>
  ALLOT_INLINE bool all(Visit visit) const {
    const auto visit_if_ruled = [&](auto depth)
                                    ALLOT_LAMBDA { return shape().at(depth) == Kind::none || visit(depth); };
    return [&]<unsigned... Index>(std::integer_sequence<unsigned, Index...>) ALLOT_LAMBDA {
      return (visit_if_ruled(std::integral_constant<unsigned, LeafFirst ? kLength - 1 - Index : Index>()) &&
              ...);
    }(std::make_integer_sequence<unsigned, kLength>());
  }

 private:
  static constexpr unsigned kLength = Known != 0 ? (std::bit_width(unsigned{Known}) + 1) / 2 : kMaxLength;

  Shape shape_;
  std::array<Level, kLength> levels_{};
};

// Calls `run` with the type of path for the shape. The commonest, capacities all the way, are known.
template <bool Sharded, class Run>
ALLOT_INLINE Verdict with_path(Shape shape, Run run) {
  if (shape.bits == 0b01) return run(std::type_identity<Path<0b01, Sharded>>());
  if (shape.bits == 0b01'01'01) return run(std::type_identity<Path<0b01'01'01, Sharded>>());
  if (shape.bits == 0b01'01) return run(std::type_identity<Path<0b01'01, Sharded>>());
  if (shape.bits == 0 || shape.has_rate() || shape.length() > kMaxLength) return Verdict::retry;
  return run(std::type_identity<Path<0, Sharded>>());
}

}  // namespace allot::shm::plain
