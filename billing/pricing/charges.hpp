// Turns usage into whole units for each window of each quota, and keeps the fractions that are left over.
#pragma once

#include <map>
#include <span>

#include "billing/facts/record.hpp"
#include "billing/pricing/catalog.hpp"

namespace allot::billing {

using QuotaWindow = std::pair<std::int64_t, std::string>;  // its end or 0, and the quota

// Charges added up, window by window.
class ChargeSums {
 public:
  void add(const Charge& charge) { units_[{charge.window_end_ms, charge.quota}] += charge.units; }
  std::vector<Charge> charges() const;

 private:
  std::map<QuotaWindow, Decimal> units_;
};

struct TimedUsage {
  std::int64_t time_ms;
  Decimal quantity;
};

class Charger {
 public:
  // Adds what the usage comes to at each level. Later calls carry its fractions on until `end_group`.
  void charge(const std::vector<QuotaLevel>& levels, std::span<const TimedUsage> usage, std::int64_t now_ms,
              std::vector<Charge>& charges);
  void note_stored(const Charge& charge);
  // Forgets the fractions that were not stored, and those of windows that are over.
  void end_group(std::int64_t now_ms);

 private:
  std::map<QuotaWindow, Decimal> stored_;  // none is zero
  std::map<QuotaWindow, Decimal> drafted_;
};

}  // namespace allot::billing
