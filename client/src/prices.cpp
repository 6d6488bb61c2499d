#include "client/src/prices.hpp"

#include <bit>

#include "client/src/handle.hpp"

namespace allot::detail {
namespace {

constexpr std::size_t kFewestCachedPrices = 256;
constexpr std::size_t kMostCachedPrices = 1 << 18;

// The same in any order.
ALLOT_INLINE std::uint64_t key_of(const shm::Hasher& hasher, std::span<const Dimension> dimensions) {
  std::uint64_t key = 0;
  for (const Dimension& each : dimensions)
    key += (hasher.text(each.name) | 1) * std::rotl(hasher.text(each.value), 17);
  return key;
}

ALLOT_INLINE std::uint64_t key_for_tenant(std::uint64_t key, const shm::Segment& segment,
                                          const shm::BoundDemand& budget) {
  return key ^ segment.records[budget.quota].name.low.peek();
}

// Empty if a dimension has no name, a name with = in it, or the name of another.
std::optional<std::string> dimensions_in_name(std::span<const Dimension> given) {
  std::vector<Dimension> dimensions(given.begin(), given.end());
  std::ranges::sort(dimensions, {}, &Dimension::name);
  if (std::ranges::adjacent_find(dimensions, {}, &Dimension::name) != dimensions.end()) return std::nullopt;
  std::string text;
  for (const auto& [name, value] : dimensions) {
    if (name.empty() || name.find('=') != std::string_view::npos) return std::nullopt;
    text += '/' + quota_name({std::string(name).append("=").append(value)});
  }
  return text;
}

}  // namespace

ALLOT_INLINE bool PriceCache::find(std::span<const shm::Record> records, std::uint64_t key,
                                   shm::BoundDemand& out) const {
  for (std::size_t at = key;; ++at) {
    const Entry& entry = entries_[at & (entries_.size() - 1)];
    if (entry.key == key) [[likely]] {
      return Binding{entry.binding}.bind(records, 0, out);
    }
    if (entry.key == 0) return false;
  }
}

void PriceCache::quote(const shm::Segment& segment, const PricedUsage& usage, shm::BoundDemand* out,
                       Quote& quote) const {
  using shm::UnitPrice;
  const std::span<const shm::Record> records = segment.records.first(segment.quota_extent());
  const std::uint64_t dimensions = key_of(segment.hasher, usage.dimensions);
  shm::u128 parts = 0;
  bool is_plain = true;
  for (std::uint64_t* key = quote.keys.data(); const Quantity& quantity : usage.quantities) {
    *key = dimensions + segment.hasher.text(quantity.meter);
    const UnitPrice price = find(records, *key++, *out) ? UnitPrice::of(records[out->quota]) : UnitPrice();
    is_plain &= !price.has(UnitPrice::kEnded | UnitPrice::kTiered | UnitPrice::kFixed) &&
                quantity.amount <= kMaxAmount;
    parts += price.parts_for(quantity.amount);
    out++->amount = quantity.amount;
  }
  quote.cost = is_plain ? shm::cost_of(parts) : UINT64_MAX;
}

shm::ResultCode PriceCache::bind_for_tenant(const shm::Segment& segment, const PricedUsage& usage,
                                            const Keys& keys, shm::BoundDemand& budget,
                                            shm::BoundDemand* out) const {
  if (!budget.plan.has(shm::CallPlan::kBudget)) return shm::ResultCode::bad_name;
  const std::span<const shm::Record> records = segment.records.first(segment.quota_extent());
  const bool has_own_prices = budget.plan.has(shm::CallPlan::kOwnPrices);
  shm::u128 parts = 0;
  for (const std::uint64_t* key = keys.data(); const Quantity& quantity : usage.quantities) {
    if (!has_own_prices && !find(records, *key, *out)) return shm::ResultCode::replanned;
    if ((has_own_prices || shm::UnitPrice::of(records[out->quota]).has(shm::UnitPrice::kTiered)) &&
        !find(records, key_for_tenant(*key, segment, budget), *out))
      return shm::ResultCode::replanned;
    const shm::Record& record = records[out->quota];
    const auto price = shm::UnitPrice::of(record);
    if (price.has(shm::UnitPrice::kEnded)) return shm::ResultCode::unpriced;
    if (quantity.amount > kMaxAmount) return shm::ResultCode::bad_amounts;
    parts += shm::parts_at(record, price, quantity.amount);
    out++->amount = quantity.amount;
    ++key;
  }
  budget.amount = shm::cost_of(parts);
  return budget.amount > kMaxAmount ? shm::ResultCode::bad_amounts : shm::ResultCode::ok;
}

shm::ResultCode PriceCache::resolve(ThreadState& thread_state, Patience& patience, const PricedUsage& usage,
                                    const shm::BoundDemand& budget, std::string_view budget_name) {
  const shm::Segment& segment = *thread_state.segment;
  const std::optional<std::string> dimensions = dimensions_in_name(usage.dimensions);
  if (!budget.plan.has(shm::CallPlan::kBudget)) return shm::ResultCode::bad_name;
  if (!dimensions) return shm::ResultCode::bad_dimensions;
  // Before any is learned, so that none of this call's is forgotten.
  const std::size_t places_each =
      entries_.size() < kMostCachedPrices ? 4 : 2;  // a collision costs a misprediction
  if (places_each * (used_ + 2 * usage.quantities.size()) > entries_.size()) {
    entries_.assign(std::clamp(4 * entries_.size(), kFewestCachedPrices, kMostCachedPrices), {});
    used_ = 0;
  }
  const std::uint64_t dimensions_key = key_of(segment.hasher, usage.dimensions);
  for (const Quantity& quantity : usage.quantities) {
    const std::uint64_t key = dimensions_key + segment.hasher.text(quantity.meter);
    const std::string name = '/' + quota_name({quantity.meter}) + *dimensions;
    shm::BoundDemand found{};
    if (!budget.plan.has(shm::CallPlan::kOwnPrices)) {
      if (const shm::ResultCode code = learn(thread_state, patience, budget.quota, key, name, found);
          code != shm::ResultCode::ok)
        return code;
      if (!shm::UnitPrice::of(segment.records[found.quota]).has(shm::UnitPrice::kTiered)) continue;
    }
    const shm::ResultCode code =
        learn(thread_state, patience, budget.quota, key_for_tenant(key, segment, budget),
              std::string(name).append(shm::kBeforeBudget).append(budget_name), found);
    if (code != shm::ResultCode::ok) return code;
  }
  return shm::ResultCode::ok;
}

shm::ResultCode PriceCache::learn(ThreadState& thread_state, Patience& patience, std::uint32_t budget,
                                  std::uint64_t key, const std::string& name, shm::BoundDemand& out) {
  const shm::Segment& segment = *thread_state.segment;
  if (find(segment.records.first(segment.quota_extent()), key, out)) return shm::ResultCode::ok;
  Handle handle(name, Handle::Of::price);
  const shm::ResultCode code = handle.resolve(thread_state, patience, budget);
  if (code == shm::ResultCode::bad_name) return shm::ResultCode::bad_dimensions;
  if (code == shm::ResultCode::unknown_quota) return shm::ResultCode::unpriced;
  if (code != shm::ResultCode::replanned || !handle.look_up(segment) || !handle.bind(segment, 0, out))
    return code;
  std::size_t at = key & (entries_.size() - 1);
  while (entries_[at].key != key && entries_[at].key != 0) at = (at + 1) & (entries_.size() - 1);
  used_ += entries_[at].key == 0 ? 1 : 0;
  entries_[at] = {key, handle.binding.load()};
  return shm::ResultCode::ok;
}

}  // namespace allot::detail
