#include "daemon/fleet/terms.hpp"

#include "daemon/config/rules/tenant_rules.hpp"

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

}  // namespace

std::map<std::string, std::string> plans_of(const config::Config& config) {
  return config.metering.rules ? config.metering.rules->describe_plans()
                               : std::map<std::string, std::string>();
}

std::string stored_plan(const KeyValue& item) try {
  return decode<PlanRecord>(item.value, item.key).terms;
} catch (const Unreadable& error) {
  return error.what();
}

Disagreements publish_rules(const config::Config& config, const Keys& keys, Etcd& etcd,
                            Membership& membership) {
  const config::RuleSet& rules = config.rules;
  for (;;) {
    Disagreements found;
    std::set<std::string> stored;
    etcd.for_each(keys.rule(), [&](const KeyValue& item) {
      const std::string& name = *stored.insert(item.key.substr(keys.rule().size())).first;
      const std::shared_ptr<const config::Rule> rule = rules.find(name);
      if (!rule) return;
      if (Disagreement each = compare_rule(RuleRecord::of(*rule), item); !each.ours.empty())
        found[name] = std::move(each);
    });
    std::map<std::string, std::string> new_plans = plans_of(config);
    etcd.for_each(keys.plan(), [&](const KeyValue& item) {
      const auto ours = new_plans.extract(item.key.substr(keys.plan().size()));
      if (ours && ours.mapped() != stored_plan(item))
        found[plan_label(ours.key())] = {ours.mapped(), stored_plan(item)};
    });
    std::vector<Transaction> requests;
    const auto store = [&](const std::string& key, const std::string& value) {
      if (requests.empty() || requests.back().steps() == kRulesPerRequest) requests.emplace_back();
      requests.back().nest(Transaction().if_revision(key, 0).put(key, value));
    };
    for (const auto& rule : rules.all()) {
      const RuleRecord record = RuleRecord::of(*rule);
      if (!record.is_local() && !stored.contains(rule->name)) store(keys.rule(rule->name), encode(record));
    }
    for (const auto& [name, terms] : new_plans) store(keys.plan(name), encode(PlanRecord{terms}));
    bool all_ours = true;
    for (Transaction& request : requests)
      all_ours &= std::ranges::all_of(membership.write(std::move(request)).steps, &StepResult::succeeded);
    if (all_ours) return found;
  }
}

}  // namespace allot::fleet
