#pragma once

#include <nlohmann/json_fwd.hpp>

#include <optional>
#include <string>
#include <vector>

#include "ledger/billing/measure.hpp"
#include "ledger/billing/price.hpp"

namespace allot::billing {

// Raised whenever the same facts and prices could give another invoice.
inline constexpr int kCalculationVersion = 1;

inline constexpr std::string_view kUsageLine = "usage";
inline constexpr std::string_view kAdjustmentLine = "adjustment";
inline constexpr std::string_view kDiscountLine = "discount";
inline constexpr std::string_view kCreditLine = "credit";

// Where one series of one period stands.
struct Standing {
  std::int64_t facts = 0;
  Decimal quantity;
  Decimal amount;
};

struct Line {
  std::string kind;
  std::string description;  // a credit's is its name
  Decimal amount;

  // The rest is for usage and adjustments, which bill the way from `before` to `after`.
  Period period;
  Series series;
  std::optional<Price> price;
  Standing before;
  Standing after;

  bool has_facts() const { return kind == kUsageLine || kind == kAdjustmentLine; }
};

struct DailyUsage {
  std::string label;
  std::string unit;
  std::vector<std::string> quantities;  // one for each day of the period
};

struct Invoice {
  std::string tenant;
  Period period;
  std::string time_zone;
  std::string issuer;
  std::string currency;
  int places = 2;
  int calculation_version = kCalculationVersion;
  Position position = 0;  // of the last of the tenant's records that it has seen
  std::vector<Line> lines;
  std::vector<DailyUsage> daily;  // of the dearest lines
  std::string closed_at;          // empty while provisional
  std::string closed_by;

  Decimal total() const;
};

nlohmann::json document_of(const Invoice& invoice);
Invoice invoice_in(const nlohmann::json& document);

}  // namespace allot::billing
