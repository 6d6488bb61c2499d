#pragma once

#include <nlohmann/json_fwd.hpp>

#include <optional>
#include <string>
#include <vector>

#include "billing/pricing/measure.hpp"
#include "billing/pricing/price.hpp"

namespace allot::billing {

// Raised whenever the same facts and prices could give another invoice.
inline constexpr int kCalculationVersion = 2;

inline constexpr std::string_view kUsageLine = "usage";
inline constexpr std::string_view kAdjustmentLine = "adjustment";
inline constexpr std::string_view kFeeLine = "fee";
inline constexpr std::string_view kIncludedLine = "included";
inline constexpr std::string_view kDiscountLine = "discount";
inline constexpr std::string_view kCreditLine = "credit";

// Where one series of one period stands.
struct InvoiceStatus {
  std::int64_t facts = 0;
  Decimal quantity;
  Decimal amount;
};

// A version's part of the time for which a meter has prices in a period.
struct TimeShare {
  Decimal seconds;
  Decimal of_seconds;
};

// The days of a period on which a tenant had one plan.
struct PlanDays {
  std::string plan;
  absl::CivilDay first;
  std::int64_t days = 0;
  std::int64_t of_days = 0;
  Decimal fee;  // for a whole period
};

struct Line {
  std::string kind;
  std::string description;
  Decimal amount;
  Period period;       // whose usage it bills, or takes a discount or a credit off
  std::string credit;  // its name

  // The rest is for usage and adjustments, which bill the way from `before` to `after`.
  Series series;
  std::optional<Price> price;
  InvoiceStatus before;
  InvoiceStatus after;
  std::vector<Step> steps;  // of `after`, and before any share is taken
  bool unpriced = false;    // it has no price, and its meter is not free
  int calculation_version = kCalculationVersion;

  // Version 1 has none of these: there a line has the facts that bear its stamp.
  absl::Time from = absl::InfinitePast();  // its facts are those of these event times
  absl::Time until = absl::InfiniteFuture();
  Decimal starts_after;     // the units of the period that came before its own
  Decimal period_quantity;  // of its meter, under all versions
  std::optional<TimeShare> share;
  Dimensions dimensions;         // those that its price names
  std::optional<PlanDays> plan;  // of a fee
  // Not stored: the quantity for each set of dimensions, where the rating was asked for that.
  std::map<Dimensions, Decimal> quantity_by_dimensions;

  bool has_facts() const { return kind == kUsageLine || kind == kAdjustmentLine; }
};

// A credit that holds in an invoice's period.
struct CreditBalance {
  std::string name;
  Decimal amount;
  Decimal left;  // after this invoice
  absl::Time expires = absl::InfiniteFuture();
  absl::Time from = absl::InfinitePast();  // the hour in which it was added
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
  int anchor_day = 1;
  Decimal included;  // the usage that its fees cover
  Decimal discount_percent;
  std::vector<CreditBalance> credits;  // in the order in which they are spent
  std::vector<DailyUsage> daily;       // of the dearest meters
  std::int64_t number = 0;             // 0 while provisional, and in calculation version 1
  std::string closed_at;               // empty while provisional
  std::string closed_by;

  Decimal total() const;
  absl::CivilDay first_day() const { return Calendar{.anchor_day = anchor_day}.first_day(period); }
  absl::CivilDay last_day() const { return Calendar{.anchor_day = anchor_day}.first_day(period + 1) - 1; }
  // Whether that line of it settles a period that was closed before.
  bool adjusts(const Line& line) const { return line.period != period; }
};

nlohmann::json document_of(const Invoice& invoice);
Invoice invoice_in(const nlohmann::json& document);

}  // namespace allot::billing
