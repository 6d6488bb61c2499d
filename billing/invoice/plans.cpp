// What a tenant's history adds to an open invoice: its plans' fees and included usage, and its top-ups.

#include <fmt/core.h>

#include "billing/invoice/account.hpp"
#include "billing/pricing/included_usage.hpp"

namespace allot::billing {
namespace {

std::vector<PlanDays> plan_days(const ledger::Tenant& tenant, const Calendar& calendar, Period period) {
  const absl::CivilDay first = calendar.first_day(period);
  const absl::CivilDay next = calendar.first_day(period + 1);
  std::vector<PlanDays> stretches;
  for (absl::CivilDay day = first; day < next; ++day) {
    const ledger::TenantChanged* const change = tenant.plan_on(day_number(day));
    if (change == nullptr || change->name.empty()) continue;
    if (stretches.empty() || stretches.back().plan != change->name ||
        stretches.back().first + stretches.back().days != day)
      stretches.push_back({change->name, day, 0, next - first});
    ++stretches.back().days;
  }
  return stretches;
}

std::string fee_title(const PlanDays& stretch) {
  if (stretch.days == stretch.of_days) return "Plan " + stretch.plan;
  return fmt::format("Plan {}, {} of {} days", stretch.plan, stretch.days, stretch.of_days);
}

}  // namespace

void TenantAccount::add_fees(Invoice& invoice) const {
  if (!record_) return;
  for (PlanDays& stretch : plan_days(*record_, calendar_, invoice.period)) {
    const auto plan = catalog_.plans.find(stretch.plan);
    const bool is_known = plan != catalog_.plans.end();
    if (is_known) stretch.fee = plan->second.fee;
    if (is_known && stretch.fee.sign() == 0) continue;
    invoice.lines.push_back(
        {.kind = std::string(kFeeLine),
         .description = fee_title(stretch),
         .amount = (stretch.fee * stretch.days).divided_by(stretch.of_days, catalog_.currency_places),
         .period = invoice.period,
         .unpriced = !is_known,
         .plan = stretch});
  }
  invoice.included = included_in(catalog_, *record_, invoice.period);
}

std::vector<Period> TenantAccount::periods_with_fees() const {
  std::vector<Period> found;
  if (!record_) return found;
  Period period = present_period() + 1;
  for (const ledger::TenantChanged& change : record_->changes) {
    if (ledger::starts_or_ends_plan(change))
      period = std::min(period, calendar_.period_of(day_numbered(change.day)));
  }
  for (; period <= present_period(); ++period) {
    Invoice invoice{.period = period, .anchor_day = calendar_.anchor_day};
    add_fees(invoice);
    if (!invoice.lines.empty()) found.push_back(period);
  }
  return found;
}

// Those that expire come first, the earliest first.
void TenantAccount::set_credits(Invoice& invoice, absl::Time since) const {
  invoice.credits.clear();
  const Period period = invoice.period;
  for (const Credit& credit : catalog_.contract(tenant()).credits) {
    if (credit.from.value_or(period) <= period && period <= credit.through.value_or(period))
      invoice.credits.push_back({credit.name, credit.amount});
  }
  if (!record_) return;
  for (const ledger::TenantChanged& change : record_->changes) {
    const absl::Time expires =
        change.expires_wall_ms == 0 ? absl::InfiniteFuture() : absl::FromUnixMillis(change.expires_wall_ms);
    if (change.action != ledger::TenantAction::credit || expires <= since) continue;
    const absl::Time added = calendar_.hour_at(absl::FromUnixMillis(change.wall_ms)).start();
    // One that had expired when it was added can only be meant for the past.
    invoice.credits.push_back({top_up_name(change), catalog_.as_money(change.amount), 0, expires,
                               added < expires ? added : absl::InfinitePast()});
  }
  std::ranges::stable_sort(invoice.credits, {}, &CreditBalance::expires);
}

}  // namespace allot::billing
