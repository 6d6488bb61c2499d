#include "billing/invoice/explanation.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "billing/pricing/catalog.hpp"

namespace allot::billing {
namespace {

using Sentences = std::vector<std::string>;

std::string figure(const Decimal& value) { return grouped(value.text()); }

std::string moment(absl::Time time, const std::string& zone_name) {
  absl::TimeZone zone;  // UTC if it cannot be had, which the offset then shows
  const bool loaded = absl::LoadTimeZone(zone_name, &zone);
  const bool midnight = loaded && absl::FromCivil(absl::ToCivilDay(time, zone), zone) == time;
  return absl::FormatTime(midnight ? "%Y-%m-%d" : "%Y-%m-%d %H:%M:%E*S %Ez", time, zone);
}

std::string when_in_force(const Line& line, const std::string& zone_name) {
  std::string words;
  if (line.from != absl::InfinitePast()) words += " from " + moment(line.from, zone_name);
  if (line.until != absl::InfiniteFuture())
    words += (words.empty() ? " before " : " and before ") + moment(line.until, zone_name);
  return words;
}

// In the largest unit that gives whole numbers.
std::string share_in_words(const TimeShare& share) {
  for (const auto& [seconds, unit] : {std::pair(86'400, "days"), {3600, "hours"}, {60, "minutes"}}) {
    const Decimal part = share.seconds.divided_by(seconds, 0);
    const Decimal whole = share.of_seconds.divided_by(seconds, 0);
    if (part * seconds == share.seconds && whole * seconds == share.of_seconds)
      return fmt::format("{} of {} {}", figure(part), figure(whole), unit);
  }
  return fmt::format("{} of {} seconds", figure(share.seconds), figure(share.of_seconds));
}

void add_place_in_tiers(const Line& line, Sentences& out) {
  const Price& price = *line.price;
  const Decimal through = line.starts_after + line.after.quantity;
  const bool place_matters =
      price.model == Model::graduated || price.model == Model::package || price.free_units.sign() > 0;
  if (place_matters && line.starts_after.sign() > 0) {
    out.push_back(
        fmt::format("Earlier usage in the period came to {0}, so this line counts on from {0} to {1}.",
                    figure(line.starts_after), figure(through)));
  }
  if (price.free_units.sign() > 0) {
    const Decimal here = std::max(std::min(price.free_units, through) - line.starts_after, Decimal());
    out.push_back(fmt::format("The period's first {} are free, which covers {} of this line.",
                              figure(price.free_units), here.sign() > 0 ? figure(here) : "none"));
  }
  if (price.model == Model::volume && line.calculation_version > 1)
    out.push_back(fmt::format("The period's total of {} chooses the tier.", figure(line.period_quantity)));
  if (price.model == Model::package && line.steps.empty() && line.after.quantity.sign() > 0 &&
      through > price.free_units)
    out.emplace_back("It fits in a package that an earlier line paid for.");
}

void add_arithmetic(const Invoice& invoice, const Line& line, std::string_view times, Sentences& out) {
  const Price& price = *line.price;
  const std::string when = when_in_force(line, invoice.time_zone);
  const std::string& version = line.series.price_version;
  if (!version.empty())
    out.push_back(fmt::format("Price {}{}{}.", version, when.empty() ? "" : ", in force", when));
  if (line.share) {
    out.push_back(fmt::format("The {} of the whole period is {}.",
                              line.series.aggregation == kMax ? "peak" : "count of distinct values",
                              figure(line.after.quantity)));
  }
  add_place_in_tiers(line, out);
  for (const Step& step : line.steps) {
    out.push_back(
        fmt::format("{}{} {} {}{} = {}", figure(step.quantity),
                    price.model == Model::package ? " packages of " + figure(price.package_size) : "", times,
                    figure(step.unit_price), step.flat_fee.sign() != 0 ? " + " + figure(step.flat_fee) : "",
                    figure(step.amount())));
  }
  if (!line.share) return;
  out.push_back(fmt::format("This price held for {}, and that share of {} is {}.",
                            share_in_words(*line.share), figure(total(line.steps)),
                            grouped(line.after.amount.text(invoice.places))));
}

Sentences of_usage(const Invoice& invoice, const Line& line, std::string_view times) {
  Sentences out;
  const std::string when = when_in_force(line, invoice.time_zone);
  if (line.price) {
    add_arithmetic(invoice, line, times, out);
  } else if (line.unpriced) {
    out.push_back(
        fmt::format("Unpriced: no price covers this usage{}, so the invoice cannot be closed yet.", when));
  } else {
    out.push_back(fmt::format("This usage is free{}.", when));
  }
  if (line.kind != kAdjustmentLine) return out;
  if (line.after.facts == line.before.facts)
    out.push_back(fmt::format("Late usage in another part of {} changed this part.", to_text(line.period)));
  out.push_back(fmt::format("That is now {} for {}, less {} already billed for {}.",
                            grouped(line.after.amount.text(invoice.places)), figure(line.after.quantity),
                            grouped(line.before.amount.text(invoice.places)), figure(line.before.quantity)));
  return out;
}

Sentences of_credit(const Invoice& invoice, const Line& line) {
  const std::string period = to_text(line.period);
  const std::string amount = grouped(std::max(line.amount, -line.amount).text(invoice.places));
  Sentences out;
  if (!invoice.adjusts(line)) {
    out.push_back(fmt::format("The credit \"{}\" pays {} of this invoice.", line.credit, amount));
  } else if (line.amount.sign() > 0) {
    out.push_back(
        fmt::format("With usage as it now stands, {} takes {} less of the credit \"{}\". That goes back "
                    "to the credit, and is not paid out.",
                    period, amount, line.credit));
  } else {
    out.push_back(fmt::format("With usage as it now stands, the credit \"{}\" pays {} more of {}.",
                              line.credit, amount, period));
  }
  const auto balance = std::ranges::find(invoice.credits, line.credit, &CreditBalance::name);
  if (balance != invoice.credits.end()) {
    out.push_back(
        fmt::format("After this invoice {} of it is left.", grouped(balance->left.text(invoice.places))));
  } else if (invoice.adjusts(line)) {
    out.emplace_back("That credit has since ended.");
  }
  return out;
}

Sentences of_discount(const Invoice& invoice) {
  Decimal usage;
  for (const Line& line : invoice.lines) {
    const bool counts = invoice.adjusts(line) ? line.kind == kAdjustmentLine && line.calculation_version == 1
                                              : line.kind == kUsageLine || line.kind == kIncludedLine;
    if (counts) usage += line.amount;
  }
  return {fmt::format("It is {}% of {}, the usage that no plan includes.", invoice.discount_percent.text(),
                      grouped(usage.text(invoice.places))),
          "It is taken off before any credit is spent."};
}

}  // namespace

std::vector<std::string> explanation_of(const Invoice& invoice, const Line& line, std::string_view times) {
  if (line.has_facts()) return of_usage(invoice, line, times);
  if (line.kind == kCreditLine) return of_credit(invoice, line);
  if (line.plan) {
    return {fmt::format("The plan costs {} a period. The tenant had it for {} of the {} days, from {}.",
                        grouped(line.plan->fee.text(invoice.places)), line.plan->days, line.plan->of_days,
                        absl::FormatCivilTime(line.plan->first))};
  }
  if (line.kind == kIncludedLine && invoice.adjusts(line))
    return {fmt::format("The usage that the plans of {} included also covers its adjustments.",
                        to_text(line.period))};
  if (line.kind == kIncludedLine) {
    return {fmt::format("For the days on which the tenant had them, its plans include usage worth {}.",
                        grouped(invoice.included.text(invoice.places)))};
  }
  if (!invoice.adjusts(line)) return of_discount(invoice);
  return {fmt::format("The discount that {} was closed with also holds for its adjustments.",
                      to_text(line.period))};
}

std::string grouped(std::string number) {
  const std::size_t first = number.starts_with('-') ? 1 : 0;
  for (std::size_t at = std::min(number.find('.'), number.size()); at > first + 3;)
    number.insert(at -= 3, 1, ',');
  return number;
}

}  // namespace allot::billing
