#include "daemon/config/rules/tenant_rules.hpp"

#include "billing/facts/event.hpp"
#include "billing/pricing/included_usage.hpp"
#include "billing/pricing/lump_sums.hpp"
#include "daemon/config/rules/name.hpp"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>

namespace allot::config {
namespace {

// A rate has no window, and its events need time to arrive.
constexpr double kShortestRateMemoryMs = 60'000;
constexpr std::int64_t kMostDaysBetweenZones = 2;

std::string_view name_above(std::string_view name) {
  const std::size_t slash = name.rfind('/');
  return name.substr(0, slash == std::string_view::npos ? 0 : slash);
}

// As far as the shorter goes.
bool agrees_with(const std::vector<std::string_view>& parts, const auto& pattern) {
  for (std::size_t i = 0; i < std::min(parts.size(), pattern.size()); ++i) {
    if (parts[i] != pattern[i] && parts[i] != "*" && pattern[i] != "*" && pattern[i] != billing::kTenantPart)
      return false;
  }
  return true;
}

bool is_named_by(std::string_view name, std::string_view pattern) {
  const std::vector<std::string_view> parts = name_parts(name);
  const std::vector<std::string_view> wanted = name_parts(pattern);
  return parts.size() == wanted.size() && agrees_with(parts, wanted);
}

std::vector<std::string> parts_of(std::string_view pattern) {
  const std::vector<std::string_view> parts = name_parts(pattern);
  return {parts.begin(), parts.end()};
}

void change_by(std::int64_t wall_ms, TenantTerms& terms) {
  terms.changes_at_ms = terms.changes_at_ms == 0 ? wall_ms : std::min(terms.changes_at_ms, wall_ms);
}

bool overrun_is_set(const RuleSet& rules, std::string_view name) {
  for (; !name.empty(); name = name_above(name)) {
    if (const auto rule = rules.find(name); rule && rule->charge_overrun) return true;
  }
  return false;
}

std::optional<std::int64_t> counted_until(const Rule& rule, std::int64_t time_ms, std::int64_t now_ms) {
  if (rule.kind == QuotaKind::rate) {
    const double refill_ms =
        static_cast<double>(rule.limit) * rule.rate.period_ms / static_cast<double>(rule.rate.units);
    if (static_cast<double>(now_ms - time_ms) > std::max(refill_ms, kShortestRateMemoryMs))
      return std::nullopt;
  }
  if (!rule.window) return 0;
  const std::int64_t end_ms = rule.window->end_after(time_ms);
  return end_ms > now_ms ? std::optional(end_ms) : std::nullopt;
}

}  // namespace

Subscription Subscription::of(const ledger::Tenant& tenant, const billing::Catalog& catalog,
                              absl::Time time) {
  const std::int64_t today = billing::day_number(catalog.calendar_of(tenant.name(), &tenant).day_at(time));
  const ledger::TenantChanged* change = tenant.plan_on(today);
  // A move to a zone where it is still yesterday takes back nothing that had begun.
  std::map<std::int64_t, const ledger::TenantChanged*> ahead;  // by day
  const ledger::TenantChanged* last_move = nullptr;
  for (const ledger::TenantChanged& each : tenant.changes) {
    if (!each.time_zone.empty() && !ahead.empty()) {
      billing::Calendar old = catalog.calendar_of(tenant.name(), nullptr);
      if (last_move != nullptr) absl::LoadTimeZone(last_move->time_zone, &old.zone);
      const std::int64_t moved_on = billing::day_number(old.day_at(absl::FromUnixMillis(each.wall_ms)));
      for (const auto& [day, begun] : ahead) {
        if (day <= moved_on && (change == nullptr || begun->number > change->number)) change = begun;
      }
    }
    if (!each.time_zone.empty()) last_move = &each;
    if (ledger::starts_or_ends_plan(each) && each.day > today && each.day <= today + kMostDaysBetweenZones)
      ahead[each.day] = &each;
  }
  return change == nullptr ? Subscription() : Subscription{change->name, change->name.empty()};
}

bool has_expired_since_balance(const ledger::Tenant& tenant, const ledger::TenantChanged& change,
                               std::int64_t wall_ms) {
  return change.expires_wall_ms != 0 && change.expires_wall_ms <= wall_ms &&
         (change.number >= tenant.balance.changes || change.expires_wall_ms > tenant.balance.wall_ms);
}

TenantRules::TenantRules(const billing::Catalog& catalog, const std::vector<std::string>& billed,
                         PlanRules plans, FleetPlanFacts fleet)
    : catalog_(catalog), plans_(std::move(plans)), fleet_(std::move(fleet)) {
  for (const auto& [name, meter] : std::exchange(catalog_.meters, {})) {
    if (!meter.quota.empty() && !(meter.free && meter.prices.empty())) priced_quotas_.push_back(meter.quota);
    for (const auto& [tenant, prices] : meter.prices) {
      with_own_prices_.insert(tenant);
      if (meter.aggregation == billing::kSum && std::ranges::any_of(prices, billing::has_lump_sums))
        with_lump_sums_.insert(tenant);
    }
  }
  std::ranges::transform(billed, std::back_inserter(billed_), parts_of);
  if (!catalog.budget.empty()) sold_.insert(catalog.budget);
  for (const auto& [name, rules] : plans_) {
    for (const auto& rule : rules) sold_.insert(rule->name);
  }
  sold_.insert(fleet_.unusable_quotas.begin(), fleet_.unusable_quotas.end());
  patterns_ = billed_;
  std::ranges::transform(sold_, std::back_inserter(patterns_), parts_of);
}

std::string_view TenantRules::tenant_of(std::string_view name) const {
  const std::vector<std::string_view> parts = name_parts(name);
  // A name that has all of a pattern is surer than one that may lead to it.
  for (const bool whole : {true, false}) {
    for (const Pattern& pattern : patterns_) {
      const std::size_t at = std::ranges::find(pattern, billing::kTenantPart) - pattern.begin();
      if (parts.size() >= (whole ? pattern.size() : at + 1) && agrees_with(parts, pattern)) return parts[at];
    }
  }
  return {};
}

bool TenantRules::is_sold(std::string_view name) const {
  return std::ranges::any_of(sold_, [&](const std::string& pattern) { return is_named_by(name, pattern); });
}

std::set<std::string> TenantRules::quotas_of(std::string_view tenant) const {
  std::set<std::string> names;
  for (const std::string& pattern : sold_) {
    if (pattern.find('*') == std::string::npos) names.insert(billing::quota_for(pattern, tenant));
  }
  return names;
}

bool TenantRules::meets_lump_sums(std::string_view tenant) const {
  return with_lump_sums_.contains("") || with_lump_sums_.contains(tenant);
}

std::map<std::string, std::string> TenantRules::describe_plans() const {
  std::map<std::string, std::string> described;
  for (const auto& [name, plan] : catalog_.plans) {
    std::string& words = described[name] =
        fmt::format("fee {} {}, included {}{}", plan.fee.text(catalog_.currency_places), catalog_.currency,
                    plan.included.text(catalog_.currency_places), plan.prepaid ? ", prepaid" : "");
    if (plan.low_credit) words += ", low at " + plan.low_credit->text(catalog_.currency_places);
    std::set<std::string> quotas;
    if (const auto rules = plans_.find(name); rules != plans_.end()) {
      for (const auto& rule : rules->second) {
        const Rule own{.kind = rule->kind,
                       .money_places = rule->money_places,
                       .limit = rule->limit,
                       .rate = rule->rate,
                       .window = rule->window,
                       .soft_percents = rule->soft_percents};
        quotas.insert(fmt::format("; {}: {}", rule->name, own.describe()));
      }
    }
    for (const std::string& quota : quotas) words += quota;
  }
  return described;
}

std::vector<std::shared_ptr<const Rule>> TenantRules::rules_of_plan(std::string_view plan) const {
  const auto rules = plans_.find(plan);
  return rules == plans_.end() ? PlanRules::mapped_type() : rules->second;
}

// As among templates, a literal wins over a *.
std::shared_ptr<const Rule> TenantRules::of_plan(std::string_view plan, std::string_view name) const {
  const auto rules = plans_.find(plan);
  if (rules == plans_.end()) return nullptr;
  std::shared_ptr<const Rule> best;
  for (const std::shared_ptr<const Rule>& rule : rules->second) {
    if (is_named_by(name, rule->name) && (!best || rule->name.find('*') > best->name.find('*'))) best = rule;
  }
  return best;
}

std::optional<Window> TenantRules::tenants_window(const RuleSet& rules, const Rule& rule,
                                                  std::string_view name, const TenantsAt& at) const {
  if (!rule.window || rule.window->unit == Window::Unit::fixed) return rule.window;
  // A guarantee shares the window of the quota that it comes out of.
  for (auto above = name_above(name); rule.guarantee != 0 && !above.empty(); above = name_above(above)) {
    if (const auto lender = find(rules, above, at))
      return lender->on_tenants_clock ? lender->window : rule.window;
  }
  const std::string_view tenant = tenant_of(name);
  if (tenant.empty()) return rule.window;
  const billing::Calendar calendar =
      catalog_.calendar_of(tenant, at.tenants ? at.tenants->find(tenant).get() : nullptr);
  const auto sets = [&](std::string_view key) {
    return std::ranges::count(rule.origins, key, &Origin::key) != 0;
  };
  Window window = *rule.window;
  if (!sets("time_zone")) window.zone = calendar.zone;
  if (!sets("anchor") && window.unit == Window::Unit::month)
    window.anchor_day = static_cast<std::uint8_t>(calendar.anchor_day);
  return window;
}

std::shared_ptr<const Rule> TenantRules::find(const RuleSet& rules, std::string_view name,
                                              const TenantsAt& at) const {
  std::shared_ptr<const Rule> written = rules.find(name);
  std::shared_ptr<const Rule> planned;
  if (const ledger::TenantPtr tenant =
          at.tenants && !plans_.empty() ? at.tenants->find(tenant_of(name)) : nullptr) {
    planned = of_plan(Subscription::of(*tenant, catalog_, absl::FromUnixMillis(at.wall_ms)).plan, name);
  }
  if (!written && !planned) return nullptr;
  const Rule& base = planned ? *planned : *written;
  const std::vector<std::string_view> parts = name_parts(name);
  const auto bills_it = [&](const Pattern& pattern) {
    return parts.size() >= pattern.size() && agrees_with(parts, pattern);
  };
  const bool charges = base.kind != QuotaKind::concurrency && std::ranges::any_of(billed_, bills_it) &&
                       !overrun_is_set(rules, name);
  const std::optional<Window> window = tenants_window(rules, base, name, at);
  if (!planned && !charges && window == base.window) return written;

  const std::scoped_lock lock(mutex_);
  std::shared_ptr<const Rule>& changed = changed_[{
      written, planned.get(), charges, window ? window->zone.name() : "", window ? window->anchor_day : 0}];
  if (changed) return changed;
  // A plan says how much, and a quota that is written for one tenant still says where and for whom.
  Rule rule = written ? *written : base;
  std::tie(rule.kind, rule.limit, rule.rate, rule.soft_percents, rule.origins) =
      std::tie(base.kind, base.limit, base.rate, base.soft_percents, base.origins);
  rule.guarantee = std::min(rule.guarantee, rule.limit);
  if (charges) rule.charge_overrun = true;
  rule.window = window;
  rule.on_tenants_clock = window != base.window;
  return changed = std::make_shared<const Rule>(std::move(rule));
}

TenantTerms TenantRules::terms_of(std::string_view name, const TenantsAt& at) const {
  const std::string_view owner = tenant_of(name);
  TenantTerms terms{.is_budget = billing::tenant_in(catalog_.budget, name) &&
                                 owner.size() <= billing::kMaxTenantBytes};
  terms.own_prices = terms.is_budget && with_own_prices_.contains(owner);
  const ledger::TenantPtr tenant = at.tenants ? at.tenants->find(owner) : nullptr;
  if (!tenant) return terms;

  const billing::Calendar calendar = catalog_.calendar_of(owner, tenant.get());
  const Subscription now = Subscription::of(*tenant, catalog_, absl::FromUnixMillis(at.wall_ms));
  const auto plan = catalog_.plans.find(now.plan);
  terms.inactive =
      tenant->is_suspended() || now.has_ended || (!now.plan.empty() && plan == catalog_.plans.end());
  // A new time zone or anchor day can take back the period, and the day of each earlier change. So a change
  // adds more than all of those.
  const std::uint64_t changes = tenant->changes.size();
  terms.version = changes * (changes + 1) + tenant->balance.sequence;
  for (const ledger::TenantChanged& change : tenant->changes) {
    const std::int64_t due_ms =
        ledger::starts_or_ends_plan(change)
            ? absl::ToUnixMillis(absl::FromCivil(billing::day_numbered(change.day), calendar.zone))
            : change.expires_wall_ms;
    if (due_ms <= at.wall_ms) ++terms.version;
    if (due_ms > at.wall_ms) change_by(due_ms, terms);
    // Of every plan that it has had, so that a move to another never lowers the sum.
    if (const auto had = fleet_.plans.find(change.name);
        had != fleet_.plans.end() && ledger::starts_or_ends_plan(change))
      terms.version += had->second.sequence;
  }
  const billing::Period period = calendar.period_at(absl::FromUnixMillis(at.wall_ms));
  const bool is_own_budget = !catalog_.budget.empty() && name == billing::quota_for(catalog_.budget, owner);
  // Each period may bring a fee or a lapse. On any plan, so that leaving a prepaid one never lowers the sum.
  if (is_own_budget) terms.version += period - billing::Period();
  // A host that lacks the plan must not set the terms of the tenant's pools.
  if (!now.plan.empty() && plan == catalog_.plans.end()) terms.version = 0;
  if (plan == catalog_.plans.end() || !plan->second.prepaid) return terms;
  const auto bills_it = [&](const std::string& quota) { return billing::tenant_in(quota, name) == owner; };
  terms.needs_credit = !terms.is_budget && std::ranges::any_of(priced_quotas_, bills_it);
  if (is_own_budget) {
    add_credit(*tenant, plan->second, at.wall_ms, terms);
    change_by(absl::ToUnixMillis(calendar.start(period + 1)), terms);
  }
  return terms;
}

// All of a top-up or a contract's credit goes when it expires, and a whole fee when its period ends, until
// the invoices have said how much is left. A new top-up or period may bring a lump sum within reach, and then
// waits for them too.
void TenantRules::add_credit(const ledger::Tenant& tenant, const billing::Plan& plan, std::int64_t wall_ms,
                             TenantTerms& terms) const {
  constexpr std::int64_t kLowShare = 5;  // of the last top-up
  const ledger::BalanceSet& balance = tenant.balance;
  const absl::Time now = absl::FromUnixMillis(wall_ms);
  const auto worth_of = [&](const Decimal& money) {
    return catalog_.in_budget_units(catalog_.before_discount(tenant.name(), money)).saturated_whole();
  };
  const std::int64_t gone = worth_of(catalog_.fees_since_balance(tenant, now) +
                                     billing::lapsed_since_balance(catalog_, tenant, now));
  std::int64_t credit = balance.correction - gone;
  std::int64_t floor = balance.floor - gone;
  std::int64_t low = 0;
  const billing::Calendar calendar = catalog_.calendar_of(tenant.name(), &tenant);
  const bool is_covered = !meets_lump_sums(tenant.name()) ||
                          covered_by_balance(calendar, balance.wall_ms) >= calendar.period_at(now);
  bool is_settled = gone == 0 && is_covered;
  for (const ledger::TenantChanged& change : tenant.changes) {
    if (change.action != ledger::TenantAction::credit) continue;
    ++terms.top_ups;
    const bool has_expired = has_expired_since_balance(tenant, change, wall_ms);
    const bool is_in_balance = change.number < balance.changes;
    const std::int64_t worth = worth_of(catalog_.as_money(change.amount));
    floor -= has_expired ? worth : 0;
    const bool counts = !has_expired && (is_in_balance || !meets_lump_sums(tenant.name()));
    // A balance has what a discount adds to its top-ups, so it means the same to a host with older contracts.
    credit += (counts ? worth : 0) - (is_in_balance ? worth - change.amount : 0);
    terms.awaited_top_ups += counts || has_expired ? 0 : worth;
    is_settled &= counts;
    low = worth / kLowShare;
  }
  terms.credit = is_covered ? std::max({credit, floor, std::int64_t{0}}) : 0;
  if (is_settled && terms.top_ups != 0) terms.low_credit = plan.low_credit ? worth_of(*plan.low_credit) : low;
}

ledger::Hash TenantRules::basis_of(const ledger::Tenant& tenant, std::size_t changes,
                                   const PriceChanges& prices, bool counts_on_all) const {
  std::string basis =
      fmt::format("{} {}", prices.last_repricing_ms(tenant.name()), counts_on_all ? prices.last_ms : 0);
  for (const ledger::TenantChanged& change : tenant.changes) {
    if (change.number >= changes || !ledger::starts_or_ends_plan(change)) continue;
    const billing::Plan* plan = catalog_.plan_of(&change);
    if (const auto unusable = fleet_.plans.find(change.name);
        plan == nullptr && unusable != fleet_.plans.end())
      plan = &unusable->second.money;
    if (plan == nullptr) continue;
    basis += fmt::format(" {} {}", plan->fee.text(catalog_.currency_places),
                         plan->included.text(catalog_.currency_places));
  }
  return ledger::Hash{XXH3_64bits(basis.data(), basis.size())};
}

bool TenantRules::balance_stands(const ledger::Tenant& tenant, const PriceChanges& prices) const {
  const ledger::BalanceSet& balance = tenant.balance;
  if (balance.sequence == 0) return prices.last_repricing_ms(tenant.name()) == 0;
  return balance.basis == basis_of(tenant, balance.changes, prices, false) ||
         balance.basis == basis_of(tenant, balance.changes, prices, true);
}

std::vector<billing::QuotaLevel> TenantRules::levels_of(const RuleSet& rules, std::string_view name,
                                                        const TenantsAt& at) const {
  std::vector<billing::QuotaLevel> levels;
  for (; !name.empty(); name = name_above(name)) {
    std::shared_ptr<const Rule> rule = find(rules, name, at);
    if (!rule || rule->kind == QuotaKind::concurrency) continue;
    levels.push_back({std::string(name), [rule = std::move(rule)](std::int64_t time_ms, std::int64_t now_ms) {
                        return counted_until(*rule, time_ms, now_ms);
                      }});
  }
  return levels;
}

bool lies_on_path_of(std::string_view name, std::string_view pattern) {
  return agrees_with(name_parts(name), name_parts(pattern));
}

bool reaches_a_rule(const RuleSet& rules, std::string_view meter_quota) {
  const std::vector<std::string_view> pattern = name_parts(meter_quota);
  std::vector<std::string_view> nearest_above;
  for (const auto& rule : rules.all()) {
    std::vector<std::string_view> parts = name_parts(rule->name);
    if (!agrees_with(parts, pattern)) continue;
    if (parts.size() >= pattern.size()) return true;
    if (parts.size() > nearest_above.size()) nearest_above = std::move(parts);
  }
  if (nearest_above.empty()) return false;
  const std::vector<std::string_view> shared(pattern.begin(), pattern.begin() + std::ssize(nearest_above));
  return std::ranges::none_of(rules.all(), [&](const auto& rule) {
    const std::vector<std::string_view> parts = name_parts(rule->name);
    return parts.size() > shared.size() && agrees_with(parts, shared);
  });
}

}  // namespace allot::config
