#include "daemon/domains/pools.hpp"

#include "daemon/clock/wall_clock.hpp"

namespace allot::domains {
namespace {

// However busy one domain is, it makes another report no more often than this just to keep its view fresh.
constexpr std::int64_t kBetweenNudgesMs = 20;

std::uint64_t use_by_others(const lending::Pool& pool, const std::string& domain) {
  return pool.in_use() - pool.in_use_by(domain);
}

}  // namespace

Pools::Pools(const std::vector<core::Core*>& cores, std::vector<Leftover> of_the_departed)
    : of_the_departed_(std::move(of_the_departed)) {
  for (core::Core* const core : cores) borrowers_.push_back({core->config()->domain, core});
}

void Pools::offer_to_cores() {
  for (const Borrower& borrower : borrowers_)
    borrower.core->borrow_from(config::Scope::domains,
                               std::bind_front(&Pools::ask, shared_from_this(), borrower.domain));
}

void Pools::ask(const std::string& domain, lending::Report report, lending::Answer answer) {
  auto work = [this, domain, report = std::move(report), answer = std::move(answer)] {
    answer(closed_ ? std::nullopt : settle(domain, report));
  };
  const std::scoped_lock lock(mutex_);
  suspended_ && !closed_ ? waiting_.push_back(std::move(work)) : work();
}

std::optional<lending::LenderGrant> Pools::settle(const std::string& domain, const lending::Report& report) {
  Entry* const entry = entry_for(report.quota);
  if (entry == nullptr) return std::nullopt;
  lending::Pool& pool = entry->pool;
  const std::int64_t now_ms = wall_clock::now_ms();
  pool.rewind_window(now_ms);
  lending::LenderGrant grant = pool.settle(domain, report, now_ms);
  entry->views[domain].others_use = use_by_others(pool, domain);
  for (const Borrower& other : borrowers_) {
    if (other.domain != domain && pool.calls(other.domain) && !other.core->is_down())
      other.core->nudge(report.quota);
  }
  nudge_the_stale(report.quota, *entry);
  return grant;
}

void Pools::nudge_the_stale(const std::string& quota, Entry& entry) {
  const std::int64_t now_ms = wall_clock::now_ms();
  for (const Borrower& borrower : borrowers_) {
    View& view = entry.views[borrower.domain];
    const std::uint64_t others_use = use_by_others(entry.pool, borrower.domain);
    if (view.others_use == others_use || std::abs(now_ms - view.nudged_ms) < kBetweenNudgesMs) continue;
    view = {others_use, now_ms};
    if (config_->domains->serves(borrower.domain, quota) && !borrower.core->is_down())
      borrower.core->nudge(quota);
  }
}

void Pools::refresh_views() {
  const std::scoped_lock lock(mutex_);
  if (suspended_ || closed_) return;
  for (auto& [quota, entry] : entries_) nudge_the_stale(quota, entry);
  std::erase_if(entries_, [](const auto& named) {
    const auto is_stale = [](const auto& view) { return view.second.others_use != 0; };
    return named.second.pool.shares.empty() && named.second.pool.as_of(wall_clock::now_ms()).is_empty() &&
           std::ranges::none_of(named.second.views, is_stale);
  });
}

std::optional<lending::Terms> Pools::terms_of(const std::string& quota) const {
  const std::shared_ptr<const config::Rule> rule = config_ ? config_->rule_for(quota) : nullptr;
  if (!rule || rule->scope != config::Scope::domains) return std::nullopt;
  lending::Terms terms = lending::Terms::of(*rule);
  const auto overridden = overrides_.find(quota);
  if (overridden == overrides_.end()) return terms;
  const auto& [limit, rate] = overridden->second;
  // A rate that was set before the quota changed its kind means nothing now.
  if (rate.units != 0 && terms.kind != config::QuotaKind::rate) return terms;
  terms.limit = limit;
  if (rate.units != 0) terms.rate = rate;
  return terms;
}

Pools::Entry* Pools::entry_for(const std::string& quota) {
  if (const auto found = entries_.find(quota); found != entries_.end()) return &found->second;
  const std::optional<lending::Terms> terms = terms_of(quota);
  if (!terms) return nullptr;
  Entry& entry = entries_[quota];
  entry.pool.set_terms(*terms, wall_clock::now_ms());
  return &entry;
}

void Pools::follow_overrides(const ledger::LedgerState& ledger_state) {
  Overrides overrides;
  for (const auto& [quota, set] : ledger_state.overrides())
    overrides.try_emplace(quota, *set.limit, config::RateRule{set.rate_units, set.rate_period_ms});
  const std::scoped_lock lock(mutex_);
  if (closed_ || overrides == overrides_) return;
  overrides.swap(overrides_);
  if (suspended_) return;
  follow_config();
  // A pool with no entry has borrowers too.
  overrides.insert(overrides_.begin(), overrides_.end());
  for (const auto& [quota, limit] : overrides) {
    if (!terms_of(quota)) continue;
    for (const Borrower& borrower : borrowers_) borrower.core->nudge(quota);
  }
}

void Pools::follow_config() {
  std::erase_if(entries_, [this](const auto& named) { return !terms_of(named.first); });
  for (auto& [quota, entry] : entries_) {
    entry.pool.set_terms(*terms_of(quota), wall_clock::now_ms());
    for (const Borrower& borrower : borrowers_) {
      if (!config_->domains->serves(borrower.domain, quota)) entry.pool.retire(borrower.domain);
    }
  }
}

void Pools::suspend() {
  const std::scoped_lock lock(mutex_);
  suspended_ = true;
}

Pools::Statement Pools::statement_of(const Borrower& borrower) {
  return borrower.core->call<Statement>([](engine::Engine& engine, const auto& done) {
    const config::Config& config = *engine.context.config;
    done({engine.allowances.reports(),
          leftovers_in(engine.context.ledger_state, config.domain, *config.domains)});
  });
}

void Pools::count_leftover(const Leftover& leftover) {
  Entry* const entry = entry_for(leftover.quota);
  if (entry == nullptr || entry->pool.terms.kind != config::QuotaKind::capacity) return;
  if (entry->pool.terms.window && leftover.window_end_wall_ms <= wall_clock::now_ms()) return;
  entry->pool.shares.push_back({.borrower = leftover.domain, .allowance = leftover.units});
  entry->pool.retire(leftover.domain);
}

void Pools::resume() {
  core::Core& host = *borrowers_.front().core;
  const std::shared_ptr<const config::Config> config = host.config();
  std::vector<Statement> statements;
  statements.reserve(borrowers_.size());
  for (const Borrower& borrower : borrowers_)
    statements.push_back(borrower.core->is_down() ? Statement() : statement_of(borrower));
  std::ranges::copy(of_the_departed_, std::back_inserter(statements.front().leftovers));

  const std::scoped_lock lock(mutex_);
  // The pools that there were already know more than a statement, which is out of step with the reports.
  const auto is_of_an_old_pool = [this](const auto& each) { return terms_of(each.quota).has_value(); };
  for (Statement& statement : statements) {
    std::erase_if(statement.allowances, is_of_an_old_pool);
    std::erase_if(statement.leftovers, is_of_an_old_pool);
  }
  config_ = config;
  follow_config();
  for (std::size_t index = 0; index < statements.size(); ++index) {
    for (const Leftover& leftover : statements[index].leftovers) count_leftover(leftover);
    for (const lending::Report& report : statements[index].allowances) {
      if (Entry* const entry = entry_for(report.quota))
        entry->pool.restore(borrowers_[index].domain, report, wall_clock::now_ms());
    }
  }
  suspended_ = false;
  for (const std::function<void()>& work : std::exchange(waiting_, {})) work();
  for (const Borrower& borrower : borrowers_)
    borrower.core->post([](engine::Engine& engine) { engine.allowances.nudge_all(); });
}

void Pools::close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  for (const std::function<void()>& work : std::exchange(waiting_, {})) work();
}

server::Json Pools::shares_of(const std::string& domain) {
  const std::scoped_lock lock(mutex_);
  server::Json shares = server::Json::object();
  for (const auto& [quota, entry] : entries_) {
    const lending::Pool pool = entry.pool.as_of(wall_clock::now_ms());
    if (const std::uint64_t claim = pool.claimed_by(domain); claim != 0)
      shares[quota] = {{"allowance", claim}, {"used", pool.in_use_by(domain)}};
  }
  return shares;
}

}  // namespace allot::domains
