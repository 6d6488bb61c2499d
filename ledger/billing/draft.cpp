// The calculation of an invoice that is still open.

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include <algorithm>

#include "ledger/billing/account.hpp"

namespace allot::billing {
namespace {

constexpr std::size_t kChartedLines = 6;

}  // namespace

Invoice Account::draft(Period period) {
  Invoice invoice{.tenant = tenant_,
                  .period = period,
                  .time_zone = catalog_.zone_of(tenant_).name(),
                  .issuer = catalog_.issuer,
                  .currency = catalog_.currency,
                  .places = catalog_.currency_places,
                  .lines = rate_period(period, {})};
  invoice.position = projection_.db().number("SELECT position FROM tenants WHERE tenant = ?", tenant_);
  invoice.daily = daily_usage(invoice);
  std::ranges::move(adjustments(period), std::back_inserter(invoice.lines));
  apply_contract(invoice);
  return invoice;
}

// A line for each series with facts beyond those of its latest line in `billed`, on that line's terms.
std::vector<Line> Account::rate_period(Period period, const std::map<Series, Line>& billed) {
  std::map<Series, Measure> measures;
  projection_.each_usage(tenant_, period, [&](const Projection::UsageRow& row) {
    measures[row.series].add(row.value, row.tally);
  });
  std::vector<Line> lines;
  for (const auto& [series, measure] : measures) {
    Line line{
        .kind = std::string(kUsageLine), .description = series.meter, .period = period, .series = series};
    const auto earlier = billed.find(series);
    if (earlier != billed.end()) line.before = earlier->second.after;
    if (line.before.facts == measure.tally().facts) continue;
    line.price = earlier != billed.end() ? earlier->second.price : recorded_price(series);
    line.after = {measure.tally().facts, measure.quantity(series.aggregation)};
    if (line.price)
      line.after.amount = total(rate(*line.price, line.after.quantity)).rounded(catalog_.currency_places);
    line.amount = line.after.amount - line.before.amount;
    lines.push_back(std::move(line));
  }
  return lines;
}

std::vector<Line> Account::adjustments(Period period) {
  const std::vector<Invoice> run = closed_run_before(period);
  std::map<Period, std::map<Series, Line>> billed;
  std::map<Period, Position> seen_through;
  for (const Invoice& invoice : run) {
    seen_through[invoice.period] = invoice.position;
    for (const Line& line : invoice.lines) {
      if (!line.has_facts()) continue;
      billed[line.period][line.series] = line;
      seen_through[line.period] = invoice.position;
    }
  }
  std::vector<Line> lines;
  for (const Invoice& invoice : run) {
    if (last_record_in(invoice.period) <= seen_through[invoice.period]) continue;
    for (Line& line : rate_period(invoice.period, billed[invoice.period])) {
      line.kind = kAdjustmentLine;
      line.description = fmt::format("{}, adjustment for {}", line.series.meter, to_text(line.period));
      lines.push_back(std::move(line));
    }
  }
  return lines;
}

std::optional<Price> Account::recorded_price(const Series& series) {
  if (series.price_version.empty()) return std::nullopt;
  Rows row = projection_.db().query(
      "SELECT terms FROM prices WHERE tenant IN (?, '') AND meter = ? AND version = ? ORDER BY tenant DESC",
      tenant_, series.meter, series.price_version);
  if (!row.next())
    throw DatabaseError(
        fmt::format("the projection lacks price {} of {}", series.price_version, series.meter));
  return price_with(nlohmann::json::parse(row.text(0)));
}

void Account::apply_contract(Invoice& invoice) {
  const Contract& contract = catalog_.contract(tenant_);
  const Decimal discount =
      (invoice.total() * contract.discount_percent * Decimal::of("0.01")).rounded(invoice.places);
  if (discount.sign() != 0) {
    invoice.lines.push_back({std::string(kDiscountLine),
                             fmt::format("{}% discount", contract.discount_percent.text()), -discount});
  }
  if (contract.credits.empty()) return;
  std::map<std::string, Decimal> spent = credits_spent();
  for (const Credit& credit : contract.credits) {
    if (invoice.period < credit.from.value_or(invoice.period) ||
        invoice.period > credit.through.value_or(invoice.period)) {
      continue;
    }
    const Decimal used =
        std::min(credit.amount - spent[credit.name], invoice.total()).rounded(invoice.places);
    if (used.sign() > 0) invoice.lines.push_back({std::string(kCreditLine), credit.name, -used});
  }
}

std::map<std::string, Decimal> Account::credits_spent() {
  std::map<std::string, Decimal> spent;
  for (Rows row = projection_.db().query("SELECT position FROM invoices WHERE tenant = ?", tenant_);
       row.next();) {
    for (const Line& line :
         invoice_in(nlohmann::json::parse(projection_.read(tenant_, row.number(0)).json)).lines) {
      if (line.kind == kCreditLine) spent[line.description] += -line.amount;
    }
  }
  return spent;
}

std::vector<DailyUsage> Account::daily_usage(const Invoice& invoice) {
  std::vector<const Line*> dearest;
  dearest.reserve(invoice.lines.size());
  for (const Line& line : invoice.lines) dearest.push_back(&line);
  std::ranges::sort(dearest, [](const Line* left, const Line* right) {
    return left->amount != right->amount ? left->amount > right->amount : left < right;
  });
  dearest.resize(std::min(dearest.size(), kChartedLines));

  std::map<Series, std::vector<Measure>> days;
  for (const Line* line : dearest)
    days[line->series].resize(absl::CivilDay(invoice.period + 1) - absl::CivilDay(invoice.period));
  projection_.each_usage(tenant_, invoice.period, [&](const Projection::UsageRow& row) {
    const auto found = days.find(row.series);
    if (found != days.end()) found->second.at(row.hour.civil().day() - 1).add(row.value, row.tally);
  });
  std::vector<DailyUsage> daily;
  for (const Line* line : dearest) {
    const Series& series = line->series;
    DailyUsage& usage = daily.emplace_back();
    usage.label = series.price_version.empty() ? series.meter
                                               : fmt::format("{} ({})", series.meter, series.price_version);
    usage.unit = series.unit;
    for (const Measure& day : days[series])
      usage.quantities.push_back(day.quantity(series.aggregation).text());
  }
  return daily;
}

}  // namespace allot::billing
