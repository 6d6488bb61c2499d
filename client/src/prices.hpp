// Finds the price records of a call's meters and dimensions. See shm/layout/price.hpp.
#pragma once

#include <allot/allot.hpp>

#include <array>

#include "shm/layout/price.hpp"
#include "shm/ops/admission.hpp"

namespace allot::detail {

struct ThreadState;
class Patience;

struct PricedUsage {
  std::span<const Quantity> quantities;
  std::span<const Dimension> dimensions;
};

// One thread's memory of which record a meter with its dimensions last had, so that a call spells no name.
class PriceCache {
 public:
  using Keys = std::array<std::uint64_t, shm::kMaxItems>;  // one for each meter

  // What a call costs by the list.
  struct Quote {
    Keys keys;
    std::uint64_t cost;  // above kMaxAmount unless each meter has a plain price that is cached
  };

  // Writes a demand for each meter. It needs nothing of the budget, and so is done while that is on its way.
  void quote(const shm::Segment& segment, const PricedUsage& usage, shm::BoundDemand* out,
             Quote& quote) const;
  // Makes the cost the budget's amount. `replanned` means that `resolve` is needed.
  ALLOT_INLINE shm::ResultCode bind(const shm::Segment& segment, const PricedUsage& usage, const Quote& quote,
                                    shm::BoundDemand& budget, shm::BoundDemand* out) const {
    using shm::CallPlan;
    if ((budget.plan.bits & (CallPlan::kBudget | CallPlan::kOwnPrices)) != CallPlan::kBudget ||
        quote.cost > kMaxAmount)
      return bind_for_tenant(segment, usage, quote.keys, budget, out);
    budget.amount = quote.cost;
    return shm::ResultCode::ok;
  }
  // Finds the records, and asks the daemon for those that are not there.
  shm::ResultCode resolve(ThreadState& thread_state, Patience& patience, const PricedUsage& usage,
                          const shm::BoundDemand& budget, std::string_view budget_name);

 private:
  struct Entry {
    std::uint64_t key = 0;  // a keyed hash of the meter, the dimensions and perhaps the budget
    std::uint64_t binding = UINT64_MAX;
  };

  [[nodiscard]] bool find(std::span<const shm::Record> records, std::uint64_t key,
                          shm::BoundDemand& out) const;
  shm::ResultCode bind_for_tenant(const shm::Segment& segment, const PricedUsage& usage, const Keys& keys,
                                  shm::BoundDemand& budget, shm::BoundDemand* out) const;
  shm::ResultCode learn(ThreadState& thread_state, Patience& patience, std::uint32_t budget,
                        std::uint64_t key, const std::string& name, shm::BoundDemand& out);

  // Open addressing. It is emptied rather than grown past a bound.
  std::vector<Entry> entries_ = std::vector<Entry>(1);
  std::size_t used_ = 0;
};

}  // namespace allot::detail
