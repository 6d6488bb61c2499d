// The counters of one path as the short way sees them: each loaded once, to be the expected word of one CAS.
#pragma once

#include <type_traits>

#include "shm/entry.hpp"
#include "shm/segment.hpp"
#include "shm/verdict.hpp"

namespace allot::shm::plain {

inline constexpr unsigned kMaxLength = 4;

// Has the compiler work a value out now. It would keep the inputs across the CASes, where registers are few.
template <class T>
ALLOT_INLINE T settled(T value) {
  asm volatile("" : "+r"(value));
  return value;
}

// As in counter.hpp, by halves, which GCC keeps in registers far better than a 128-bit number.
struct Step {
  static constexpr std::uint64_t kVersion = std::uint64_t{1} << 32;
  std::uint64_t low;
  std::uint64_t high;

  ALLOT_INLINE static Step taking(std::uint64_t amount) {
    return {settled(amount << 48), settled(kVersion + (amount >> 16))};
  }
  ALLOT_INLINE static Step giving_back(std::uint64_t reserved, std::uint64_t committed) {
    return {settled(committed - (reserved << 48)), settled(kVersion - ((reserved + 0xffff) >> 16))};
  }
};

// A counter's high half as it was loaded. Every change to the word changes that half.
struct Level {
  Record* record;
  std::uint64_t high;

  // The sum of the two fields never carries out of 48 bits.
  [[nodiscard]] ALLOT_INLINE std::uint64_t used(std::uint64_t low) const {
    return ((low >> 48) + low + (high << 16)) & kMaxAmount;
  }
  [[nodiscard]] ALLOT_INLINE std::uint32_t next_version() const {
    return static_cast<std::uint32_t>(high >> 32) + 1;
  }
  // The word of notes for a take, and for a give-back, at the next version. In the latter the low half is
  // not zero, but it is even and so not noted.
  [[nodiscard]] ALLOT_INLINE std::uint64_t take_note() const {
    return static_cast<std::uint32_t>((high >> 31 | 1) + 2);
  }
  [[nodiscard]] ALLOT_INLINE std::uint64_t give_back_note() const {
    return (high + Step::kVersion) << 1 | Step::kVersion;
  }
  [[nodiscard]] ALLOT_INLINE bool add(std::uint64_t low, Step step, Now now) const {
    if (!record->counter.add_to(low, high, step.low, step.high)) [[unlikely]] {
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
  static constexpr unsigned kLength = Known != 0 ? (std::bit_width(unsigned{Known}) + 1) / 2 : kMaxLength;

  // Whether `with_path` may choose this type for the item.
  ALLOT_INLINE static bool serves(std::uint64_t target) {
    if (Known != 0 && !Sharded) return target >> 32 == Known;
    const Item item = Item::of(target, 0);
    return (item.shard != 0) == Sharded && (Known != 0 ? item.shape.bits == Known : is_plain(item.shape));
  }
  ALLOT_INLINE static bool is_plain(Shape shape) {
    return shape.bits - 1U < (1U << 2 * kMaxLength) - 1 && !shape.has_rate();
  }

  ALLOT_INLINE Path(const Segment& segment, const Item& item)
      : segment_(segment),
        records_(segment.records.data()),
        leaf_(settled(records_ + item.quota)),
        item_{item.quota, Known != 0 ? Shape{Known} : item.shape, item.amount,
              Sharded ? item.shard : std::uint8_t{0}} {}

  [[nodiscard]] ALLOT_INLINE const Item& item() const { return item_; }
  [[nodiscard]] ALLOT_INLINE Record& leaf() const { return *leaf_; }
  [[nodiscard]] ALLOT_INLINE unsigned length() const { return Known != 0 ? kLength : item_.shape.length(); }
  [[nodiscard]] ALLOT_INLINE bool is_leaf(unsigned depth) const {
    return item_.shape.bits >> (2 * depth + 2) == 0;
  }
  [[nodiscard]] ALLOT_INLINE std::uint32_t index_at(unsigned depth) const {
    return Known != 0 && is_leaf(depth) ? item_.quota : leaf_->path[depth].peek();
  }
  [[nodiscard]] ALLOT_INLINE Record& record_at(unsigned depth) const {
    return Known != 0 && is_leaf(depth) ? *leaf_ : records_[index_at(depth)];
  }
  ALLOT_INLINE const Level& operator[](unsigned depth) const { return levels_[depth]; }

  ALLOT_INLINE const Level& load(unsigned depth) {
    Record* const record = settled(Sharded ? &segment_.counted_at(item_, depth) : &record_at(depth));
    return levels_[depth] = {record, record->counter.high()};
  }

  // Shows `visit` each depth that has a quota, until it returns false.
  template <bool LeafFirst = false, class Visit>
  ALLOT_INLINE bool all(Visit visit) const {
    const auto visit_if_ruled = [&](auto depth) ALLOT_LAMBDA {
      return item_.shape.at(depth) == Kind::none || visit(depth);
    };
    return [&]<unsigned... Index>(std::integer_sequence<unsigned, Index...>) ALLOT_LAMBDA {
      return (visit_if_ruled(std::integral_constant<unsigned, LeafFirst ? kLength - 1 - Index : Index>()) &&
              ...);
    }(std::make_integer_sequence<unsigned, kLength>());
  }

 private:
  const Segment& segment_;
  Record* records_;
  Record* leaf_;
  Item item_;
  std::array<Level, kLength> levels_{};
};

// Calls `run` with the type of path for the shape, or `otherwise` if the shape is not plain. The commonest,
// capacities all the way, are known.
template <bool Sharded, class Run, class Otherwise>
ALLOT_INLINE auto with_path(Shape shape, Run run, Otherwise otherwise) {
  if (shape.bits == 0b01) return run(std::type_identity<Path<0b01, Sharded>>());
  if (shape.bits == 0b01'01'01) return run(std::type_identity<Path<0b01'01'01, Sharded>>());
  if (shape.bits == 0b01'01) return run(std::type_identity<Path<0b01'01, Sharded>>());
  return Path<0, Sharded>::is_plain(shape) ? run(std::type_identity<Path<0, Sharded>>()) : otherwise();
}

}  // namespace allot::shm::plain
