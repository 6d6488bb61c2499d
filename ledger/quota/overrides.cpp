#include "ledger/quota/overrides.hpp"

namespace allot::ledger {

void Overrides::apply(const RateSet& event) {
  if (!event.burst.limit || event.units == 0 || event.period_ms == 0)
    throw BadEvent("an override has no rate or no burst");
  put({event.burst, event.units, event.period_ms});
}

void Overrides::put(const Override& change) {
  std::vector<Override> left = of(change.name);
  std::erase_if(left, [&](const Override& older) { return !older.outlasts(change.until_ms); });
  if (change.limit) left.insert(left.begin(), change);
  in_force_.erase(change.name);
  beneath_.erase(change.name);
  if (!left.empty()) in_force_.emplace(change.name, left.front());
  if (left.size() > 1) beneath_[change.name].assign(left.begin() + 1, left.end());
}

std::vector<Override> Overrides::of(std::string_view name) const {
  std::vector<Override> all;
  if (const auto top = in_force_.find(name); top != in_force_.end()) all.push_back(top->second);
  if (const auto rest = beneath_.find(name); rest != beneath_.end())
    all.insert(all.end(), rest->second.begin(), rest->second.end());
  return all;
}

void Overrides::checkpoint(absl::FunctionRef<void(const Event&)> emit) const {
  for (const auto& [name, top] : in_force_) {
    const std::vector<Override> all = of(name);
    for (auto each = all.rbegin(); each != all.rend(); ++each) {
      const LimitSet& set = *each;
      emit(each->rate_units == 0 ? Event(set) : Event(RateSet{set, each->rate_units, each->rate_period_ms}));
    }
  }
}

}  // namespace allot::ledger
