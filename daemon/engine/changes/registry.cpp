#include "daemon/engine/changes/registry.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "daemon/engine/changes/budget_name.hpp"

namespace allot::engine {
namespace {

constexpr std::string_view kVersionFloor = "version_floor";
// With a template's name: the records that it has taken since the table was last less than nearly full. The
// ledger keeps the count, or each restart would give a flood half of what is left.
constexpr std::string_view kTakenOfTheLast = "last_records:";
// The price records count as those of one more template.
constexpr std::string_view kPricesTemplate = "/*";

// Shows `visit` "a", "a/b" and "a/b/c".
template <class Visit>
void for_each_prefix(std::string_view name, Visit visit) {
  for (std::size_t end = name.find('/'); end != std::string_view::npos; end = name.find('/', end + 1)) {
    visit(name.substr(0, end));
  }
  visit(name);
}

// What follows the last * in each template that has a guarantee.
std::vector<std::string> guaranteed_tails_of(const config::Config& config) {
  std::set<std::string> tails;
  for (const auto& rule : config.rules.all()) {
    if (rule->guarantee != 0 && rule->is_template)
      tails.insert(rule->name.substr(rule->name.rfind("*/") + 1));
  }
  return {tails.begin(), tails.end()};
}

// With the guarantees below each new prefix, since a parent without them would lend their units out.
std::size_t records_to_open(const Context& context, const config::Config& config,
                            const std::vector<std::string>& tails, std::vector<std::string> names) {
  absl::flat_hash_set<std::string> missing;
  while (!names.empty()) {
    const std::string next = std::move(names.back());
    names.pop_back();
    for_each_prefix(next, [&](std::string_view prefix) {
      if (context.ledger_state.find(prefix) || !missing.emplace(prefix).second) return;
      for (const std::string& tail : tails) {
        const auto rule = config.rule_for(std::string(prefix) + tail, context.tenants());
        if (rule && rule->guarantee != 0) names.push_back(std::string(prefix) + tail);
      }
    });
  }
  return missing.size();
}

bool grow_table(Growth& growth, Quotas& quotas, std::uint64_t records) {
  const std::uint32_t before = growth.extent(kQuotaTable);
  const bool fits = growth.grow(kQuotaTable, records);
  quotas.spread_index(before);
  growth.publish();
  return fits;
}

}  // namespace

Registry::Registry(Context& context, Growth& growth, Activity& activity, Quotas& quotas, Windows& windows,
                   Allowances& allowances)
    : context_(context),
      growth_(growth),
      activity_(activity),
      quotas_(quotas),
      windows_(windows),
      allowances_(allowances),
      dimension_values_(context),
      next_unused_(static_cast<std::uint32_t>(context.ledger_state.accounts().size())),
      // Random, so that a handle from another ledger, or from a lost tail of this one, does not match.
      next_serial_(static_cast<std::uint32_t>(context.host.random())) {
  for (std::uint32_t quota = next_unused_; quota-- > 0;) {
    if (!context.ledger_state.account(quota).is_open()) free_.push_back(quota);
  }
}

Registry::Opened Registry::open(std::string_view name) {
  if (const std::optional<std::uint32_t> known = context_.ledger_state.find(name)) {
    if (quotas_.rule(*known) == nullptr) return {shm::ResultCode::unknown_quota};
    if (quotas_.stage(*known) == Quotas::Stage::closing) quotas_.set_stage(*known, Quotas::Stage::published);
    return {shm::ResultCode::ok, *known};
  }
  if (config::name_problem(name)) return {shm::ResultCode::bad_name};
  const std::shared_ptr<const config::Rule> rule = context_.rule_for(name);
  if (!rule) return {shm::ResultCode::unknown_quota};
  // A guarantee has been counted with its parent.
  const bool takes_a_share = has_several_templates_ && rule->is_template && rule->guarantee == 0;
  if (!make_room(takes_a_share ? std::string_view(rule->name) : "",
                 records_to_open(context_, *context_.config, guaranteed_tails_, {std::string(name)})))
    return refuse_for_want_of_records();

  std::uint32_t quota = shm::kNone;
  std::vector<std::string> added;
  for_each_prefix(name, [&](std::string_view prefix) {
    const std::optional<std::uint32_t> known = context_.ledger_state.find(prefix);
    if (known && quotas_.stage(*known) == Quotas::Stage::closing)
      quotas_.set_stage(*known, Quotas::Stage::published);
    if (!known && !guaranteed_tails_.empty()) added.emplace_back(prefix);
    quota = known ? *known : add(prefix, quota);
  });
  for (const std::string& prefix : added) open_guaranteed_below(prefix);
  return {shm::ResultCode::ok, quota};
}

Registry::Opened Registry::open_price(std::string_view name, bool even_unpriced, std::uint32_t budget) {
  if (const std::optional<std::uint32_t> known = context_.ledger_state.find(name)) {
    if (quotas_.stage(*known) == Quotas::Stage::closing) quotas_.set_stage(*known, Quotas::Stage::published);
    return {shm::ResultCode::ok, *known};
  }
  const std::optional<ListedPrice> listed =
      name.size() <= shm::kMaxNameBytes ? price_named(context_, *context_.config, name) : std::nullopt;
  if (!listed) return {shm::ResultCode::bad_name};
  if (listed->unit.has(shm::UnitPrice::kEnded) && !even_unpriced) return {shm::ResultCode::unknown_quota};
  const bool is_counted = budget != shm::kNone && !dimension_values_.is_in_config(name);
  if (is_counted && !has_dimension_room(name, budget)) {
    shortage_ |= listed->tenant.empty() && quotas_.listed_prices() >= kMostListedPrices;
    return {shm::ResultCode::no_dimension_room};
  }
  // A tenant's own prices are as many as the tenants, so they may take much of the table.
  if ((!listed->tenant.empty() && quotas_.open_prices() >= growth_.capacity(kQuotaTable) / 2) ||
      !make_room(kPricesTemplate, 1))
    return refuse_for_want_of_records();
  const std::uint32_t record = add(name, shm::kNone);
  if (is_counted) dimension_values_.on_opened(budget, record);
  return {shm::ResultCode::ok, record};
}

bool Registry::has_dimension_room(std::string_view name, std::uint32_t budget) {
  const bool is_shared = name.find(shm::kBeforeBudget) == std::string_view::npos;
  const bool is_within_bounds =
      (!is_shared || quotas_.listed_prices() < kMostListedPrices) && dimension_values_.has_room(budget, name);
  return is_within_bounds || context_.ledger_state.find(name) || dimension_values_.is_in_config(name);
}

shm::ResultCode Registry::open_for_client(std::string_view name, std::uint32_t calls_budget) {
  if (!name.starts_with('/')) return open(name).code;
  // A call that names the quota's meter needs that record, and not its price.
  const bool is_metered = name.starts_with(shm::kBeforeMeteredQuota);
  const Opened price = open_price(name, is_metered, calls_budget);
  if (price.code != shm::ResultCode::ok || !is_metered) return price.code;
  const config::Config& config = *context_.config;
  name.remove_prefix(shm::kBeforeMeteredQuota.size());
  const std::string_view tenant = config.metering.rules ? config.metering.rules->tenant_of(name) : "";
  if (tenant.empty()) return shm::ResultCode::unknown_quota;
  const std::string budget = billing::quota_for(budget_name(config), tenant);
  if (!config.domains->may_spend(config.domain, budget)) return shm::ResultCode::forbidden;
  return quotas_.price(price.quota)->tenant.empty() ? shm::ResultCode::unknown_quota : open(budget).code;
}

Registry::Opened Registry::refuse_for_want_of_records() {
  shortage_ = true;
  ++context_.tally.quota_shortages;
  return {shm::ResultCode::no_record};
}

// Of the table's last eighth, no template takes more than it leaves. So a flood of names under one stops with
// a sixteenth of the table left for the others.
bool Registry::make_room(std::string_view pattern, std::size_t records) {
  const std::size_t free = free_records();
  if (records > free) return false;
  if (!pattern.empty()) {
    if (free > growth_.capacity(kQuotaTable) / 8) {
      if (std::exchange(was_nearly_full_, false)) {
        for (const auto& each : context_.config->rules.all()) set_taken_of_the_last(each->name, 0);
        set_taken_of_the_last(kPricesTemplate, 0);
      }
    } else if (const std::uint64_t taken = taken_of_the_last(pattern); taken < free) {
      was_nearly_full_ = true;
      set_taken_of_the_last(pattern, taken + records);
    } else {
      return false;
    }
  }
  return grow_table(growth_, quotas_, next_unused_ + saturating_sub(records, free_.size()));
}

std::uint64_t Registry::taken_of_the_last(std::string_view pattern) const {
  return context_.ledger_state.cursor(fmt::format("{}{}", kTakenOfTheLast, pattern));
}

void Registry::set_taken_of_the_last(std::string_view pattern, std::uint64_t records) {
  if (records != taken_of_the_last(pattern))
    context_.recorder.record(ledger::CursorSet{fmt::format("{}{}", kTakenOfTheLast, pattern), records});
}

std::uint32_t Registry::add(std::string_view name, std::uint32_t parent) {
  const std::uint32_t quota = free_.empty() ? next_unused_++ : free_.back();
  if (!free_.empty()) free_.pop_back();
  context_.recorder.record(ledger::QuotaOpened{quota, parent, next_serial_++, std::string(name)});
  quotas_.resolve(quota);
  quotas_.reset_record(quota, version_floor(), 0);
  activity_.on_open(quota);
  adopt(quota);
  if (!shm::in_place(shm::Safeguard::delayed_publication)) quotas_.set_stage(quota, Quotas::Stage::published);
  context_.recorder.after_write([this, quota] {
    // The parent first: its effective limit must allow for this guarantee, and it may only now be shared.
    if (const std::uint32_t above = quotas_.ruled_parent(quota); above != shm::kNone) quotas_.publish(above);
    quotas_.set_stage(quota, Quotas::Stage::published);
  });
  return quota;
}

// A guarantee such as that of `tokens/*/search` must stand from the moment that its parent does.
void Registry::open_guaranteed_below(const std::string& parent) {
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): opening may move the accounts
  const std::string name = parent;
  for (const std::string& tail : guaranteed_tails_) {
    const std::shared_ptr<const config::Rule> rule = context_.rule_for(name + tail);
    if (rule && rule->guarantee != 0) open(name + tail);
  }
}

