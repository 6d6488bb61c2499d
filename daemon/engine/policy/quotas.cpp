#include "daemon/engine/policy/quotas.hpp"

#include <algorithm>

namespace allot::engine {
namespace {

std::shared_ptr<const config::Rule> as_served(const std::shared_ptr<const config::Rule>& rule,
                                              const config::Config& config) {
  const bool is_elsewhere = !rule->home.empty() && (!config.fleet || config.fleet->host != rule->home);
  const bool is_lent_rate = rule->scope != config::Scope::host && rule->kind == config::QuotaKind::rate;
  if (!is_elsewhere && !is_lent_rate) return rule;
  config::Rule served = *rule;
  // Its home sets that aside.
  if (is_elsewhere) served.guarantee = 0;
  if (is_lent_rate) {
    served.kind = config::QuotaKind::capacity;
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
  const auto found = context_.ledger_state.overrides().find(name);
  if (found == context_.ledger_state.overrides().end()) return nullptr;
  // A rate that was set before the quota changed its kind means nothing now.
  return found->second.rate_units != 0 && rule.rate.units == 0 ? nullptr : &found->second;
}

shm::Item Quotas::item(std::uint32_t quota, std::uint64_t amount) const {
  shm::Shape shape{};
  for (std::uint32_t level = quota; level != shm::kNone;
       level = context_.ledger_state.account(level).parent) {
    shape = shape.with(context_.ledger_state.account(level).depth, kind(level));
  }
  return {quota, shape, amount};
}

bool Quotas::charges_overrun(std::uint32_t quota) const {
  if (rule(quota) == nullptr) return price(quota) != nullptr;
  for (std::uint32_t level = quota; level != shm::kNone; level = ruled_parent(level)) {
    if (rule(level)->charge_overrun) return *rule(level)->charge_overrun;
  }
  return false;
}

std::uint32_t Quotas::ruled_parent_in(const Rules& rules, std::uint32_t quota) const {
  do {
    quota = context_.ledger_state.account(quota).parent;
  } while (quota != shm::kNone && rules.of[quota] == nullptr);
  return quota;
}

const std::set<std::uint32_t>& Quotas::guaranteed_children(std::uint32_t quota) const {
  static const std::set<std::uint32_t> kNoChildren;
  const auto found = rules_.guaranteed.find(quota);
  return found == rules_.guaranteed.end() ? kNoChildren : found->second;
}

Quotas::Extras Quotas::extras(std::uint32_t quota) const {
  const auto found = extras_.find(quota);
  return found == extras_.end() ? Extras{} : found->second;
}

std::vector<std::uint32_t> Quotas::by_depth() const {
  std::array<std::vector<std::uint32_t>, shm::kMaxDepth> at_depth;
  for (std::uint32_t quota = 0; quota < context_.ledger_state.accounts().size(); ++quota) {
    if (const ledger::Account& account = context_.ledger_state.account(quota); account.is_open())
      at_depth[account.depth].push_back(quota);
    if (context_.between_steps && quota % 16 == 0) context_.keep_up();
  }
  std::vector<std::uint32_t> order;
  order.reserve(context_.ledger_state.open_quotas());
  for (const std::vector<std::uint32_t>& level : at_depth)
    order.insert(order.end(), level.begin(), level.end());
  return order;
}

void Quotas::resolve(std::uint32_t quota) {
  stages_.resize(context_.ledger_state.accounts().size());
  resolve_in(rules_, *context_.config, quota);
  if (opened_meanwhile_) opened_meanwhile_->push_back(quota);
}

void Quotas::resolve_all(const config::Config& config) {
  Rules next;
  next.of.resize(context_.ledger_state.accounts().size());
  stages_.resize(next.of.size());
  opened_meanwhile_.emplace();
  std::vector<std::uint32_t> order = by_depth();
  // The parent of one of those may not be in the list.
  const absl::flat_hash_set<std::uint32_t> opened(opened_meanwhile_->begin(), opened_meanwhile_->end());
  for (const std::uint32_t quota : order) {
    if (!opened.contains(quota)) resolve_in(next, config, quota);
    context_.keep_up();
  }
  for (const std::uint32_t quota : *opened_meanwhile_) resolve_in(next, config, quota);
  opened_meanwhile_.reset();
  rules_ = std::move(next);
}

void Quotas::resolve_in(Rules& rules, const config::Config& config, std::uint32_t quota) const {
  rules.of.resize(context_.ledger_state.accounts().size());
  const std::string& name = context_.ledger_state.account(quota).name;
  resolve_tenant(rules, config, quota);
  const std::shared_ptr<const config::Rule> found =
      name.empty() || name.starts_with('/') ? nullptr : config.rule_for(name, context_.tenants());
  rules.of[quota] = nullptr;
  rules.overridden.erase(quota);
  if (!found) return;
  std::shared_ptr<const config::Rule>& served = rules.as_served[found];
  if (!served) served = as_served(found, config);
  rules.of[quota] = served.get();
  if (const ledger::Override* set = override_for(name, *served))
    rules.of[quota] = &(rules.overridden[quota] = overridden(*served, *set));
  const std::uint32_t parent = ruled_parent_in(rules, quota);
  if (parent == shm::kNone) return;
  if (served->guarantee != 0) rules.guaranteed[parent].insert(quota);
  if (found->weight || found->priority) rules.shared.insert(parent);
}

void Quotas::record_refill(std::uint32_t quota) const {
  const config::RateRule rate = kind(quota) == shm::Kind::rate ? rule(quota)->rate : config::RateRule{};
  const ledger::RefillSet known = context_.ledger_state.refill(quota);
  if (rate.units != known.units || (rate.units != 0 && rate.period_ms != known.period_ms))
    context_.recorder.record(ledger::RefillSet{quota, rate.units, rate.period_ms});
}

void Quotas::set_stage(std::uint32_t quota, Stage stage) {
  const Stage before = std::exchange(stages_[quota], stage);
  if (stage == Stage::hidden) {
    extras_.erase(quota);
    rules_.shared.erase(quota);
    rules_.guaranteed.erase(quota);
  }
  publish(quota);
  if ((before == Stage::hidden) != (stage == Stage::hidden)) set_indexed(quota, stage != Stage::hidden);
}

std::uint64_t Quotas::ever_spent(std::uint32_t quota) const {
  const auto here = static_cast<std::int64_t>(context_.ledger_state.account(quota).ever_spent());
  return std::max<std::int64_t>(here + extras(quota).spent_elsewhere, 0);
}

void Quotas::set_extras(std::uint32_t quota, const Extras& extras) {
  if (extras == this->extras(quota)) return;
  if (extras.spent_elsewhere != this->extras(quota).spent_elsewhere) spent_elsewhere_.push_back(quota);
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
  for (std::uint32_t level = quota; level != shm::kNone;
       level = context_.ledger_state.account(level).parent) {
    if (suspended_.contains(context_.ledger_state.account(level).name)) return true;
  }
  return false;
}

void Quotas::counter_must_follow(std::uint32_t quota) {
  const bool lent = rule(quota) != nullptr && rule(quota)->scope != config::Scope::host;
  // Room that is gained under a ceiling must not be spent until the reason for it is durable.
  const bool capped = lent || (rule(quota) != nullptr && rule(quota)->strict_step != 0);
  recount_.request(quota, capped ? Recount::Why::durable_change : Recount::Why::change);
  // A new window lowers its ceiling, or its credit, by what the counter is about to lose. After the request,
  // so that clients see a window that is still turning.
  if ((lent && shm::in_place(shm::Safeguard::allowance_turn)) || tenant_terms(quota).credit) publish(quota);
}

void Quotas::after_recount(std::uint32_t quota, Recorder::Callback callback) {
  recount_.request(quota, Recount::Why::suspicion);
  recount_.after_repair(std::move(callback));
}

}  // namespace allot::engine
