#include "daemon/config/rules/rule_set.hpp"

#include "base/text/printable.hpp"
#include "daemon/config/rules/domains.hpp"
#include "daemon/config/rules/name.hpp"
#include "daemon/config/rules/quota_entry.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace allot::config {

template <class Visit>
bool RuleSet::match(std::size_t node, std::string_view name, const Visit& visit) const {
  const std::size_t slash = name.find('/');
  const std::string_view part = name.substr(0, slash);
  if (part.empty()) return false;
  const auto literal = nodes_[node].literals.find(part);
  for (const std::size_t child :
       {literal == nodes_[node].literals.end() ? kNone : literal->second, nodes_[node].star}) {
    if (child == kNone) continue;
    if (slash != std::string_view::npos) {
      if (match(child, name.substr(slash + 1), visit)) return true;
    } else if (nodes_[child].rule != kNone && visit(nodes_[child].rule)) {
      return true;
    }
  }
  return false;
}

RuleSet::RuleSet(const std::vector<Section>& quotas, int budget_places) {
  std::vector<QuotaEntry> entries;
  entries.reserve(quotas.size());
  for (const Section& quota : quotas) entries.emplace_back(quota, budget_places);
  std::ranges::sort(entries, {}, [](const QuotaEntry& entry) {
    return std::tie(entry.name, entry.section.node("name")->source().begin.line);
  });
  for (std::size_t i = 0; i < entries.size(); ++i) {
    const std::size_t node = add_path(entries[i].name);
    if (nodes_[node].rule != kNone) {
      entries[i].section.fail(
          "name", fmt::format("duplicate quota {}; it is already defined at {}", text::quote(entries[i].name),
                              entries[i - 1].section.place("name")));
    }
    nodes_[node].rule = i;
  }
  // A `*` in the name matches only another `*`, so a template inherits from those that cover all of it.
  for (const QuotaEntry& entry : entries) {
    std::vector<const QuotaEntry*> chain;
    match(0, entry.name, [&](std::size_t index) {
      chain.push_back(&entries[index]);
      return false;
    });
    rules_.push_back(std::make_shared<const Rule>(resolve_rule(chain)));
  }
}

RuleSet::RuleSet(std::shared_ptr<const RuleSet> whole, std::shared_ptr<const Domains> domains,
                 std::string domain)
    : whole_(std::move(whole)), domains_(std::move(domains)), domain_(std::move(domain)) {
  for (const std::shared_ptr<const Rule>& rule : whole_->all()) {
    if (!rule->is_template && !domains_->serves(domain_, rule->name)) continue;
    // A fleet lends to each domain directly.
    if (rule->scope == Scope::host && (rule->is_template || domains_->is_pool(rule->name))) {
      auto pool = std::make_shared<Rule>(*rule);
      pool->scope = Scope::domains;
      pool->shards = 1;
      as_pools_.emplace(rule.get(), std::move(pool));
    }
    rules_.push_back(rule->is_template ? rule : find(rule->name));
  }
}

std::size_t RuleSet::add_path(std::string_view name) {
  std::size_t node = 0;
  for (const std::string_view part : name_parts(name)) {
    std::size_t& child =
        part == "*" ? nodes_[node].star : nodes_[node].literals.emplace(part, kNone).first->second;
    if (child == kNone) child = nodes_.size();
    node = child;
    if (node == nodes_.size()) nodes_.emplace_back();
  }
  return node;
}

std::vector<std::string> RuleSet::matching(std::string_view name) const {
  std::vector<std::string> names;
  match(0, name, [&](std::size_t index) {
    names.push_back(rules_[index]->name);
    return false;
  });
  return names;
}

std::shared_ptr<const Rule> RuleSet::find(std::string_view name) const {
  std::shared_ptr<const Rule> found;
  if (whole_) {
    if (domains_->serves(domain_, name)) found = whole_->find(name);
    const auto pool = as_pools_.find(found.get());
    return pool != as_pools_.end() && domains_->is_pool(name) ? pool->second : found;
  }
  match(0, name, [&](std::size_t index) {
    found = rules_[index];
    return true;
  });
  return found;
}

}  // namespace allot::config
