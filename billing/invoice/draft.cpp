// An open invoice: its usage and fees, what comes off them, and what it settles of the periods before it.
//
// Periods are worked through in calendar order, open or closed, as if each fact had come in time. A closed
// one keeps the included usage, the discount and the credits that it closed with. Where the result differs
// from what was billed, the difference is a line. So no order of arrival or of closing changes what a tenant
// pays or has left. What such lines leave due is paid by the top-ups of the invoice that carries them.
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

// What is left to pay of this much usage.
Decimal net_usage(const Invoice& terms, const Decimal& usage) {
  const Decimal beyond = usage - std::clamp(usage, Decimal(), terms.included);
  return beyond - (beyond * terms.discount_percent).divided_by(100, terms.places);
}

// The times up to which charges are paid, one after the other: each expiry in the period, each arrival of a
// credit that goes before an older one, and the end of time. `credits` are in the order in which they are
// spent.
std::set<absl::Time> changes_of_order(const std::vector<CreditBalance>& credits,
                                      std::map<std::string, Decimal>& spent, absl::Time start,
                                      absl::Time end) {
  std::set<absl::Time> times{absl::InfiniteFuture()};
  absl::Time oldest_behind = absl::InfiniteFuture();
  for (auto credit = credits.rbegin(); credit != credits.rend(); ++credit) {
    if (credit->amount <= spent[credit->name]) continue;
    if (credit->expires < end) times.insert(credit->expires);
    if (credit->from > std::max(oldest_behind, start)) times.insert(credit->from);
    oldest_behind = std::min(oldest_behind, credit->from);
  }
  return times;
}

}  // namespace

TenantAccount::Charges TenantAccount::charges_of(const Invoice& invoice) {
  Charges charged;
  for (const Line& line : invoice.lines)
    (line.kind == kFeeLine ? charged.fees : charged.usage) += line.amount;
  return charged;
}

Decimal TenantAccount::Spending::share_of(const Decimal& carried) const {
  Decimal paid;
  for (const auto& [name, amount] : on_adjustments) paid += amount;
  return std::max(carried, -paid);
}

// Returns what each top-up pays. A refund goes back to those that have paid earlier adjustments, even if they
// have expired, so that credit never turns into cash.
std::map<std::string, Decimal> TenantAccount::pay_adjustments(const Invoice& terms, Decimal carried,
                                                              Spending& spent) {
  std::map<std::string, Decimal> used;
  const auto pay = [&](const std::string& name, const Decimal& part) {
    spent.by_credit[name] += part;
    spent.on_adjustments[name] += part;
    used[name] += part;
    carried += -part;
  };
  for (const auto& [name, paid] : spent.on_adjustments) pay(name, std::clamp(carried, -paid, Decimal()));
  for (const CreditBalance& credit : terms.credits) {
    // A contract's credit is for its own periods, and has no time of arrival.
    if (credit.from == absl::InfinitePast() || carried.sign() <= 0) continue;
    pay(credit.name, std::clamp(credit.amount - spent.by_credit[credit.name], Decimal(), carried));
  }
  return used;
}

// What `terms` take off the charges, even where it comes to nothing.
std::vector<Line> TenantAccount::deductions(const Invoice& terms, const Charges& charged, Spending& spent) {
  const Decimal included = std::clamp(charged.usage, Decimal(), terms.included);
  const Decimal net = net_usage(terms, charged.usage);
  std::vector<Line> lines{
      {std::string(kIncludedLine), "Usage included in the plan", -included, terms.period},
      {std::string(kDiscountLine), fmt::format("{}% discount", terms.discount_percent.text()),
       net - (charged.usage - included), terms.period}};
  Decimal paid;
  std::map<std::string, Decimal> used = pay_adjustments(terms, charged.carried, spent);
  const absl::Time end = end_of(terms.period);
  for (const absl::Time time :
       changes_of_order(terms.credits, spent.by_credit, calendar_.start(terms.period), end)) {
    Decimal payable = net + charged.fees;
    if (time < end) {
      RatingTerms until_then = terms_of(terms.period);
      until_then.before = time;
      until_then.places = terms.places;
      payable = std::min(payable,
                         time > now_ + catalog_.max_future
                             ? net
                             : net_usage(terms, Invoice{.lines = rate_period(usage_, until_then)}.total()));
    }
    for (const CreditBalance& credit : terms.credits) {
      if (credit.from >= time || credit.expires < std::min(time, end)) continue;
      const Decimal part =
          std::max(std::min(credit.amount - spent.by_credit[credit.name], payable - paid), Decimal());
      spent.by_credit[credit.name] += part;
      used[credit.name] += part;
      paid += part;
    }
  }
  const auto add_line = [&](const std::string& name, const Decimal& amount) {
    lines.push_back({std::string(kCreditLine), name, -amount, terms.period, name});
  };
  for (const CreditBalance& credit : terms.credits) add_line(credit.name, used[credit.name]);
  for (const auto& [name, amount] : used) {
    if (std::ranges::count(terms.credits, name, &CreditBalance::name) == 0) add_line(name, amount);
  }
  return lines;
}

Invoice TenantAccount::draft(Period period) {
  Invoice invoice = charges(period);
  Charges charged = charges_of(invoice);
  const Decimal own = invoice.total();
  Spending spent = settle_earlier_periods(period, invoice.lines);
  charged.carried = invoice.total() - own;
  for (Line& line : deductions(invoice, charged, spent)) {
    if (line.amount.sign() != 0) invoice.lines.push_back(std::move(line));
  }
  for (CreditBalance& credit : invoice.credits)
    credit.left = std::max(credit.amount - spent.by_credit[credit.name], Decimal());
  return invoice;
}

