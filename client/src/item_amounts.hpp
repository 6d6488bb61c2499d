// Turns what a commit or a report of progress names into an amount for each of a priced hold's items.
#pragma once

#include <allot/allot.hpp>

#include "shm/ops/settlement.hpp"

namespace allot::detail {

// For the price record with that `meter_of`: the amount of its metered quota, if the hold has one. `amounts`
// are those of the hold's quotas.
[[gnu::noinline]] inline std::optional<std::uint64_t> metered_amount(const shm::Segment& segment,
                                                                     std::uint32_t slot,
                                                                     std::span<const std::uint64_t> amounts,
                                                                     std::uint64_t meter) {
  std::optional<std::uint64_t> sum;
  for (unsigned index = 1; index < amounts.size(); ++index) {
    const std::uint32_t quota = segment.item_of(slot, index).load().quota;
    if (quota < segment.quota_extent() && segment.records[quota].name.low.peek() == meter)
      sum = sum.value_or(0) + amounts[index];
  }
  return sum;
}

// A hold's amounts, in the order of its items.
struct ItemAmounts {
  std::array<std::uint64_t, shm::kMaxItems> values;
  std::size_t count = 0;

  [[nodiscard]] std::span<const std::uint64_t> all() const { return {values.data(), count}; }

  // `unpriced` if the hold lacks one of the meters. There is no `usage` if its reserve named none.
  // With no `others`, a commit spends the other quotas whole, and progress reports none of them.
  ALLOT_INLINE shm::ResultCode of_usage(const shm::Segment& segment, const shm::HoldId& id,
                                        std::span<const Quantity> usage,
                                        std::span<const std::uint64_t> others, bool is_progress = false) {
    if (usage.size() > shm::kMaxItems) return shm::ResultCode::bad_amounts;
    // The names are hashed while the slot's lines are on their way.
    if (id.slot < segment.slots.size()) {
      shm::prefetch_to_write(&segment.slots[id.slot].word);
      shm::prefetch(&segment.slots[id.slot].items.back());
      shm::prefetch(&segment.slot_overflows[0][id.slot]);
    }
    std::array<std::uint64_t, shm::kMaxItems> meters;
    for (std::size_t index = 0; index < usage.size(); ++index)
      meters[index] = segment.hasher.text(usage[index].meter);
    shm::HoldHead hold;
    if (const shm::ResultCode code = hold.read(segment, id); code != shm::ResultCode::ok) return code;
    const std::span<shm::Record> records = segment.records.first(segment.quota_extent());
    std::size_t at = 0;
    std::size_t quotas = 0;
    std::size_t metered = 0;
    unsigned matched = 0;  // a bit for each of `usage`
    shm::u128 parts = 0;
    bool is_sound = true;
    segment.for_each_item(id.slot, hold.count, [&](const shm::SharedItem& shared) ALLOT_LAMBDA {
      const shm::Item item = shared.load();
      std::uint64_t value = 0;
      if (item.quota >= records.size()) [[unlikely]] {
        is_sound = false;
      } else if (item.shape.bits != 0) {
        if (item.shape.has_counter()) shm::prefetch_to_write(&records[item.quota]);
        if (quotas == 0) shm::prefetch(&records[item.quota].path);
        value = quotas - 1 < others.size() ? others[quotas - 1] : is_progress ? 0 : item.amount;
        ++quotas;
      } else {
        const std::uint64_t meter = shm::meter_of(records[item.quota]).peek();
        // A commit most often names its meters in the reserve's order.
        std::size_t index = at - quotas;
        if (index >= usage.size() || meters[index] != meter) [[unlikely]] {
          index = std::find(meters.data(), meters.data() + usage.size(), meter) - meters.data();
        }
        if (index != usage.size()) [[likely]] {
          value = usage[index].amount;
          matched |= 1U << index;
        } else {
          const auto amount = metered_amount(segment, id.slot, {values.data(), quotas}, meter);
          value = amount.value_or(0);
          metered += amount.has_value() ? 1 : 0;
        }
        parts += shm::parts_at(records[item.quota], value & kMaxAmount);
      }
      values[at++] = value;
    });
    count = at;
    values[0] = shm::cost_of(parts);
    is_sound &= quotas != at && usage.empty() == (quotas + metered == at) &&
                (others.empty() || others.size() == quotas - 1);
    const shm::ResultCode code = shm::HoldHead::finish(segment, id, is_sound);
    return code == shm::ResultCode::ok && matched + 1 != 1U << usage.size() ? shm::ResultCode::unpriced
                                                                            : code;
  }
};

}  // namespace allot::detail