void Registry::evict(std::uint32_t quota) {
  const config::Rule* const rule = quotas_.rule(quota);
  if (was_nearly_full_ && (rule != nullptr || quotas_.price(quota) != nullptr)) {
    const std::string_view pattern = rule != nullptr ? rule->name : kPricesTemplate;
    set_taken_of_the_last(pattern, saturating_sub(taken_of_the_last(pattern), 1));
  }
  if (quotas_.price(quota) != nullptr) dimension_values_.on_evicted(quota);
  quotas_.set_stage(quota, Quotas::Stage::hidden);
  if (!shm::in_place(shm::Safeguard::shards_outlive_eviction)) quotas_.drop_shards(quota);
  context_.recorder.record(ledger::QuotaEvicted{quota});
  quotas_.resolve(quota);
  context_.recorder.after_write([this, quota] {
    // Only now: a restart before this finds the quota open, and needs what its shards hold.
    quotas_.drop_shards(quota);
    free_.push_back(quota);
  });
  ++context_.tally.evictions;
}

void Registry::adopt(std::uint32_t quota) {
  quotas_.record_refill(quota);
  windows_.adopt(quota);
  allowances_.review(quota);
}

void Registry::resolve_all(std::shared_ptr<const config::Config> config) {
  quotas_.resolve_all(*config);
  context_.config = std::move(config);
  has_several_templates_ =
      std::ranges::count_if(context_.config->rules.all(), &config::Rule::is_template) > 1 ||
      context_.config->metering.rules != nullptr;
  guaranteed_tails_ = guaranteed_tails_of(*context_.config);
}