std::vector<Line> TenantAccount::usage_in(Period period, int places, bool splits_by_dimensions) {
  RatingTerms terms = terms_of(period);
  terms.places = places;
  terms.splits_by_dimensions = splits_by_dimensions;
  return rate_period(usage_, terms);
}

CreditStanding TenantAccount::credit(std::vector<Line> usage) {
  for (Line& line : usage) line.amount = line.amount.rounded(catalog_.budget_places());
  Invoice present = charges(present_period(), catalog_.budget_places(), std::move(usage));
  std::vector<Line> adjustments;
  Dues dues;
  Spending spent = settle_earlier_periods(present.period, adjustments, &dues);
  const Charges charged{.usage = charges_of(present).usage, .carried = Invoice{.lines = adjustments}.total()};
  Decimal owed = dues.owed + spent.share_of(charged.carried);
  owed += charged.usage + Invoice{.lines = deductions(present, charged, spent)}.total();
  set_credits(present, absl::InfinitePast());
  CreditStanding standing{present.credits, -owed, std::max(present.included - charged.usage, Decimal()),
                          dues.has_unlisted_usage || has_unlisted_usage(present.lines)};
  for (CreditBalance& each : standing.credits) {
    each.left = std::max(each.amount - spent.by_credit[each.name], Decimal());
    if (each.expires > now_) standing.balance += each.left;
  }
  return standing;
}

bool TenantAccount::has_unlisted_usage(std::span<const Line> lines) const {
  return std::ranges::any_of(lines, [&](const Line& line) {
    const Meter* const meter = catalog_.meter(line.series.meter);
    if (meter == nullptr) return line.unpriced || line.price;
    if (!line.price) return line.unpriced || !meter->free;
    const auto is_it = [&](const Price& price) {
      return std::tie(price.version, price.where, price.from, price.until) ==
             std::tie(line.price->version, line.price->where, line.price->from, line.price->until);
    };
    return meter->find_price(tenant(), is_it) == nullptr;
  });
}

Invoice TenantAccount::charges(Period period) {
  return charges(period, catalog_.currency_places, rate_period(usage_, terms_of(period)));
}

// An open period's terms, and the lines that its own discount and credits apply to.
Invoice TenantAccount::charges(Period period, int places, std::vector<Line> usage) {
  Invoice invoice{.tenant = tenant(),
                  .period = period,
                  .currency = catalog_.currency,
                  .places = places,
                  .lines = std::move(usage),
                  .anchor_day = calendar_.anchor_day,
                  .discount_percent = catalog_.contract(tenant()).discount_percent};
  add_fees(invoice);
  set_credits(invoice, calendar_.start(period));
  for (Period closed = first_of_closed_run(period); closed < period; ++closed) {
    if (closings().at(closed).calculation_version == 1)
      std::ranges::move(late_usage(closed), std::back_inserter(invoice.lines));
  }
  return invoice;
}

bool TenantAccount::has_credits() {
  return !catalog_.contract(tenant()).credits.empty() ||
         (record_ && std::ranges::count(record_->changes, ledger::TenantAction::credit,
                                        &ledger::TenantChanged::action) != 0) ||
         std::ranges::any_of(closings(), [](const auto& each) { return each.second.has_credits; });
}

// Adds the lines that settle the closed periods just before `period`, and returns the credit spent before it.
TenantAccount::Spending TenantAccount::settle_earlier_periods(Period period, std::vector<Line>& adjustments,
                                                              Dues* dues) {
  const Period first_settled = first_of_closed_run(period);
  Spending spent;
  std::set<Period> earlier;
  // Only credits tie one period to another.
  if (has_credits() || dues != nullptr) {
    std::ranges::copy(periods_with_fees(), std::inserter(earlier, earlier.end()));
    std::ranges::copy(usage_.periods(), std::inserter(earlier, earlier.end()));
    for (const auto& [closed, closing] : closings()) {
      earlier.insert({closed, closed + 1});
      if (closing.calculation_version != 1 || !closing.has_credits) continue;
      for (const Line& line : final_invoice(closed).lines) {
        if (line.kind == kCreditLine) spent.by_credit[line.credit] += -line.amount;
      }
    }
    earlier.erase(earlier.lower_bound(period), earlier.end());
  } else {
    for (Period closed = first_settled; closed < period; ++closed) {
      if (has_late_facts(closed)) earlier.insert(closed);
    }
  }
  for (Decimal carried; const Period each : earlier) {
    if (!is_closed(each)) {
      const Invoice open = charges(each);
      Charges charged = charges_of(open);
      charged.carried = std::exchange(carried, 0);
      const Decimal due = open.total() + spent.share_of(charged.carried);
      const Invoice off{.lines = deductions(open, charged, spent)};
      if (dues == nullptr) continue;
      dues->owed += std::max(due + off.total(), Decimal());
      dues->has_unlisted_usage |= has_unlisted_usage(open.lines);
    } else if (closings().at(each).calculation_version > 1) {
      std::vector<Line> lines = settle(each, spent);
      for (const Line& line : lines) carried += line.amount;
      if (dues != nullptr) dues->has_unlisted_usage |= has_unlisted_usage(lines);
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
  Charges charged{.fees = charges_of(closed).fees};
  for (const Line& line : lines) charged.usage += line.amount;
  for (const Line* line : billed) charged.usage += line->has_facts() ? line->amount : 0;
  for (const Line& line : closed.lines) {
    if (closed.adjusts(line)) (adjusts_version_1(line) ? charged.usage : charged.carried) += line.amount;
  }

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
