#include "base/text/printable.hpp"
#include "daemon/config/readers.hpp"
#include "daemon/config/rules/quota_entry.hpp"

#include <fmt/core.h>

namespace allot::config {
namespace {

// It inherits from the templates that cover all of its names.
std::shared_ptr<const Rule> read_plan_quota(const Section& section, const RuleSet& rules,
                                            const std::map<std::string, Section>& written,
                                            int budget_places) {
  section.allow({"name", "kind", "limit", "window", "rate", "burst", "soft"});
  std::vector<QuotaEntry> entries{{section, budget_places}};
  check_tenant_pattern(section, "name", entries[0].name, true);
  const std::string any_tenant = billing::quota_for(entries[0].name, "*");
  for (const std::string& name : rules.matching(any_tenant))
    entries.emplace_back(written.at(name), budget_places);
  std::vector<const QuotaEntry*> chain(entries.size());
  std::ranges::transform(entries, chain.begin(), [](const QuotaEntry& entry) { return &entry; });
  Rule rule = resolve_rule(chain);
  rule.is_template = true;
  if (const auto base = rules.find(any_tenant);
      base && (base->kind != rule.kind || base->money_places != rule.money_places)) {
    section.fail("name", fmt::format("a plan cannot change the kind of quota {}, which is set at {}",
                                     text::quote(base->name), base->place));
  }
  return std::make_shared<const Rule>(std::move(rule));
}

}  // namespace

std::optional<Decimal> read_money(const Section& section, std::string_view key,
                                  const billing::Catalog& catalog) {
  std::optional<Decimal> money = section.decimal(key);
  if (money && *money != money->rounded(catalog.currency_places))
    section.fail(key, fmt::format("{} is {}, but {} has {} decimal places", key, money->text(),
                                  catalog.currency, catalog.currency_places));
  return money;
}

PlanRules read_plans(const Section& root, const RuleSet& rules, billing::Catalog& catalog) {
  PlanRules plans;
  if (!root.has("plan")) return plans;
  std::map<std::string, Section> written;
  for (const Section& quota : root.tables("quota")) written.emplace(*quota.string("name"), quota);
  for (const Section& section : root.tables("plan")) {
    section.allow({"name", "fee", "included", "prepaid", "low_credit", "quotas"});
    const std::string name = section.required("name", section.label("name"));
    const billing::Plan plan{
        read_money(section, "fee", catalog).value_or(0), read_money(section, "included", catalog).value_or(0),
        section.boolean("prepaid").value_or(false), read_money(section, "low_credit", catalog)};
    if (!catalog.plans.emplace(name, plan).second)
      section.fail("name", "there is already a [[plan]] named " + text::quote(name));
    if (plan.prepaid && catalog.budget.empty())
      section.fail("prepaid", R"(a prepaid plan needs a budget in [billing], like "spend/{tenant}")");
    if (plan.low_credit && !plan.prepaid) section.fail("low_credit", "low_credit needs prepaid = true");
    for (const Section& quota : section.tables("quotas")) {
      const auto rule = read_plan_quota(quota, rules, written, catalog.budget_places());
      if (std::ranges::count(plans[name], rule->name, &Rule::name) != 0)
        quota.fail("name", "this plan already has the quota " + text::quote(rule->name));
      plans[name].push_back(rule);
    }
  }
  return plans;
}

}  // namespace allot::config
