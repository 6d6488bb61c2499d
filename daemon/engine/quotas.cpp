#include "daemon/engine/quotas.hpp"

#include <algorithm>

namespace allot::engine {
namespace {

std::shared_ptr<const config::Rule> as_served(const std::shared_ptr<const config::Rule>& rule,
                                              const config::Config& config) {
  const bool is_elsewhere = !rule->home.empty() && (!config.fleet || config.fleet->host != rule->home);
  const bool is_lent_rate = rule->scope != config::Scope::host && rule->kind == config::Kind::rate;
  if (!is_elsewhere && !is_lent_rate) return rule;
  config::Rule served = *rule;
  // Its home sets that aside.
  if (is_elsewhere) served.guarantee = 0;
  if (is_lent_rate) {
    served.kind = config::Kind::capacity;
    // Only to keep `committed` from growing for ever.
    served.window = config::Window{.unit = config::Window::Unit::fixed, .length = std::chrono::hours(1)};
  }
  return std::make_shared<const config::Rule>(std::move(served));
}

config::Rule overridden(config::Rule rule, const ledger::Override& set) {
  rule.limit = *set.limit;
  if (set.rate_units != 0) rule.rate = {set.rate_units, set.rate_period_ms};
  return rule;
}

}  // namespace

const ledger::Override* Quotas::override_for(std::string_view name, const config::Rule& rule) const {
  const auto found = context_.books.overrides().find(name);
  if (found == context_.books.overrides().end()) return nullptr;
  // A rate that was set before the quota changed its kind means nothing now.
  return found->second.rate_units != 0 && rule.rate.units == 0 ? nullptr : &found->second;
}

shm::Item Quotas::item(std::uint32_t quota, std::uint64_t amount) const {
  shm::Shape shape{};
  for (std::uint32_t level = quota; level != shm::kNone; level = context_.books.account(level).parent) {
    shape = shape.with(context_.books.account(level).depth, kind(level));
  }
  return {quota, shape, amount};
}

bool Quotas::charges_overrun(std::uint32_t quota) const {
  for (std::uint32_t level = quota; level != shm::kNone; level = ruled_parent(level)) {
    if (rule(level)->charge_overrun) return *rule(level)->charge_overrun;
  }
  return false;
}

std::uint32_t Quotas::ruled_parent(std::uint32_t quota) const {
  do {
    quota = context_.books.account(quota).parent;
  } while (quota != shm::kNone && rule(quota) == nullptr);
  return quota;
}

const std::set<std::uint32_t>& Quotas::guaranteed_children(std::uint32_t quota) const {
  static const std::set<std::uint32_t> kNoChildren;
  const auto found = guaranteed_.find(quota);
  return found == guaranteed_.end() ? kNoChildren : found->second;
}

Quotas::Extras Quotas::extras(std::uint32_t quota) const {
  const auto found = extras_.find(quota);
  return found == extras_.end() ? Extras{} : found->second;
}

std::vector<std::uint32_t> Quotas::by_depth() const {
  const std::vector<ledger::Account>& accounts = context_.books.accounts();
  std::vector<std::uint32_t> order;
  order.reserve(context_.books.open_quotas());
  for (unsigned depth = 0; order.size() < context_.books.open_quotas(); ++depth) {
    for (std::uint32_t quota = 0; quota < accounts.size(); ++quota) {
      if (accounts[quota].is_open() && accounts[quota].depth == depth) order.push_back(quota);
    }
  }
  return order;
}

void Quotas::resolve(std::uint32_t quota) {
  entries_.reserve(context_.segment.records.size());
  entries_.resize(context_.books.accounts().size());
  const std::shared_ptr<const config::Rule> found =
      context_.config->rule_for(context_.books.account(quota).name);
  entries_[quota].rule = nullptr;
  own_rules_.erase(quota);
  if (!found) return;
  std::shared_ptr<const config::Rule>& served = rules_in_use_[found];
  if (!served) served = as_served(found, *context_.config);
  entries_[quota].rule = served.get();
  if (const ledger::Override* set = override_for(context_.books.account(quota).name, *served))
    entries_[quota].rule = &(own_rules_[quota] = overridden(*served, *set));
  const std::uint32_t parent = ruled_parent(quota);
  if (parent == shm::kNone) return;
  if (served->guarantee != 0) guaranteed_[parent].insert(quota);
  if (found->weight || found->priority) shared_.insert(parent);
}

void Quotas::forget_rules() {
  entries_.resize(context_.books.accounts().size());
  rules_in_use_.clear();
  guaranteed_.clear();
  shared_.clear();
}

void Quotas::set_stage(std::uint32_t quota, Stage stage) {
  const Stage before = std::exchange(entries_[quota].stage, stage);
  if (stage == Stage::hidden) {
    extras_.erase(quota);
    shared_.erase(quota);
    guaranteed_.erase(quota);
  }
  publish(quota);
  if ((before == Stage::hidden) != (stage == Stage::hidden)) set_indexed(quota, stage != Stage::hidden);
}

void Quotas::set_extras(std::uint32_t quota, const Extras& extras) {
  if (extras == this->extras(quota)) return;
  if (extras == Extras{}) {
    extras_.erase(quota);
  } else {
    extras_[quota] = extras;
  }
  publish(quota);
}

void Quotas::suspend(const std::string& name, bool suspended) {
  if (suspended ? !suspended_.insert(name).second : suspended_.erase(name) == 0) return;
  for (const std::uint32_t quota : by_depth()) publish(quota);
}

bool Quotas::is_suspended(std::uint32_t quota) const {
  if (suspended_.empty()) return false;
  if (suspended_.contains("")) return true;  // the name above all others
  for (std::uint32_t level = quota; level != shm::kNone; level = context_.books.account(level).parent) {
    if (suspended_.contains(context_.books.account(level).name)) return true;
  }
  return false;
}

void Quotas::counter_must_follow(std::uint32_t quota) {
  const bool lent = rule(quota) != nullptr && rule(quota)->scope != config::Scope::host;
  // Room that is gained under a ceiling must not be spent until the reason for it is durable.
  const bool capped = lent || (rule(quota) != nullptr && rule(quota)->strict_step != 0);
  recount_.request(quota, capped ? Recount::Why::durable_change : Recount::Why::change);
  // A new window lowers its ceiling by what the counter is about to lose. After the request, so that clients
  // see a window that is still turning.
  if (lent && shm::in_place(shm::Safeguard::loan_turn)) publish(quota);
}

void Quotas::after_recount(std::uint32_t quota, Recorder::Callback callback) {
  recount_.request(quota, Recount::Why::suspicion);
  recount_.after_repair(std::move(callback));
}

}  // namespace allot::engine
