// Templates stand for endless names, so guarantees are checked on one name for each way in which the rules
// can combine. A `*` left in such a name means "any part that no rule spells out".
#include "base/text/printable.hpp"
#include "daemon/config/rules/name.hpp"
#include "daemon/config/rules/rule_set.hpp"
#include "daemon/config/toml/error.hpp"

#include <fmt/format.h>

#include <set>

namespace allot::config {
namespace {

constexpr std::size_t kMaxGuaranteeCases = 1'000'000;

[[noreturn]] void refuse_guarantee(const Rule& rule, std::string_view name, std::string_view reason) {
  throw ConfigError(rule.place_of("guarantee"), fmt::format("quota {}: {}", text::quote(name), reason));
}

// The name, with the `*` at index `star` replaced by each part that some rule has there, `*` included.
std::vector<std::string> spelt_out(const RuleSet& rules, std::vector<std::string_view> parts,
                                   std::size_t star) {
  std::set<std::string_view> literals;
  for (const auto& rule : rules.all()) {
    const std::vector<std::string_view> other = name_parts(rule->name);
    const auto compatible = [](std::string_view ours, std::string_view theirs) {
      return theirs == "*" || ours == theirs;
    };
    const auto end = parts.begin() + static_cast<std::ptrdiff_t>(star);
    if (other.size() > star && std::equal(parts.begin(), end, other.begin(), compatible)) {
      literals.insert(other[star]);
    }
  }
  std::vector<std::string> names;
  for (const std::string_view literal : literals) {
    parts[star] = literal;
    names.push_back(fmt::format("{}", fmt::join(parts, "/")));
  }
  return names;
}

void add_cases(const RuleSet& rules, const std::string& name, std::size_t from,
               std::set<std::string>& cases) {
  const std::vector<std::string_view> parts = name_parts(name);
  while (from < parts.size() && parts[from] != "*") ++from;
  if (from < parts.size()) {
    for (const std::string& next : spelt_out(rules, parts, from)) add_cases(rules, next, from + 1, cases);
    return;
  }
  cases.insert(name);
  if (cases.size() > kMaxGuaranteeCases) {
    refuse_guarantee(*rules.find(name), name, "templates with guarantees combine in too many ways to check");
  }
}

// The name of the nearest quota above, once it is known that a guarantee can be carved out of it.
std::string_view lender_of(const RuleSet& rules, const Rule& rule, std::string_view name) {
  std::string_view prefix = name;
  std::shared_ptr<const Rule> parent;
  while (!parent) {
    const std::size_t slash = prefix.rfind('/');
    if (slash == std::string_view::npos)
      refuse_guarantee(rule, name, "a guarantee needs a parent quota to come out of");
    prefix = prefix.substr(0, slash);
    parent = rules.find(prefix);
  }
  if (name.find('*', prefix.size()) != std::string_view::npos) {
    refuse_guarantee(rule, name,
                     fmt::format("any number of names match this template, and {} cannot guarantee "
                                 "them all; put the guarantee on exact names",
                                 text::quote(prefix)));
  }
  if (parent->kind != rule.kind || parent->window != rule.window) {
    refuse_guarantee(
        rule, name,
        fmt::format("a guarantee needs the same kind and window as the parent, but {} at {} is {}",
                    text::quote(prefix), parent->place, parent->describe()));
  }
  return prefix;
}

}  // namespace

void check_guarantees(const RuleSet& rules) {
  std::set<std::string> cases;
  for (const auto& rule : rules.all()) {
    if (rule->guarantee != 0) add_cases(rules, rule->name, 0, cases);
  }
  struct Promised {
    std::uint64_t units = 0;
    std::size_t children = 0;
  };
  std::map<std::string_view, Promised> promised;
  for (const std::string& name : cases) {
    const std::shared_ptr<const Rule> rule = rules.find(name);
    if (rule->guarantee == 0) continue;
    const std::string_view parent = lender_of(rules, *rule, name);
    Promised& sum = promised[parent];
    sum.units += rule->guarantee;
    if (const std::uint64_t limit = rules.find(parent)->limit; sum.units > limit) {
      refuse_guarantee(*rule, name,
                       fmt::format("the guarantees under {} add up to {}, above its limit of {}",
                                   text::quote(parent), sum.units, limit));
    }
    if (++sum.children > kMaxGuaranteedSiblings) {
      refuse_guarantee(*rule, name,
                       fmt::format("more than {} quotas under {} have a guarantee", kMaxGuaranteedSiblings,
                                   text::quote(parent)));
    }
  }
}

}  // namespace allot::config
