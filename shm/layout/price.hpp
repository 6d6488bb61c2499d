// A meter with its dimensions has a record like a quota's, with a price in place of a limit. A priced call is
// an item on a budget, and then an item with no shape on such a record for each meter. So usage goes through
// slots, journals and the ledger as amounts do, and changes no counter.
//
// The record's name is /METER/DIMENSION=VALUE..., with the dimensions in order. Where the price depends on
// the tenant, //BUDGET follows.
//
// A prepaid tenant's metered quota has a price record too, named //QUOTA. A call on it is priced without its
// caller's knowing: its items are the budget, its quotas, those records, and then any meters that it names.
#pragma once

#include "shm/layout/record.hpp"

namespace allot::shm {

inline constexpr std::size_t kMaxCallDimensions = 8;
inline constexpr std::string_view kBeforeBudget = "//";
inline constexpr std::string_view kBeforeMeteredQuota = "//";

// What one unit of usage costs: in billionths of a budget's unit or, if that is too many, in whole ones.
struct UnitPrice {
  static constexpr std::uint64_t kParts = 1'000'000'000;
  static constexpr std::uint64_t kWhole = std::uint64_t{1} << 63;
  static constexpr std::uint64_t kEnded = std::uint64_t{1} << 62;   // only the holds that stand pay it
  static constexpr std::uint64_t kTiered = std::uint64_t{1} << 61;  // each tenant has a record of its own
  static constexpr std::uint64_t kFixed = std::uint64_t{1} << 60;   // the record also has a FixedPrice
  static constexpr std::uint64_t kMostParts = kFixed - 1;
  static constexpr std::uint64_t kMostWhole = (std::uint64_t{1} << 44) - 1;  // so that no sum overflows
  std::uint64_t bits = kEnded;

  ALLOT_INLINE static UnitPrice of(const Record& record) { return {record.limit.load()}; }
  [[nodiscard]] ALLOT_INLINE bool has(std::uint64_t flag) const { return (bits & flag) != 0; }
  [[nodiscard]] ALLOT_INLINE u128 parts_for(std::uint64_t quantity) const {
    if (has(kWhole)) [[unlikely]] {
      return u128{bits & kMostWhole} * kParts * quantity;
    }
    return u128{bits & kMostParts} * quantity;
  }
};

// What a prepaid tenant's call holds beside its units, for a fee or a package that it may be the one to
// begin. The daemon stores it before it sets UnitPrice::kFixed, and leaves it when it clears that.
struct FixedPrice {
  std::uint64_t amount = 0;          // in a budget's units
  std::uint64_t every = kMaxAmount;  // so many units of usage, or part of them

  ALLOT_INLINE static FixedPrice of(const Record& record) {
    return {record.ceiling.load(), record.rates[0].load()};
  }
  void store(Record& record) const {
    record.ceiling.store(amount);
    record.rates[0].store(every);
  }
  [[nodiscard]] u128 parts_for(std::uint64_t quantity) const {
    const std::uint64_t count = quantity == 0 ? 0 : (quantity - 1) / std::max<std::uint64_t>(every, 1) + 1;
    return std::min<u128>(u128{amount} * count, kMaxAmount + 1) * UnitPrice::kParts;
  }
};

// What so much usage costs by a price's record.
ALLOT_INLINE u128 parts_at(const Record& record, UnitPrice price, std::uint64_t quantity) {
  if (price.has(UnitPrice::kFixed)) [[unlikely]] {
    return price.parts_for(quantity) + FixedPrice::of(record).parts_for(quantity);
  }
  return price.parts_for(quantity);
}
ALLOT_INLINE u128 parts_at(const Record& record, std::uint64_t quantity) {
  return parts_at(record, UnitPrice::of(record), quantity);
}

// Where a price's record has `Hasher::text` of its meter's name, or the low word of its metered quota's name.
// A commit reads it with the price, so they share a line.
ALLOT_INLINE Shared<std::uint64_t>& meter_of(Record& record) { return record.rates[1]; }

// What else the price record of a metered quota has, in the part of `path` that no price uses.
struct MeteredPrice {
  Digest budget{};
  std::uint64_t meter = 0;  // `Hasher::text` of its name

  static MeteredPrice of(const Record& record) {
    Parts parts;
    for (std::size_t at = 0; at < parts.size(); ++at) parts[at] = record.path[kFirst + at].load();
    return std::bit_cast<MeteredPrice>(parts);
  }
  void store(Record& record) const {
    for (std::size_t at = kFirst; const std::uint32_t part : std::bit_cast<Parts>(*this))
      record.path[at++].update(part);
  }

 private:
  static constexpr std::size_t kFirst = 2;
  using Parts = std::array<std::uint32_t, kMaxDepth - kFirst>;
};

// Rounded up. It is above kMaxAmount if no budget could hold it.
ALLOT_INLINE std::uint64_t cost_of(u128 parts) {
  parts += UnitPrice::kParts - 1;
  if (parts >> 64 == 0) [[likely]] {
    return static_cast<std::uint64_t>(parts) / UnitPrice::kParts;
  }
  return static_cast<std::uint64_t>(std::min<u128>(parts / UnitPrice::kParts, kMaxAmount + 1));
}

}  // namespace allot::shm
