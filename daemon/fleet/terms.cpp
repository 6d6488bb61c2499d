#include "daemon/fleet/terms.hpp"

#include <spdlog/spdlog.h>

#include "base/text/printable.hpp"
#include "daemon/engine/changes/budget_name.hpp"

namespace allot::fleet {
namespace {

constexpr std::size_t kRulesPerRequest = 64;

Disagreement compare_rule(const RuleRecord& ours, const KeyValue& stored) {
  try {
    const auto fleets = decode<RuleRecord>(stored.value, stored.key);
    return fleets == ours ? Disagreement() : Disagreement{ours.describe(), fleets.describe()};
  } catch (const Unreadable& error) {
    return {ours.describe(), error.what()};
  }
}

// Gives each rule that etcd has, and that the config covers, with how the two differ if they do.
void compare_rules(const config::Config& config, const Keys& keys, Etcd& etcd, const auto& visit) {
  etcd.for_each(keys.rule(), [&](const KeyValue& item) {
    const std::string name = item.key.substr(keys.rule().size());
    if (const std::shared_ptr<const config::Rule> rule = config.rules.find(name))
      visit(name, *rule, compare_rule(RuleRecord::of(*rule), item));
  });
}

}  // namespace

void log_disagreement(const std::string& name, const Disagreement& disagreement) {
  const bool is_quota = name != kBudgetLabel && name != kPricesLabel && !name.starts_with(plan_label(""));
  spdlog::warn("{}: this host has {}, but the fleet has {}; mend the config, or {}",
               is_quota ? "quota " + text::quote(name) : text::printable(name), disagreement.ours,
               text::printable(disagreement.fleets),
               name == kPricesLabel ? "the billing host's" : "run `allot fleet apply`");
}

Disagreements overruled_rules(const config::Config& config, const Keys& keys, Etcd& etcd) {
  Disagreements found;
  compare_rules(config, keys, etcd,
                [&](const std::string& name, const config::Rule& rule, Disagreement each) {
                  if (rule.scope == config::Scope::fleet && !each.ours.empty()) found[name] = std::move(each);
                });
  return found;
}

Disagreements publish_rules(const config::Config& config, const Keys& keys, Etcd& etcd,
                            Membership& membership) {
  for (;;) {
    Disagreements found;
    std::set<std::string> stored;
    compare_rules(config, keys, etcd, [&](const std::string& name, const config::Rule&, Disagreement each) {
      stored.insert(name);
      if (!each.ours.empty()) found[name] = std::move(each);
    });
    std::vector<Transaction> requests;
    const auto store = [&](const std::string& key, const std::string& value) {
      if (requests.empty() || requests.back().steps() == kRulesPerRequest) requests.emplace_back();
      requests.back().nest(Transaction().if_revision(key, 0).put(key, value));
    };
    for (const auto& rule : config.rules.all()) {
      const RuleRecord record = RuleRecord::of(*rule);
      if (!record.is_local() && !stored.contains(rule->name)) store(keys.rule(rule->name), encode(record));
    }
    if (const std::string budget = engine::budget_name(config); !budget.empty()) {
      const KeyValue fleets = etcd.run(Transaction().get(keys.budget())).steps.at(0).item();
      if (!fleets) store(keys.budget(), budget);
      if (fleets && fleets.value != budget) found[kBudgetLabel] = {budget, text::printable(fleets.value)};
    }
    bool all_ours = true;
    for (Transaction& request : requests)
      all_ours &= std::ranges::all_of(membership.write(std::move(request)).steps, &StepResult::succeeded);
    if (all_ours) return found;
  }
}

}  // namespace allot::fleet