void Registry::apply_config() {
  const std::vector<std::uint32_t> order = quotas_.by_depth();
  seed_from_children(order);
  for (const std::uint32_t quota : order) {
    adopt(quota);
    quotas_.publish(quota);
    context_.keep_up();
  }
  for (const std::string& name : context_.config->exact_names()) {
    open(name);
    context_.keep_up();
  }
  if (guaranteed_tails_.empty()) return;
  for (const std::uint32_t quota : order) {
    open_guaranteed_below(context_.ledger_state.account(quota).name);
    context_.keep_up();
  }
}

// Usage that stays until it is freed belongs to a pool too, even one that is added above it later.
void Registry::seed_from_children(const std::vector<std::uint32_t>& order) {
  const auto lasts = [&](std::uint32_t quota) {
    return quota != shm::kNone && quotas_.kind(quota) == shm::Kind::capacity && !quotas_.rule(quota)->window;
  };
  absl::flat_hash_map<std::uint32_t, std::uint64_t> below;
  for (auto quota = order.rbegin(); quota != order.rend(); ++quota) {
    context_.keep_up();
    if (!lasts(*quota)) continue;
    const ledger::Account& account = context_.ledger_state.account(*quota);
    if (const auto sum = below.find(*quota);
        sum != below.end() && Windows::is_newly_ruled(account) && sum->second > account.committed) {
      context_.recorder.record(ledger::Adjusted{*quota,
                                                static_cast<std::int64_t>(sum->second - account.committed),
                                                ledger::AdjustmentCause::reload});
      quotas_.counter_must_follow(*quota);
    }
    const std::uint32_t parent = quotas_.ruled_parent(*quota);
    if (lasts(parent) && account.committed != 0) below[parent] += account.committed;
  }
}

