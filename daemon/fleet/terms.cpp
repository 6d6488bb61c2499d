#include "daemon/fleet/terms.hpp"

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

Disagreements publish_rules(const config::RuleSet& rules, const Keys& keys, Etcd& etcd,
                            Membership& membership) {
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
    std::vector<Transaction> requests;
    for (const auto& rule : rules.all()) {
      const RuleRecord record = RuleRecord::of(*rule);
      if (record.is_local() || stored.contains(rule->name)) continue;
      if (requests.empty() || requests.back().steps() == kRulesPerRequest) requests.emplace_back();
      const std::string key = keys.rule(rule->name);
      requests.back().nest(Transaction().if_revision(key, 0).put(key, encode(record)));
    }
    bool all_ours = true;
    for (Transaction& request : requests)
      all_ours &= std::ranges::all_of(membership.write(std::move(request)).steps, &StepResult::succeeded);
    if (all_ours) return found;
  }
}

}  // namespace allot::fleet
