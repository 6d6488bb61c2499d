#pragma once

#include "daemon/config/rules/rule.hpp"

#include <functional>
#include <map>
#include <memory>
#include <string_view>

namespace allot::ledger {
class Tenants;
}

namespace allot::config {

class Domains;
class Section;

// A ledger's tenants, and the time at which their plans are wanted.
struct TenantsAt {
  const ledger::Tenants* tenants = nullptr;
  std::int64_t wall_ms = 0;
};

// The rules, in a tree of name parts. Where several match a name, the one with a literal in the first part
// where they differ wins.
class RuleSet {
 public:
  RuleSet() = default;
  // From the [[quota]] sections. Throws ConfigError.
  RuleSet(const std::vector<Section>& quotas, int budget_places);
  // What one domain has of `whole`. A pool's rule has the scope `domains` in what `find` gives, since one
  // template can stand for pools and for quotas of the domain's own.
  RuleSet(std::shared_ptr<const RuleSet> whole, std::shared_ptr<const Domains> domains, std::string domain);

  [[nodiscard]] std::shared_ptr<const Rule> find(std::string_view name) const;
  // The names of all the rules that match, best first.
  [[nodiscard]] std::vector<std::string> matching(std::string_view name) const;
  // In the order of their names, so that a parent comes before its children.
  [[nodiscard]] const std::vector<std::shared_ptr<const Rule>>& all() const { return rules_; }

 private:
  static constexpr std::size_t kNone = SIZE_MAX;
  struct Node {
    std::map<std::string, std::size_t, std::less<>> literals;
    std::size_t star = kNone;
    std::size_t rule = kNone;
  };

  std::size_t add_path(std::string_view name);
  // Calls `visit` with each matching rule's index, best first, until it returns true.
  template <class Visit>
  bool match(std::size_t node, std::string_view name, const Visit& visit) const;

  std::vector<Node> nodes_{1};
  std::vector<std::shared_ptr<const Rule>> rules_;

  // Only in a domain's view.
  std::shared_ptr<const RuleSet> whole_;
  std::shared_ptr<const Domains> domains_;
  std::string domain_;
  std::map<const Rule*, std::shared_ptr<const Rule>> as_pools_;
};

// Throws ConfigError for a guarantee that could not be honoured.
void check_guarantees(const RuleSet& rules);

}  // namespace allot::config
