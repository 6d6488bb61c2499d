// An open invoice: its usage, its discount and credits, and what it settles of the periods before it.
//
// Periods are worked through in calendar order, open or closed, as if each fact had come in time. A closed
// one keeps the discount and the credits that it closed with. Where the result differs from what was billed,
// the difference is a line. So no order of arrival or of closing changes what a tenant pays or has left.
//
// Version 1 had no such step: the credit that it spent stays spent, and its adjustments count as charges of
// the invoice that carries them.

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "billing/invoice/account.hpp"
#include "billing/invoice/rating.hpp"

namespace allot::billing {
namespace {

bool adjusts_version_1(const Line& line) {
  return line.kind == kAdjustmentLine && line.calculation_version == 1;
}

// The discount and the credits that `terms` take off `charged`, even where they come to nothing.
std::vector<Line> deductions(const Invoice& terms, Decimal charged, std::map<std::string, Decimal>& spent) {
  const Decimal discount = (charged * terms.discount_percent).divided_by(100, terms.places);
  std::vector<Line> lines{{std::string(kDiscountLine),
                           fmt::format("{}% discount", terms.discount_percent.text()), -discount,
                           terms.period}};
  charged += -discount;
  for (const CreditBalance& credit : terms.credits) {
    const Decimal used = std::max(std::min(credit.amount - spent[credit.name], charged), Decimal());
    spent[credit.name] += used;
    charged += -used;
    lines.push_back({std::string(kCreditLine), credit.name, -used, terms.period, credit.name});
  }
  return lines;
}

}  // namespace

Invoice TenantAccount::draft(Period period) {
  Invoice invoice = charges(period);
  const Decimal charged = invoice.total();
  Spending spent = settle_earlier_periods(period, invoice.lines);
  for (Line& line : deductions(invoice, charged, spent)) {
    if (line.amount.sign() != 0) invoice.lines.push_back(std::move(line));
  }
  for (CreditBalance& credit : invoice.credits)
    credit.left = std::max(credit.amount - spent[credit.name], Decimal());
  return invoice;
}

// An open period's terms, and the lines that its own discount and credits apply to.
Invoice TenantAccount::charges(Period period) {
  const Contract& contract = catalog_.contract(tenant());
  Invoice invoice{
      .tenant = tenant(),
      .period = period,
      .currency = catalog_.currency,
      .places = catalog_.currency_places,
      .lines = rate_period(usage_, {period, catalog_.zone_of(tenant()), catalog_.currency_places}),
      .discount_percent = contract.discount_percent};
  for (const Credit& credit : contract.credits) {
    if (credit.from.value_or(period) <= period && period <= credit.through.value_or(period))
      invoice.credits.push_back({credit.name, credit.amount});
  }
  for (Period closed = first_of_closed_run(period); closed < period; ++closed) {
    if (closings().at(closed).calculation_version == 1)
      std::ranges::move(late_usage(closed), std::back_inserter(invoice.lines));
  }
  return invoice;
}

bool TenantAccount::has_credits() {
  return !catalog_.contract(tenant()).credits.empty() ||
         std::ranges::any_of(closings(), [](const auto& each) { return each.second.has_credits; });
}

// Adds the lines that settle the closed periods just before `period`, and returns the credit spent before it.
TenantAccount::Spending TenantAccount::settle_earlier_periods(Period period, std::vector<Line>& adjustments) {
  const Period first_settled = first_of_closed_run(period);
  Spending spent;
  std::set<Period> earlier;
  // Only credits tie one period to another.
  if (has_credits()) {
    std::ranges::copy(usage_.periods(), std::inserter(earlier, earlier.end()));
    for (const auto& [closed, closing] : closings()) {
      earlier.insert({closed, closed + 1});
      if (closing.calculation_version != 1 || !closing.has_credits) continue;
      for (const Line& line : final_invoice(closed).lines) {
        if (line.kind == kCreditLine) spent[line.credit] += -line.amount;
      }
    }
    earlier.erase(earlier.lower_bound(period), earlier.end());
  } else {
    for (Period closed = first_settled; closed < period; ++closed) {
      if (has_late_facts(closed)) earlier.insert(closed);
    }
  }
  for (const Period each : earlier) {
    if (!is_closed(each)) {
      const Invoice open = charges(each);
      deductions(open, open.total(), spent);
    } else if (closings().at(each).calculation_version > 1) {
      std::vector<Line> lines = settle(each, spent);
      if (each >= first_settled) std::ranges::move(lines, std::back_inserter(adjustments));
    }
  }
  return spent;
}

// What a closed period now comes to, less what has been billed for it.
std::vector<Line> TenantAccount::settle(Period period, Spending& spent) {
  const Invoice& closed = final_invoice(period);
  const std::vector<const Line*> billed = billed_for(period);
  std::vector<Line> lines = late_usage(period);
  Decimal charged;
  for (const Line& line : lines) charged += line.amount;
  for (const Line* line : billed) charged += line->has_facts() ? line->amount : 0;
  for (const Line& line : closed.lines) charged += adjusts_version_1(line) ? line.amount : 0;

  for (Line& due : deductions(closed, charged, spent)) {
    for (const Line* line : billed) {
      if (line->kind == due.kind && line->credit == due.credit) due.amount += -line->amount;
    }
    if (due.amount.sign() == 0) continue;
    const bool came_back = due.kind == kCreditLine && due.amount.sign() > 0;
    due.description += (came_back ? ", given back from " : ", adjustment for ") + to_text(period);
    lines.push_back(std::move(due));
  }
  return lines;
}

}  // namespace allot::billing
