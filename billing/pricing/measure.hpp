#pragma once

// How facts add up. Every aggregation is a sum of weights by value, so a correction is just a negative
// weight, and the order of arrival cannot matter.

#include <algorithm>
#include <string>
#include <string_view>
#include <unordered_map>

#include "base/text/decimal.hpp"
#include "billing/facts/record.hpp"

namespace allot::billing {

// Facts that are measured alike and have one price version: their stamp, or on an invoice what prices them.
struct Series {
  std::string meter;
  std::string price_version;
  std::string unit;
  std::string aggregation;

  static Series of(const Fact& fact) {
    return {std::string(fact.meter), std::string(fact.price_version), std::string(fact.unit),
            std::string(fact.aggregation)};
  }
  bool has(const Fact& fact) const {
    return meter == fact.meter && price_version == fact.price_version && unit == fact.unit &&
           aggregation == fact.aggregation;
  }
  // The same, whatever the price.
  Series of_any_version() const { return {meter, "", unit, aggregation}; }
  bool measures(const Fact& fact) const {
    return meter == fact.meter && unit == fact.unit && aggregation == fact.aggregation;
  }
  // Whether the quantities of a period's parts add up to the period's.
  bool is_additive() const;
  auto operator<=>(const Series&) const = default;
};

// The event times of some original facts. A correction counts at its original's.
struct TimeRange {
  std::int64_t first_ns = INT64_MAX;
  std::int64_t last_ns = INT64_MIN;

  TimeRange& operator+=(const TimeRange& other) {
    first_ns = std::min(first_ns, other.first_ns);
    last_ns = std::max(last_ns, other.last_ns);
    return *this;
  }
};

struct UsageTally {
  std::int64_t facts = 0;
  Decimal weight;

  UsageTally& operator+=(const UsageTally& other) {
    facts += other.facts;
    weight += other.weight;
    return *this;
  }
  bool operator==(const UsageTally&) const = default;
};

// What a fact adds under one value: none for a sum or a count, a level for a max, the value for a unique
// count.
struct VersionShare {
  std::string value;
  UsageTally tally;
};

// A correction of a max has a second share, which withdraws the old level.
struct VersionShares {
  VersionShare added;
  std::optional<VersionShare> withdrawn;
};
VersionShares shares_of(const Fact& fact);

class Measure {
 public:
  void add(std::string_view value, const UsageTally& tally);
  const UsageTally& tally() const { return tally_; }
  Decimal quantity(std::string_view aggregation) const;
  bool operator==(const Measure&) const = default;

 private:
  UsageTally tally_;
  std::unordered_map<std::string, Decimal> weights_;  // by value
};

}  // namespace allot::billing