std::optional<std::string> Registry::lack_of_records(const config::Config& config) const {
  const std::vector<std::string> tails = guaranteed_tails_of(config);
  std::vector<std::string> names = config.exact_names();
  const std::size_t named = records_to_open(context_, config, tails, names);
  const std::uint64_t by_memory = growth_.capacity_under(config.segment, kQuotaTable);
  const char* const key = by_memory < config.segment.max_quotas ? "max_memory" : "max_quotas";
  const std::uint64_t most =
      std::max<std::uint64_t>(std::min<std::uint64_t>(config.segment.max_quotas, by_memory), next_unused_);
  if (const std::size_t free = free_.size() + most - next_unused_; named > free)
    return fmt::format("the config's quotas need {} more records and {} are free; raise {} in [segment]",
                       named, free, key);
  // Renamed budgets are opened in the present segment, and a template cannot count on its last eighth.
  std::ranges::move(budgets_to_carry(context_, config), std::back_inserter(names));
  const std::size_t all = records_to_open(context_, config, tails, std::move(names));
  const std::size_t spare = saturating_sub(free_records(), growth_.capacity(kQuotaTable) / 8);
  if (all == named) return std::nullopt;
  if (all > spare)
    return fmt::format(
        "the budget needs {} more records under its new name and {} are spare; raise {} in [segment] "
        "before you rename it",
        all, spare, key);
  // Only taking the memory shows that it is there, and a reload cannot be refused once it has begun.
  const bool is_start = context_.config.get() == &config;
  if (is_start || grow_table(growth_, quotas_, next_unused_ + saturating_sub(all, free_.size())))
    return std::nullopt;
  return fmt::format(
      "the budget needs {} more records under its new name, and the segment cannot grow; make room "
      "in its file system",
      all);
}

std::uint64_t Registry::version_floor() const { return context_.ledger_state.cursor(kVersionFloor); }

void Registry::raise_version_floor(std::uint64_t version) {
  if (version > version_floor())
    context_.recorder.record(ledger::CursorSet{std::string(kVersionFloor), version});
}

}  // namespace allot::engine
