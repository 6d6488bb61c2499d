#include "daemon/fleet/pools.hpp"

namespace allot::fleet {
namespace {

// The rest are called by the next write, which comes soon, as somebody waits.
constexpr std::size_t kCallsPerWrite = 96;
// etcd takes 1.5 MiB by default.
constexpr std::size_t kBatchBytes = 512 << 10;

// The hosts to call now.
std::set<std::string> update_called(PoolRecord& record, const std::string& reporter) {
  std::set<std::string> called;
  std::set<std::string> hosts;
  for (const lending::Share& share : record.pool.shares) {
    const bool idle = share.recalled_ms == 0 && share.need == 0;
    if (idle || share.borrower == reporter || !record.pool.calls(share.borrower)) continue;
    if (!record.called.contains(share.borrower)) {
      if (hosts.size() == kCallsPerWrite) continue;
      hosts.insert(host_of(share.borrower));
    }
    called.insert(share.borrower);
  }
  record.called = std::move(called);
  return hosts;
}

// A new pool takes the terms of the fleet's rule for its own name, else for its template here.
lending::Terms opening_terms(const Ask& ask, const KeyValue& exact, const KeyValue& inherited) {
  const KeyValue& rule = exact ? exact : inherited;
  if (!rule || ask.report.terms_version != 0) return ask.report.terms;
  const auto stored = decode<RuleRecord>(rule.value, rule.key);
  if (!stored.terms) throw Unreadable("the fleet does not share it: there it is " + stored.describe());
  lending::Terms terms = *stored.terms;
  if (ask.on_tenants_clock && terms.window && ask.report.terms.window)
    terms.window->zone = ask.report.terms.window->zone;
  return terms;
}

struct Found {
  KeyValue pool;
  KeyValue exact_rule;
  KeyValue inherited_rule;
  // Only for a tenant's budget.
  KeyValue budget_name;
  KeyValue of_tenant;     // its first change that the host lacks, or else its balance
  bool has_terms = true;  // the host has the fleet's latest plans and prices
};

void add_reads(const Ask& ask, const Keys& keys, Transaction& reads) {
  reads.get(keys.pool(ask.report.quota)).get(keys.rule(ask.report.quota)).get(keys.rule(ask.rule));
  if (!ask.owner) return;
  const std::string& tenant = ask.owner->tenant;
  reads.get(keys.budget()).list(keys.tenant(tenant), keys.change(tenant, ask.owner->changes), 1);
  if (ask.report.terms.credit)
    reads.nest(Transaction().if_unchanged_since(keys.plan(), ask.owner->plans_revision));
}

Found take_reads(const Ask& ask, const std::vector<StepResult>& steps, std::size_t& next) {
  const auto item = [&] { return steps.at(next++).item(); };
  if (!ask.owner) return {item(), item(), item()};
  return {item(), item(), item(), item(), item(), !ask.report.terms.credit || steps.at(next++).succeeded};
}

// The pool hears of credit only from reports, so it cannot protect what such a host does not know of.
bool is_behind(const BudgetOwner& owner, const Found& found) {
  if (owner.plans_revision < 0 || !found.has_terms) return true;
  const KeyValue& of_tenant = found.of_tenant;
  if (!of_tenant) return false;
  return !of_tenant.key.ends_with("/balance") ||
         decode<BalanceRecord>(of_tenant.value, of_tenant.key).balance.sequence > owner.balance_sequence;
}

// With nothing spent or lent, and no word of any usage, nothing can have touched the tenant's top-ups. So any
// host may say that, and a new tenant is served while the billing host is down.
bool may_open_balance(const Ask& ask, const Found& found, const lending::Pool& pool) {
  return ask.owner && ask.owner->opening_balance && ask.report.terms.credit.value_or(0) != 0 &&
         !found.of_tenant && !is_behind(*ask.owner, found) && pool.is_empty();
}

struct Moment {
  Instant now;
  std::int64_t skew_ms;
  bool recovering;
};

// Leaves `write` without steps if the grant stands as it is.
PoolUpdate settle_one(const Ask& ask, const Found& found, const Moment& moment, const Keys& keys,
                      std::size_t slot, Transaction& write) {
  // A second pool would lend the tenant's credit a second time.
  if (found.budget_name && found.budget_name.value != ask.owner->budget_name)
    throw Unreadable("its budget under the name " + found.budget_name.value);
  const PoolRecord stored =
      found.pool ? decode<PoolRecord>(found.pool.value, found.pool.key)
                 : PoolRecord{{.terms = opening_terms(ask, found.exact_rule, found.inherited_rule)}};
  lending::Report report = ask.report;
  // A time from before the pool was read would count twice what others have added to the pool's time since,
  // and a rate would run fast.
  report.steady_ms = static_cast<std::uint64_t>(moment.now.steady_ms);
  if (moment.recovering || (ask.owner && is_behind(*ask.owner, found))) report.need = report.wish = 0;
  PoolRecord next = stored;
  const std::int64_t wall_ms = moment.now.wall_ms - moment.skew_ms;
  if (report.terms_version > next.pool.terms_version) {
    next.pool.set_terms(report.terms, wall_ms);
    next.pool.terms_version = report.terms_version;
  }
  PoolUpdate update =
      moment.recovering
          ? PoolUpdate{PoolUpdate::Kind::withheld, next.pool.restore(ask.borrower, report, wall_ms)}
          : PoolUpdate{PoolUpdate::Kind::granted, next.pool.settle(ask.borrower, report, wall_ms)};

  const bool changed = found.pool
                           ? next.pool.must_replace(stored.pool) || stored.called.contains(ask.borrower)
                           : !next.pool.is_empty();
  const bool opens_balance = !moment.recovering && may_open_balance(ask, found, next.pool);
  if (!changed && !opens_balance) return update;
  if (opens_balance) {
    const std::string key = keys.balance(ask.owner->tenant);
    write.if_absent(key).put(key, encode(BalanceRecord{*ask.owner->opening_balance}));
  }
  write.if_revision(keys.pool(report.quota), found.pool.revision);
  if (!found.pool) {
    write.if_revision(keys.rule(report.quota), found.exact_rule.revision);
    write.if_revision(keys.rule(ask.rule), found.inherited_rule.revision);
  }
  store_pool(write, keys, report.quota, std::move(next), ask.borrower, slot);
  return update;
}

}  // namespace

void store_pool(Transaction& into, const Keys& keys, const std::string& quota, PoolRecord record,
                const std::string& reporter, std::size_t slot) {
  for (const std::string& host : update_called(record, reporter))
    into.put(keys.calls(host) + std::to_string(slot), encode(CallRecord{quota}));
  if (record.pool.is_empty()) {
    into.erase(keys.pool(quota));
  } else {
    into.put(keys.pool(quota), encode(record));
  }
}

std::vector<PoolUpdate> settle_batch(std::span<const Ask> asks, const Keys& keys, Membership& membership,
                                     FleetClock& clock) {
  Transaction reads;
  for (const Ask& ask : asks) add_reads(ask, keys, reads);
  const std::vector<StepResult> read = membership.read(std::move(reads)).steps;
  const Instant now = Instant::now();
  const Moment moment{now, clock.skew_ms(now), membership.recovering()};

  std::vector<PoolUpdate> updates(asks.size());
  std::vector<std::size_t> writers;
  Transaction writes;
  for (std::size_t i = 0, step = 0, bytes = 0; i < asks.size() && bytes < kBatchBytes; ++i) {
    const Found found = take_reads(asks[i], read, step);
    Transaction write;
    try {
      updates[i] = settle_one(asks[i], found, moment, keys, i, write);
    } catch (const Unreadable& error) {
      updates[i] = {.kind = PoolUpdate::Kind::withheld, .problem = error.what()};
    }
    if (!write.writes()) continue;
    bytes +=
        found.pool.value.size() + write.steps() * (asks[i].report.quota.size() + keys.prefix.size() + 128);
    writes.nest(write);
    writers.push_back(i);
  }
  if (writers.empty()) return updates;
  const TransactionResult written = membership.write(std::move(writes));
  for (std::size_t step = 0; step < writers.size(); ++step) {
    if (!written.steps.at(step).succeeded) updates[writers[step]].kind = PoolUpdate::Kind::conflict;
  }
  return updates;
}

}  // namespace allot::fleet
