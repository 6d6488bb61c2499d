// The half of Quotas that writes the segment.
#include "daemon/engine/quotas.hpp"

namespace allot::engine {

shm::Route Quotas::route(std::uint32_t quota) const {
  if (rule(quota) == nullptr) return {0};
  const std::uint64_t overrun = charges_overrun(quota) ? shm::Route::kChargeOverrun : 0;
  if (stage(quota) != Stage::published) return {overrun};
  std::uint64_t bits = std::uint64_t{context_.books.account(quota).serial} << 32 | item(quota, 0).shape.bits;
  bits |= overrun;
  if (rule(quota)->shadow) bits |= shm::Route::kShadow;
  if (rule(quota)->strict_step != 0) bits |= shm::Route::kCapped;
  if (is_suspended(quota)) bits |= shm::Route::kSuspended;
  if (is_shared(quota)) bits |= shm::Route::kShared;
  if (extras(quota).ahead_of_share) bits |= shm::Route::kAheadOfShare;
  return {bits};
}

std::uint64_t Quotas::gate(std::uint32_t quota, shm::Route route, const Extras& extras) const {
  if (route.has(shm::Route::kSuspended) || extras.queue_length != 0 || extras.share_per_weight != 0) return 0;
  std::uint64_t open_to = limit(quota);
  for (const std::uint32_t child : guaranteed_children(quota)) {
    if (rule(child)->guarantee > open_to) return 0;
    open_to -= rule(child)->guarantee;
  }
  // Past its own guarantee, it must look to those of its siblings.
  if (rule(quota)->guarantee != 0) open_to = std::min(open_to, rule(quota)->guarantee);
  return (route.has(shm::Route::kCapped) ? std::min(open_to, extras.ceiling) : open_to) + 1;
}

void Quotas::publish(std::uint32_t quota) const {
  shm::Record& record = context_.segment.records[quota];
  const shm::Route wanted = route(quota);
  if (stage(quota) == Stage::published) {
    for (std::uint32_t level = quota; level != shm::kNone; level = context_.books.account(level).parent) {
      record.path[context_.books.account(level).depth].update(level);
    }
  }
  // A record that has lost its rule keeps its last limit, for reserves that are still on the old route.
  if (wanted.is_open()) publish_rule(quota, wanted);
  const std::uint64_t before = record.route.peek();
  if (before == wanted.bits) return;
  record.route.store(wanted.bits);
  if (shm::Route{before}.is_open() && shm::in_place(shm::Safeguard::eviction_fence)) fence_path(quota);
}

void Quotas::publish_rule(std::uint32_t quota, shm::Route route) const {
  shm::Record& record = context_.segment.records[quota];
  const config::Rule& ruled = *rule(quota);
  const Extras extra = extras(quota);
  const std::uint64_t new_limit = limit(quota);
  const std::uint64_t new_gate = gate(quota, route, extra);
  const bool stricter = new_limit < record.limit.peek() || new_gate < record.gate.peek() ||
                        extra.ceiling < record.ceiling.peek();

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
  if (!is_turning) record.window_end_ms.update(context_.books.account(quota).window_end_wall_ms);
  record.queue_length.update(extra.queue_length);
  record.share_priority.update(extra.share_priority);
  record.share_per_weight.update(extra.share_per_weight);
  record.ceiling.update(extra.ceiling);
  if (ruled.kind == config::Kind::rate)
    publish_rate(record, shm::Rate::of(ruled.rate.units, ruled.rate.period_ms));
  record.limit.update(new_limit);
  record.gate.update(new_gate);
  if (stricter && shm::Route{record.route.peek()}.is_open() && shm::in_place(shm::Safeguard::limit_fence)) {
    shm::fence(ruled.kind == config::Kind::rate ? record.bucket : record.counter);
  }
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

// After this, a reserve on the old route has either taken its first step, so that a barrier covers it, or
// will see the new route before it takes any.
void Quotas::fence_path(std::uint32_t quota) const {
  for (std::uint32_t level = quota; level != shm::kNone; level = context_.books.account(level).parent) {
    shm::fence(context_.segment.records[level].counter);
    shm::fence(context_.segment.records[level].bucket);
  }
}

void Quotas::reset_record(std::uint32_t quota, std::uint64_t version, std::uint64_t bucket_owed) const {
  shm::Record& record = context_.segment.records[quota];
  const ledger::Account& account = context_.books.account(quota);
  const shm::Rate rate = kind(quota) == shm::Kind::rate
                             ? shm::Rate::of(rule(quota)->rate.units, rule(quota)->rate.period_ms)
                             : shm::Rate{0};
  const shm::u128 full_at = bucket_owed == 0 ? 0 : rate.ticks_at(context_.now.us) + rate.cost(bucket_owed);
  record.name.store(context_.segment.hasher.name(account.name));
  record.rates[0].put(rate.bits);
  record.bucket.reset(std::min(full_at, shm::RateBucket::kMaxTicks));
  record.last_full_ms.put(static_cast<std::uint32_t>(context_.now.ms));
  record.counter.reset(
      shm::Counter::capped(account.committed, account.reserved, static_cast<std::uint32_t>(version)).bits);
  record.version_base.put(version);
  record.updated_ms.put(account.used() == 0 && version == 0 ? 0 : account.updated_ms);
}

void Quotas::set_indexed(std::uint32_t quota, bool indexed) const {
  const std::span<shm::Record> records = context_.segment.records;
  const shm::Digest name = context_.segment.hasher.name(context_.books.account(quota).name);
  shm::Shared<std::uint32_t>* link = &context_.segment.names_like(name);
  if (indexed) {
    records[quota].next_in_index.store(link->load());
    return link->store(quota + 1);
  }
  constexpr unsigned kMaxChain = 256;
  for (unsigned walked = 0; walked < kMaxChain; ++walked) {
    const std::uint32_t next = link->load();
    if (next == quota + 1) return link->store(records[quota].next_in_index.load());
    if (next - 1 >= records.size()) break;
    link = &records[next - 1].next_in_index;
  }
  context_.report_damage("the name index is broken");
}

void Quotas::clear_strangers() const {
  for (shm::Shared<std::uint32_t>& link : context_.segment.name_index) link.update(0);
  const std::vector<ledger::Account>& accounts = context_.books.accounts();
  for (std::uint32_t quota = 0; quota < context_.segment.records.size(); ++quota) {
    if (quota >= accounts.size() || !accounts[quota].is_open())
      context_.segment.records[quota].route.update(0);
  }
}

}  // namespace allot::engine
