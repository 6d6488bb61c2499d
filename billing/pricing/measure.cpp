#include "billing/pricing/measure.hpp"

#include "billing/pricing/stamp.hpp"

namespace allot::billing {

bool Series::is_additive() const { return aggregation == kSum || aggregation == kCount; }

VersionShares shares_of(const Fact& fact) {
  if (fact.aggregation != kMax) return {{std::string(fact.unique_value), {1, weight_of(fact)}}};
  if (fact.corrects.empty()) return {{std::string(fact.quantity), {1, 1}}};
  const Decimal level = Decimal::of(fact.corrected_from) + Decimal::of(fact.quantity);
  return {{level.text(), {1, 1}}, VersionShare{std::string(fact.corrected_from), {0, -1}}};
}

void Measure::add(std::string_view value, const UsageTally& tally) {
  tally_ += tally;
  if (!value.empty()) weights_[std::string(value)] += tally.weight;
}

Decimal Measure::quantity(std::string_view aggregation) const {
  if (aggregation == kSum || aggregation == kCount) return tally_.weight;
  Decimal result;
  for (const auto& [value, weight] : weights_) {
    if (weight.sign() <= 0) continue;
    result = aggregation == kMax ? std::max(result, Decimal::of(value)) : result + 1;
  }
  return result;
}

}  // namespace allot::billing
