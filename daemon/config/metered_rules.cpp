#include "daemon/config/metered_rules.hpp"

#include "billing/pricing/catalog.hpp"
#include "daemon/config/name.hpp"

#include <algorithm>

namespace allot::config {
namespace {

// A rate has no window, and its events need time to arrive.
constexpr double kShortestRateMemoryMs = 60'000;

std::string_view name_above(std::string_view name) {
  const std::size_t slash = name.rfind('/');
  return name.substr(0, slash == std::string_view::npos ? 0 : slash);
}

// As far as the shorter goes.
bool agrees_with_meter(const std::vector<std::string_view>& parts, const auto& pattern) {
  for (std::size_t i = 0; i < std::min(parts.size(), pattern.size()); ++i) {
    if (parts[i] != pattern[i] && parts[i] != "*" && pattern[i] != billing::kTenantPart) return false;
  }
  return true;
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

MeteredRules::MeteredRules(const billing::Catalog& catalog) : default_zone_(catalog.zone) {
  for (const auto& [name, meter] : catalog.meters) {
    if (meter.quota.empty()) continue;
    const std::vector<std::string_view> parts = name_parts(meter.quota);
    patterns_.emplace_back(parts.begin(), parts.end());
  }
  for (const auto& [tenant, contract] : catalog.contracts) {
    if (contract.zone) zones_.emplace(tenant, *contract.zone);
  }
}

bool MeteredRules::is_billed(std::string_view name) const {
  const std::vector<std::string_view> parts = name_parts(name);
  return std::ranges::any_of(patterns_, [&](const auto& pattern) {
    return parts.size() >= pattern.size() && agrees_with_meter(parts, pattern);
  });
}

const absl::TimeZone* MeteredRules::tenants_zone(const RuleSet& rules, const Rule& rule,
                                                 std::string_view name) const {
  if (!rule.window || rule.window->unit == Window::Unit::fixed) return nullptr;
  if (std::ranges::count(rule.origins, "time_zone", &Origin::key) != 0) return nullptr;
  // A guarantee shares the window of the quota that it comes out of.
  for (auto above = name_above(name); rule.guarantee != 0 && !above.empty(); above = name_above(above)) {
    if (const auto lender = rules.find(above)) return tenants_zone(rules, *lender, above);
  }
  const std::vector<std::string_view> parts = name_parts(name);
  for (const std::vector<std::string>& pattern : patterns_) {
    const std::size_t at = std::ranges::find(pattern, billing::kTenantPart) - pattern.begin();
    if (at >= parts.size() || !agrees_with_meter(parts, pattern)) continue;
    const auto own = zones_.find(parts[at]);
    return own == zones_.end() ? &default_zone_ : &own->second;
  }
  return nullptr;
}

std::shared_ptr<const Rule> MeteredRules::find(const RuleSet& rules, std::string_view name) const {
  std::shared_ptr<const Rule> written = rules.find(name);
  if (!written || written->kind == QuotaKind::concurrency) return written;
  const bool charges = is_billed(name) && !overrun_is_set(rules, name);
  const absl::TimeZone* zone = tenants_zone(rules, *written, name);
  if (zone != nullptr && *zone == written->window->zone) zone = nullptr;
  if (!charges && zone == nullptr) return written;

  const std::scoped_lock lock(mutex_);
  std::shared_ptr<const Rule>& changed = changed_[{written, charges, zone != nullptr ? zone->name() : ""}];
  if (changed) return changed;
  Rule rule = *written;
  if (charges) rule.charge_overrun = true;
  if (zone != nullptr) rule.window->zone = *zone;
  rule.on_tenants_clock = zone != nullptr;
  return changed = std::make_shared<const Rule>(std::move(rule));
}

std::vector<billing::QuotaLevel> MeteredRules::levels_of(const RuleSet& rules, std::string_view name) const {
  std::vector<billing::QuotaLevel> levels;
  for (; !name.empty(); name = name_above(name)) {
    std::shared_ptr<const Rule> rule = find(rules, name);
    if (!rule || rule->kind == QuotaKind::concurrency) continue;
    levels.push_back({std::string(name), [rule = std::move(rule)](std::int64_t time_ms, std::int64_t now_ms) {
                        return counted_until(*rule, time_ms, now_ms);
                      }});
  }
  return levels;
}

bool reaches_a_rule(const RuleSet& rules, std::string_view meter_quota) {
  const std::vector<std::string_view> pattern = name_parts(meter_quota);
  std::vector<std::string_view> nearest_above;
  for (const auto& rule : rules.all()) {
    std::vector<std::string_view> parts = name_parts(rule->name);
    if (!agrees_with_meter(parts, pattern)) continue;
    if (parts.size() >= pattern.size()) return true;
    if (parts.size() > nearest_above.size()) nearest_above = std::move(parts);
  }
  if (nearest_above.empty()) return false;
  const std::vector<std::string_view> shared(pattern.begin(), pattern.begin() + std::ssize(nearest_above));
  return std::ranges::none_of(rules.all(), [&](const auto& rule) {
    const std::vector<std::string_view> parts = name_parts(rule->name);
    return parts.size() > shared.size() && agrees_with_meter(parts, shared);
  });
}

}  // namespace allot::config
