#pragma once

// How facts add up. Every aggregation is a sum of weights by value, so a correction is just a negative
// weight, and the order of arrival cannot matter.

#include <string>
#include <string_view>
#include <unordered_map>

#include "ledger/billing/decimal.hpp"
#include "ledger/billing/record.hpp"

namespace allot::billing {

// The facts of one tenant and period that make one invoice line.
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
  auto operator<=>(const Series&) const = default;
};

struct Tally {
  std::int64_t facts = 0;
  Decimal weight;

  Tally& operator+=(const Tally& other) {
    facts += other.facts;
    weight += other.weight;
    return *this;
  }
  bool operator==(const Tally&) const = default;
};

// What a fact adds under one value: none for a sum or a count, a level for a max, the value for a unique
// count.
struct Share {
  std::string value;
  Tally tally;
};

// A correction of a max has a second share, which withdraws the old level.
struct Shares {
  Share added;
  std::optional<Share> withdrawn;
};
Shares shares_of(const Fact& fact);

class Measure {
 public:
  void add(std::string_view value, const Tally& tally);
  const Tally& tally() const { return tally_; }
  Decimal quantity(std::string_view aggregation) const;
  bool operator==(const Measure&) const = default;

 private:
  Tally tally_;
  std::unordered_map<std::string, Decimal> weights_;  // by value
};

}  // namespace allot::billing
