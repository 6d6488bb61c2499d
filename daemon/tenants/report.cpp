#include "daemon/tenants/report.hpp"

#include "billing/pricing/included_usage.hpp"
#include "daemon/clock/wall_clock.hpp"
#include "daemon/metering/billing_state.hpp"

namespace allot::tenants {
namespace {

using ledger::TenantAction;

constexpr std::size_t kMostPartsOfALine = 200;

Json text_or_null(std::string_view text) { return text.empty() ? Json() : Json(text); }

std::string money_text(const billing::Catalog& catalog, const Decimal& money) {
  const Decimal units = catalog.in_budget_units(std::max(money, Decimal())).floor();
  return text::format_money(static_cast<std::uint64_t>(units.saturated_whole()), catalog.budget_places());
}

Json history_of(const ledger::Tenant& tenant, const billing::Catalog& catalog) {
  static constexpr std::array kActions{"set", "suspend", "resume", "end", "credit"};
  Json rows = Json::array();
  for (const ledger::TenantChanged& change : tenant.changes) {
    if (ledger::has_only_a_key(change)) continue;
    Json& row = rows.emplace_back(Json{{"time", text::format_time(change.wall_ms)},
                                       {"action", kActions.at(static_cast<std::size_t>(change.action))},
                                       {"actor", change.actor}});
    if (ledger::starts_or_ends_plan(change))
      row["from"] = absl::FormatCivilTime(billing::day_numbered(change.day));
    if (!change.name.empty()) row[change.action == TenantAction::credit ? "key" : "plan"] = change.name;
    if (!change.time_zone.empty()) row["time_zone"] = change.time_zone;
    if (change.anchor_day != 0) row["anchor_day"] = change.anchor_day;
    if (change.amount != 0) row["amount"] = money_text(catalog, catalog.as_money(change.amount));
    if (change.expires_wall_ms != 0) row["expires_at"] = text::format_time(change.expires_wall_ms);
  }
  return rows;
}

Json next_plan_of(const ledger::Tenant& tenant, std::int64_t today) {
  const ledger::TenantChanged* const present = tenant.plan_on(today);
  const ledger::TenantChanged* next = nullptr;
  for (const ledger::TenantChanged& change : tenant.changes) {
    if (change.day > today && (next == nullptr || change.day < next->day) &&
        tenant.plan_on(change.day) == &change && (present == nullptr || present->name != change.name))
      next = &change;
  }
  if (next == nullptr) return nullptr;
  return {{"plan", text_or_null(next->name)},
          {"from", absl::FormatCivilTime(billing::day_numbered(next->day))}};
}

Json summary_of(const std::string& name, const ledger::Tenant* tenant, const billing::Catalog& catalog) {
  const billing::Calendar calendar = catalog.calendar_of(name, tenant);
  const absl::Time now = wall_clock::now();
  const config::Subscription present =
      tenant ? config::Subscription::of(*tenant, catalog, now) : config::Subscription();
  const auto plan = catalog.plans.find(present.plan);
  return {{"tenant", name},
          {"plan", text_or_null(present.plan)},
          {"next_plan", tenant ? next_plan_of(*tenant, billing::day_number(calendar.day_at(now))) : Json()},
          {"state", present.has_ended                  ? "ended"
                    : tenant && tenant->is_suspended() ? "suspended"
                                                       : "active"},
          {"prepaid", plan != catalog.plans.end() && plan->second.prepaid},
          {"credit", money_text(catalog, 0)},
          {"currency", catalog.currency},
          {"time_zone", calendar.zone.name()},
          {"anchor_day", calendar.anchor_day},
          {"period", billing::to_text(calendar.period_at(now))}};
}

bool has_credit(const std::string& name, const ledger::Tenant* tenant, const billing::Catalog& catalog) {
  return !catalog.contract(name).credits.empty() ||
         (tenant &&
          std::ranges::count(tenant->changes, TenantAction::credit, &ledger::TenantChanged::action) != 0);
}

void add_spending(billing::TenantAccount& account, const billing::CreditStanding& credit,
                  const std::vector<billing::Line>& usage, Json& row) {
  const billing::Catalog& catalog = account.catalog();
  row["credits"] = row["spending"] = Json::array();
  if (account.record() &&
      billing::included_in(catalog, *account.record(), account.present_period()).sign() > 0)
    row["included_left"] = money_text(catalog, credit.unused_included);
  for (const billing::CreditBalance& each : credit.credits) {
    const bool has_expired = each.expires <= account.now();
    row["credits"].push_back(
        {{"name", each.name},
         {"amount", money_text(catalog, each.amount)},
         {"left", money_text(catalog, has_expired ? 0 : each.left)},
         {"expired", money_text(catalog, has_expired ? each.left : 0)},
         {"expires_at", each.expires == absl::InfiniteFuture()
                            ? Json()
                            : Json(text::format_time(absl::ToUnixMillis(each.expires)))}});
  }
  for (const billing::Line& line : usage) {
    const auto add = [&](const billing::Dimensions& dimensions, const Decimal& quantity,
                         const Decimal& amount) {
      row["spending"].push_back({{"meter", line.series.meter},
                                 {"dimensions", dimensions},
                                 {"price_version", line.price ? Json(line.price->version) : Json()},
                                 {"quantity", quantity.text()},
                                 {"amount", line.unpriced ? Json() : Json(money_text(catalog, amount))}});
    };
    const auto& parts = line.quantity_by_dimensions;
    if (parts.empty() || parts.size() > kMostPartsOfALine || line.after.quantity.sign() == 0) {
      add(line.dimensions, line.after.quantity, line.amount);
      continue;
    }
    for (const auto& [dimensions, quantity] : parts)
      add(dimensions, quantity,
          (line.amount * quantity).divided_by(line.after.quantity, catalog.budget_places()));
  }
}

// What the invoices know of a tenant's credit, and what its budget had been charged for the same usage.
struct Billed {
  Decimal balance;
  Decimal unused_included;
  Decimal charged;
};

std::optional<Billed> read_invoices(metering::BillingState& state, bool detail, Json& row) {
  const std::string name = row["tenant"];
  if (const std::string host = state.placement(name).elsewhere; !host.empty()) {
    row["billing_host"] = host;
    return std::nullopt;
  }
  const Decimal charged = row["prepaid"] ? state.budgets().review(name) : 0;
  billing::TenantAccount account = state.account(name);
  account.use_former_prices();
  const std::vector<billing::Line> usage =
      account.usage_in(account.present_period(), account.catalog().budget_places(), detail);
  const billing::CreditStanding credit = account.credit(usage);
  if (detail) add_spending(account, credit, usage, row);
  return Billed{credit.balance, credit.unused_included, charged};
}

Spent spent_of(const server::HostedDomain& hosted, SharedStore* fleet, const std::string& budget) {
  const auto rule = hosted.core.config()->rule_for(budget);
  const Spent shared = fleet && rule && rule->scope == config::Scope::fleet ? fleet->spent(budget) : Spent();
  const auto own = hosted.core.call<Spent>([budget](engine::Engine& engine, const auto& done) {
    const std::optional<std::uint32_t> quota = engine.context.ledger_state.find(budget);
    if (!quota) return done(Spent());
    const ledger::Account& account = engine.context.ledger_state.account(*quota);
    done(Spent{std::min(account.ever_spent(), engine.quotas.ever_spent(*quota)), account.committed});
  });
  return shared.ever >= own.ever ? shared : own;
}

// Away from the billing host. A balance has included usage in it, and only a monthly budget tells how much of
// that is left.
std::optional<Decimal> credit_by_balance(const server::HostedDomain& hosted, const billing::Catalog& catalog,
                                         const ledger::Tenant& tenant, const Spent& spent) {
  const bool has_balance = tenant.balance.changes != 0;
  const std::string budget = billing::quota_for(catalog.budget, tenant.name());
  const config::TenantsAt now{&hosted.core.tenants(), wall_clock::now_ms()};
  const std::shared_ptr<const config::Config> config = hosted.core.config();
  // Only the invoices can say how much of that has been paid, and what lump sums leave of a first top-up.
  if (tenant.balance.sequence == 0 &&
      (spent.ever != 0 || config->metering.rules->meets_lump_sums(tenant.name())))
    return std::nullopt;
  const auto credit =
      static_cast<std::int64_t>(config->metering.rules->terms_of(budget, now).credit.value_or(0));
  Decimal left = catalog.as_money(credit - static_cast<std::int64_t>(spent.ever));
  const billing::Calendar calendar = catalog.calendar_of(tenant.name(), &tenant);
  const billing::Period period = calendar.period_at(wall_clock::now());
  const Decimal included = has_balance ? billing::included_in(catalog, tenant, period) : 0;
  if (included.sign() == 0 || left.sign() <= 0) return catalog.after_discount(tenant.name(), left);
  const auto rule = config->rule_for(budget, now);
  if (!rule || !rule->window || rule->window->unit != config::Window::Unit::month) return std::nullopt;
  const Decimal unused = included - catalog.as_money(static_cast<std::int64_t>(spent.in_window));
  return catalog.after_discount(tenant.name(), left - std::clamp(unused, Decimal(), left));
}

// A prepaid tenant's credit has also gone to what the invoices have not seen: other hosts' latest usage, and
// amounts that were spent with no meter.
std::optional<Decimal> credit_of(const server::HostedDomain& hosted, SharedStore* fleet,
                                 const billing::Catalog& catalog, const Json& row,
                                 const std::optional<Billed>& billed) {
  if (!row["prepaid"]) return billed ? std::optional(billed->balance) : std::nullopt;
  const std::string name = row["tenant"];
  const std::string budget = billing::quota_for(catalog.budget, name);
  const Spent spent = spent_of(hosted, fleet, budget);
  if (!billed) return credit_by_balance(hosted, catalog, *hosted.core.tenants().find(name), spent);
  const Decimal unseen =
      catalog.as_money(Decimal(static_cast<std::int64_t>(spent.ever)) - billed->charged.ceiling());
  return billed->balance -
         catalog.after_discount(name, std::max(unseen - billed->unused_included, Decimal()));
}

}  // namespace

std::shared_ptr<const billing::Catalog> catalog_of(const server::HostedDomain& hosted) {
  std::shared_ptr<const billing::Catalog> catalog = hosted.core.config()->metering.catalog;
  return catalog ? catalog : std::make_shared<billing::Catalog>();
}

Json describe_tenants(const server::HostedDomain& hosted, SharedStore* fleet,
                      std::span<const std::string> names, bool detail) {
  const std::shared_ptr<const billing::Catalog> catalog = catalog_of(hosted);
  Json rows = Json::array();
  std::map<std::size_t, std::optional<Billed>> billed;
  for (const std::string& name : names) {
    const ledger::TenantPtr tenant = hosted.core.tenants().find(name);
    rows.push_back(summary_of(name, tenant.get(), *catalog));
    // Reading a tenant's invoices also puts its plan's included usage in force, which a signup will use at
    // once.
    if (detail || rows.back()["prepaid"] || has_credit(name, tenant.get(), *catalog)) billed[rows.size() - 1];
    if (detail) rows.back()["history"] = tenant ? history_of(*tenant, *catalog) : Json::array();
  }
  if (billed.empty() || hosted.metering.started() == nullptr) return rows;
  hosted.metering.started()->with_state([&](metering::BillingState& state) {
    state.freshen();
    for (auto& [index, figures] : billed) figures = read_invoices(state, detail, rows[index]);
  });
  for (const auto& [index, figures] : billed) {
    Json& row = rows[index];
    if (!row["prepaid"] &&
        !has_credit(names[index], hosted.core.tenants().find(names[index]).get(), *catalog))
      continue;
    const std::optional<Decimal> credit = credit_of(hosted, fleet, *catalog, row, figures);
    row["credit"] = credit ? Json(money_text(*catalog, *credit)) : Json();
    if (credit && row["prepaid"] && credit->sign() < 0)
      row["overdrawn"] = money_text(*catalog, Decimal() - *credit);
    if (detail && figures && *credit < figures->balance)
      row["not_invoiced"] = money_text(*catalog, figures->balance - *credit);
  }
  return rows;
}

}  // namespace allot::tenants
