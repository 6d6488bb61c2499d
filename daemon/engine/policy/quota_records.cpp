// The half of Quotas that writes the segment.
#include "daemon/engine/policy/budget_cursors.hpp"
#include "daemon/engine/policy/quotas.hpp"
#include "shm/ops/quota_index.hpp"

namespace allot::engine {

shm::CallPlan Quotas::plan(std::uint32_t quota) const {
  const std::uint64_t serial = std::uint64_t{context_.ledger_state.account(quota).serial} << 32;
  if (rule(quota) == nullptr) {
    if (price(quota) == nullptr) return {0};
    const bool is_metered = context_.ledger_state.account(quota).name.starts_with(shm::kBeforeMeteredQuota);
    return {shm::CallPlan::kChargeOverrun | (is_metered ? shm::CallPlan::kOwnPrices : 0) |
            (stage(quota) == Stage::published ? serial | shm::CallPlan::kPrice : 0)};
  }
  const config::TenantTerms& terms = tenant_terms(quota);
  const config::Rule& ruled = *rule(quota);
  const bool lent = ruled.scope != config::Scope::host;
  const bool divided = lent || !counters_.shards_of(quota).empty();
  std::uint64_t bits = charges_overrun(quota) ? shm::CallPlan::kChargeOverrun : 0;
  if ((ruled.strict_step != 0 && !lent) || (divided && !ruled.shadow)) bits |= shm::CallPlan::kCapped;
  const std::optional<config::FleetSettings>& fleet = context_.config->fleet;
  if (!ruled.home.empty() && (!fleet || fleet->host != ruled.home)) bits |= shm::CallPlan::kElsewhere;
  if (is_suspended(quota)) bits |= shm::CallPlan::kSuspended;
  if (terms.awaits_balance && !ruled.shadow) bits |= shm::CallPlan::kCapped;
  if (terms.inactive) bits |= shm::CallPlan::kSuspended | shm::CallPlan::kInactive;
  // A closed plan keeps what refuses: a reserve may have checked the open one, or be on its way to a child.
  if (stage(quota) != Stage::published)
    return {shm::in_place(shm::Safeguard::closed_ceiling) ? bits : bits & ~shm::CallPlan::kCapped};
  bits |= serial | item(quota, 0).shape.bits;
  if (terms.is_budget) bits |= shm::CallPlan::kBudget;
  if (terms.own_prices || terms.needs_credit) bits |= shm::CallPlan::kOwnPrices;
  if (terms.credit && (!lent || extras(quota).lacks_credit)) bits |= shm::CallPlan::kPrepaid;
  if (ruled.shadow) bits |= shm::CallPlan::kShadow;
  if (lent) bits |= shm::CallPlan::kLent;
  const config::Config& config = *context_.config;
  if (!config.domain.empty() &&
      !config.domains->may_spend(config.domain, context_.ledger_state.account(quota).name))
    bits |= shm::CallPlan::kPassedThrough;
  if (extras(quota).cut_off) bits |= shm::CallPlan::kCutOff;
  for (std::uint32_t level = quota; counters_.any_shards() && level != shm::kNone;
       level = context_.ledger_state.account(level).parent) {
    if (!counters_.shards_of(level).empty()) bits |= shm::CallPlan::kSharded;
  }
  if (is_shared(quota)) bits |= shm::CallPlan::kShared;
  if (extras(quota).ahead_of_share) bits |= shm::CallPlan::kAheadOfShare;
  return {bits};
}

// The usage up to which every rule of the level is met, if any.
std::optional<std::uint64_t> Quotas::open_to(std::uint32_t quota, shm::CallPlan plan,
                                             std::uint64_t limit) const {
  const Extras extra = extras(quota);
  if (plan.has(shm::CallPlan::kSuspended | shm::CallPlan::kElsewhere) || extra.queue_length != 0 ||
      extra.share_per_weight != 0)
    return std::nullopt;
  for (const std::uint32_t child : guaranteed_children(quota)) {
    if (rule(child)->guarantee > limit) return std::nullopt;
    limit -= rule(child)->guarantee;
  }
  // Past its own guarantee, it must look to those of its siblings.
  return rule(quota)->guarantee != 0 ? std::min(limit, rule(quota)->guarantee) : limit;
}

void Quotas::publish(std::uint32_t quota) const {
  shm::Record& record = context_.segment.records[quota];
  const shm::CallPlan wanted = plan(quota);
  if (stage(quota) == Stage::published) {
    for (std::uint32_t level = quota; level != shm::kNone;
         level = context_.ledger_state.account(level).parent) {
      record.path[context_.ledger_state.account(level).depth].update(level);
    }
  }
  // A record that has lost its rule keeps its last limit, for reserves that are still on the old plan.
  if (wanted.has(shm::CallPlan::kPrice)) {
    publish_price(quota, *price(quota));
  } else if (wanted.is_open()) {
    publish_rule(quota, wanted);
  }
  counters_.publish(quota);
  const std::uint64_t before = record.plan.peek();
  if (before == wanted.bits) return;
  record.plan.store(wanted.bits);
  if (shm::CallPlan{before}.is_open() && shm::in_place(shm::Safeguard::eviction_fence)) fence_path(quota);
}

void Quotas::publish_rule(std::uint32_t quota, shm::CallPlan plan) const {
  shm::Record& record = context_.segment.records[quota];
  const config::Rule& ruled = *rule(quota);
  Extras extra = extras(quota);
  const bool lent = plan.has(shm::CallPlan::kLent);
  const ledger::AllowanceSet* allowance = context_.ledger_state.allowance(quota);
  // A reload has only just made it so.
  if (lent && allowance == nullptr) {
    extra.ceiling = 0;
    extra.reach = extra.pool_limit = limit(quota);
  }
  const std::uint64_t earlier = allowance == nullptr ? 0 : allowance->earlier;
  const std::optional<std::uint64_t> all_credit = tenant_terms(quota).credit;
  // Other hosts' allowances come out of the same credit, so each bears all of a fall until it is reported.
  if (lent && all_credit) {
    const std::uint64_t told =
        context_.ledger_state.cursor(lent_credit_cursor(context_.ledger_state.account(quota).name));
    extra.ceiling = saturating_sub(extra.ceiling, saturating_sub(told, *all_credit));
  }
  const std::uint64_t taken_back = std::max<std::int64_t>(-extra.spent_elsewhere, 0);
  const std::uint64_t credit = saturating_sub(all_credit ? *all_credit + taken_back : UINT64_MAX,
                                              std::max(context_.ledger_state.account(quota).lapsed, earlier) +
                                                  std::max<std::int64_t>(extra.spent_elsewhere, 0));
  // An allowance may be older than the tenant's terms, and the lender out of reach.
  const bool has_own_limit = ruled.scope == config::Scope::fleet && ruled.kind != config::QuotaKind::rate &&
                             ruled.borrow == 0 && terms_version(quota) != 0;
  const std::uint64_t most =
      std::min(has_own_limit ? limit(quota) + extra.refunded + taken_back : shm::kMaxAmount, credit);
  const auto in_this_window = [&](std::uint64_t total) {
    return std::min(saturating_sub(total, earlier), most);
  };
  const bool awaits_balance = tenant_terms(quota).awaits_balance;
  // A call that those would pay for waits, and is not told that the tenant has run out.
  const std::uint64_t awaited = awaits_balance ? tenant_terms(quota).awaited_top_ups : 0;
  const std::uint64_t new_limit = awaited != 0 ? std::min(limit(quota), credit + awaited)
                                  : lent       ? in_this_window(extra.reach)
                                               : std::min(limit(quota), credit);
  const std::uint64_t whole_ceiling = awaits_balance           ? 0
                                      : lent                   ? in_this_window(extra.ceiling)
                                      : ruled.strict_step != 0 ? extra.ceiling
                                                               : new_limit;
  const std::uint64_t new_ceiling = plan.has(shm::CallPlan::kElsewhere) ? publish_home(ruled.home)
                                    : plan.has(shm::CallPlan::kCapped)
                                        ? saturating_sub(whole_ceiling, extra.in_shards)
                                        : 0;
  const std::optional<std::uint64_t> open = open_to(quota, plan, new_limit);
  std::uint64_t new_gate = open ? saturating_sub(*open + 1, extra.in_shards) : 0;
  if (plan.has(shm::CallPlan::kCapped)) new_gate = std::min(new_gate, new_ceiling + 1);
  const bool stricter = new_limit < record.limit.peek() || new_gate < record.effective_limit.peek() ||
                        new_ceiling < record.ceiling.peek();
  record.queue_length.update(extra.queue_length);
  publish_shards(quota, open == new_limit && !awaits_balance);

  // From the last to the first, so that a reader on its way meets no link that has yet to be set.
  std::uint32_t next = shm::kNone;
  const std::set<std::uint32_t>& children = guaranteed_children(quota);
  for (auto child = children.rbegin(); child != children.rend(); next = *child++) {
    context_.segment.records[*child].guarantee.update(rule(*child)->guarantee);
    context_.segment.records[*child].next_guaranteed_sibling.update(next);
  }
  record.first_guaranteed_child.update(next);
  record.guarantee.update(ruled.guarantee);
  record.weight.update(ruled.weight.value_or(1));
  record.priority.update(ruled.priority.value_or(0));
  const std::int64_t shown_end_ms = record.window_end_ms.peek();
  const bool is_turning =
      shown_end_ms != 0 && shown_end_ms <= context_.wall(context_.now.ms) && counter_lags(quota);
  if (!is_turning) record.window_end_ms.update(context_.ledger_state.account(quota).window_end_wall_ms);
  record.share_priority.update(extra.share_priority);
  record.share_per_weight.update(extra.share_per_weight);
  const config::RateRule rate =
      lent && ruled.rate.units != 0 && extra.pool_rate.units != 0 ? extra.pool_rate : ruled.rate;
  if (ruled.kind == config::QuotaKind::rate || lent)
    publish_rate(record, shm::Rate::of(rate.units, rate.period_ms));
  if (plan.has(shm::CallPlan::kPrepaid) && !lent) {
    record.pool_limit().update(limit(quota));
    record.credit_past_limit().update(
        static_cast<std::uint32_t>(std::min<std::uint64_t>(credit + awaited - new_limit, UINT32_MAX)));
  }
  // The limit first, since the other two are worked out from it.
  record.limit.update(new_limit);
  record.ceiling.update(new_ceiling);
  record.effective_limit.update(new_gate);
  if (lent) {
    record.pool_limit().update(extra.pool_limit);
    record.sure_until_ms().update(static_cast<std::uint32_t>(extra.sure_until_ms));
  }
  // Even on a closed plan: a precheck may read the old effective limit now, and the plan once it is open
  // again.
  if (stricter && shm::in_place(shm::Safeguard::limit_fence)) {
    shm::fence(ruled.kind == config::QuotaKind::rate ? record.bucket : record.counter);
  }
}

void Quotas::publish_price(std::uint32_t quota, const ListedPrice& listed) const {
  shm::Record& record = context_.segment.records[quota];
  shm::meter_of(record).update(listed.meter);
  listed.metered.store(record);
  if (listed.unit.has(shm::UnitPrice::kFixed)) listed.fixed.store(record);
  const bool has_ended = listed.unit.has(shm::UnitPrice::kEnded);
  record.limit.update(has_ended ? record.limit.peek() | shm::UnitPrice::kEnded : listed.unit.bits);
}

// A shard knows no rule but its allowance, so it is shut while the quota has any other.
void Quotas::publish_shards(std::uint32_t quota, bool open) const {
  for (const std::uint32_t shard : counters_.shards_of(quota)) {
    shm::Record& record = counters_.record(shard);
    const std::uint64_t allowance = counters_.allowance(shard);
    const std::uint64_t effective_limit = open && allowance != 0 ? allowance + 1 : 0;
    const bool stricter = effective_limit < record.effective_limit.peek();
    record.queue_length.update(extras(quota).queue_length);
    record.effective_limit.update(effective_limit);
    if (stricter && shm::in_place(shm::Safeguard::limit_fence)) shm::fence(record.counter);
  }
}

// Returns the name's place in the table, or one past its end.
std::uint64_t Quotas::publish_home(const std::string& host) const {
  const std::uint64_t place = homes_.try_emplace(host, homes_.size()).first->second;
  if (place >= context_.segment.homes.size()) return place;
  std::array<std::uint64_t, std::tuple_size_v<shm::HostName>> words{};
  host.copy(reinterpret_cast<char*>(words.data()), sizeof words);
  for (std::size_t word = 0; word < words.size(); ++word)
    context_.segment.homes[place][word].update(words[word]);
  return place;
}

// What the bucket owes, in units, is the same before and after.
void Quotas::publish_rate(shm::Record& record, shm::Rate rate) const {
  constexpr unsigned kAttempts = 1000;  // the audit tries again
  for (unsigned attempt = 0; attempt < kAttempts; ++attempt) {
    const shm::RateBucket bucket{record.bucket.load()};
    const shm::Rate old_rate = record.rate_of(bucket);
    if (old_rate.bits == rate.bits) return;
    record.rates[1 - bucket.rate_index()].store(rate.bits);
    const shm::u128 debt = rate.cost(old_rate.amount_owed(bucket.debt(old_rate.ticks_at(context_.now.us))));
    if (record.bucket.replace(bucket.bits,
                              bucket.next_in_other_rate(rate.ticks_at(context_.now.us) + debt).bits))
      return;
  }
}

// After this, a reserve on the old plan has either taken its first step, so that a barrier covers it, or
// will see the new plan before it takes any.
void Quotas::fence_path(std::uint32_t quota) const {
  for (std::uint32_t level = quota; level != shm::kNone;
       level = context_.ledger_state.account(level).parent) {
    shm::fence(context_.segment.records[level].counter);
    shm::fence(context_.segment.records[level].bucket);
    for (const std::uint32_t shard : counters_.shards_of(level)) shm::fence(counters_.record(shard).counter);
  }
}

void Quotas::reset_record(std::uint32_t quota, std::uint64_t version, std::uint64_t bucket_owed) const {
  shm::Record& record = context_.segment.records[quota];
  const ledger::Account& account = context_.ledger_state.account(quota);
  const shm::Rate rate = kind(quota) == shm::Kind::rate
                             ? shm::Rate::of(rule(quota)->rate.units, rule(quota)->rate.period_ms)
                             : shm::Rate{0};
  const shm::u128 full_at = bucket_owed == 0 ? 0 : rate.ticks_at(context_.now.us) + rate.cost(bucket_owed);
  counters_.give_shards(
      quota, rule(quota) != nullptr && rule(quota)->scope == config::Scope::host ? rule(quota)->shards : 0);
  record.name.store(context_.segment.hasher.name(account.name));
  if (account.is_price()) record.limit.put(shm::UnitPrice().bits);
  record.rates[0].put(rate.bits);
  // The bucket's version stays, or a CAS that was prepared under the record's last name could succeed.
  const std::uint32_t bucket_version = shm::version_of(record.bucket.load());
  record.bucket.reset(shm::kVersionStep * bucket_version + std::min(full_at, shm::RateBucket::kMaxTicks));
  record.held_until_ms.put(0);
  record.last_full_ms.put(static_cast<std::uint32_t>(context_.now.ms));
  record.counter.reset(shm::Counter::capped(account.committed, account.reserved,
                                            static_cast<std::uint32_t>(version) - bucket_version)
                           .bits);
  record.version_base.put(version);
  record.updated_ms.put(account.used() == 0 && version == 0 ? 0 : account.updated_ms);
}

void Quotas::set_indexed(std::uint32_t quota, bool indexed) const {
  const std::span<shm::NameLinks> index = context_.segment.name_index;
  const shm::Digest name = context_.segment.hasher.name(context_.ledger_state.account(quota).name);
  shm::Shared<std::uint32_t>* link =
      &index[shm::name_bucket(name, static_cast<std::uint32_t>(index.size()))].first_in_bucket;
  if (indexed) {
    index[quota].next.store(link->load());
    return link->store(quota + 1);
  }
  for (unsigned walked = 0; walked < shm::kMaxNameChain; ++walked) {
    const std::uint32_t next = link->load();
    if (next == quota + 1) return link->store(index[quota].next.load());
    if (next - 1 >= index.size()) break;
    link = &index[next - 1].next;
  }
  context_.report_damage("the name index is broken");
}

// A death in here loses nothing, since the next daemon builds the index anew.
void Quotas::spread_index(std::uint32_t old_records) const {
  const std::span<shm::NameLinks> index = context_.segment.name_index;
  for (std::uint32_t bucket = old_records; bucket < index.size(); ++bucket) {
    shm::Shared<std::uint32_t>* link = &index[bucket - std::bit_floor(bucket)].first_in_bucket;
    for (unsigned walked = 0; walked < shm::kMaxNameChain; ++walked) {
      const std::uint32_t quota = link->load() - 1;
      if (quota >= index.size()) break;
      if (shm::name_bucket(context_.segment.records[quota].name.load(), bucket + 1) != bucket) {
        link = &index[quota].next;
        continue;
      }
      link->store(index[quota].next.load());
      index[quota].next.store(index[bucket].first_in_bucket.load());
      index[bucket].first_in_bucket.store(quota + 1);
    }
  }
}

void Quotas::clear_strangers() const {
  for (shm::NameLinks& links : context_.segment.name_index) links.first_in_bucket.update(0);
  const std::vector<ledger::Account>& accounts = context_.ledger_state.accounts();
  for (std::uint32_t quota = 0; quota < context_.segment.records.size(); ++quota) {
    if (quota >= accounts.size() || !accounts[quota].is_open())
      context_.segment.records[quota].plan.update(0);
  }
}

}  // namespace allot::engine
