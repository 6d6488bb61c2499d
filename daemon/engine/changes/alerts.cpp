#include "daemon/engine/changes/alerts.hpp"

#include <fmt/core.h>

#include "daemon/engine/state/notices.hpp"

namespace allot::engine {

// A rate and a concurrency refuse all the time, and come back by themselves. A new window, limit or top-up
// makes it news again.
void Alerts::on_refusal(std::uint32_t quota) {
  const config::Rule* const rule = quotas_.rule(quota);
  if (rule == nullptr || rule->kind != config::QuotaKind::capacity || rule->rate.units != 0) return;
  const ledger::Account& account = context_.ledger_state.account(quota);
  const config::TenantTerms& terms = quotas_.tenant_terms(quota);
  const Occasion occasion{account.serial, rule->window ? account.window_end_wall_ms : 0, rule->limit,
                          terms.top_ups};
  const std::uint64_t spent = quotas_.ever_spent(quota);
  const bool lacks_credit =
      terms.credit && saturating_sub(*terms.credit, spent) <= saturating_sub(rule->limit, account.committed);
  if (lacks_credit && !terms.low_credit && terms.top_ups != 0) return;  // the invoices may yet find some
  if (lacks_credit) look_at_credit(quota, account.reserved == 0);
  if (!is_wanted(*context_.config, config::kExhaustedEvent) ||
      std::exchange(exhausted_[quota], occasion) == occasion)
    return;
  Notice notice = notice_about(context_, config::kExhaustedEvent, quota, rule->limit);
  notice.occasion += fmt::format("\n{}\n{}\n{}", std::get<1>(occasion), rule->limit, terms.top_ups);
  notice.data.push_back({"reason", lacks_credit ? R"("credit")" : R"("limit")"});
  queue_notice(context_, std::move(notice));
}

// Once for each top-up. Credit that is too little for a call is low too, and that message must not take the
// place of the one that is due later.
void Alerts::look_at_credit(std::uint32_t quota, bool has_refused) {
  const config::TenantTerms& terms = quotas_.tenant_terms(quota);
  if (!terms.low_credit || !is_wanted(*context_.config, config::kLowCreditEvent)) return;
  const ledger::Account& account = context_.ledger_state.account(quota);
  const std::uint64_t left = saturating_sub(*terms.credit, quotas_.ever_spent(quota));
  const bool is_low = left <= *terms.low_credit;
  const Occasion occasion{account.serial, is_low, 0, terms.top_ups};
  if ((!is_low && !has_refused) || std::exchange(low_[quota], occasion) == occasion) return;
  const billing::Catalog& catalog = *context_.config->metering.catalog;
  const std::string tenant(context_.config->metering.rules->tenant_of(account.name));
  const Decimal money = catalog.after_discount(tenant, catalog.as_money(static_cast<std::int64_t>(left)));
  const std::uint64_t credit = catalog.in_budget_units(money).saturated_whole();
  queue_notice(context_, {config::kLowCreditEvent,
                          fmt::format("{}\n{}\n{}", account.name, terms.top_ups, is_low),
                          tenant,
                          {{"credit", json_string(text::format_money(credit, catalog.budget_places()))},
                           {"currency", json_string(catalog.currency)}}});
}

}  // namespace allot::engine
