#include "daemon/metering/billing_state.hpp"

#include "base/text/printable.hpp"
#include "billing/facts/refused.hpp"
#include "billing/ingest/set_aside.hpp"
#include "daemon/clock/wall_clock.hpp"

#include <spdlog/spdlog.h>

#include <nlohmann/json.hpp>

namespace allot::metering {
namespace {

constexpr std::chrono::milliseconds kClosingPerTick(200);
constexpr std::chrono::seconds kRecountEvery(10);
constexpr int kPausesPerCount = 100;
constexpr std::chrono::seconds kLongestDrift(2);
constexpr std::chrono::seconds kFollowEvery(1);  // bounds the commits that a read must go through

}  // namespace

BillingState::BillingState(billing::Projection& projection, Ingest& ingest, QuotaLink& link,
                           config::MeteringSettings settings, Placer placer, std::filesystem::path sums_path)
    : projection_(projection),
      ingest_(ingest),
      link_(link),
      settings_(std::move(settings)),
      incoming_(projection, catalog(), std::move(sums_path), placer != nullptr),
      roll_up_(projection, ingest, link, std::bind_front(&Budgets::on_usage, &budgets_)),
      placer_(std::move(placer)) {
  budgets_.follow(catalog());
  if (!roll_up_.has_started()) roll_up_.run(catalog());
  recount();
}

billing::TenantAccount BillingState::account(std::string tenant, bool with_other_hosts_sums) {
  const absl::Time complete_through = placement(tenant).complete_through;
  std::vector<billing::PendingUsage> pending;
  const auto add = [&](const PendingSums& sums) { sums.add_usage_of(catalog(), tenant, pending); };
  add(roll_up_.pending());
  if (with_other_hosts_sums) incoming_.each_host(add);
  return {projection_, catalog(), std::move(tenant), wall_clock::now(), complete_through, std::move(pending)};
}

std::vector<std::string> BillingState::tenants(std::string_view after, std::size_t limit) {
  std::vector<std::string> found =
      billing::list_tenants(projection_, after, static_cast<std::int64_t>(limit));
  const auto add = [&](const PendingSums& sums) {
    auto each = sums.by_tenant.upper_bound(after);
    for (std::size_t count = 0; each != sums.by_tenant.end() && count < limit; ++each, ++count)
      found.push_back(each->first);
  };
  add(roll_up_.pending());
  incoming_.each_host(add);
  for (const ledger::TenantPtr& tenant : link_.tenants().page(after, limit)) found.push_back(tenant->name());
  std::ranges::sort(found);
  found.erase(std::ranges::unique(found).begin(), found.end());
  found.resize(std::min(found.size(), limit));
  return found;
}

void BillingState::place_by(Placer placer) {
  const std::lock_guard lock(mutex_);
  placer_ = std::move(placer);
  is_placed_ = true;
}

Placement BillingState::placement(std::string_view tenant) const {
  const std::lock_guard lock(mutex_);
  if (!placer_) return {};
  Placement placed = placer_(tenant);
  placed.in_fleet = true;
  return placed;
}

void BillingState::check_billed_here(std::string_view tenant) const {
  if (const std::string host = placement(tenant).elsewhere; !host.empty())
    throw billing::BillingError("elsewhere",
                                "the invoices of " + text::quote(tenant) + " are made on the host " + host);
}

void BillingState::finish_commits() {
  rolled_up_at_ = {};
  tick();
  try {
    roll_up_.store_progress();
  } catch (const billing::AppendFailed& error) {
    spdlog::warn("cannot note how far commits are billed: {}", text::printable(error.what()));
  }
}

void BillingState::reconfigure(config::MeteringSettings settings) {
  roll_up_.forget_pending();
  ingest_.reconfigure(settings);
  settings_ = std::move(settings);
  incoming_.follow(catalog());
  budgets_.follow(catalog());
  rolled_up_at_ = counted_at_ = {};
  tick();
}

void BillingState::stop() try {
  if (!roll_up_.has_started()) return;
  if (!ingest_.settle()) throw std::runtime_error("the facts or the quotas are not being written");
  roll_up_.run(catalog());
  roll_up_.store_progress();
} catch (const std::exception& error) {
  spdlog::warn("the last commits are left for the next start to bill: {}", text::printable(error.what()));
}

void BillingState::freshen() {
  follow_commits();
  projection_.catch_up();
}

void BillingState::follow_commits() {
  followed_at_ = Clock::now();
  const absl::Time began = wall_clock::now();
  roll_up_.follow(catalog());
  if (roll_up_.pending().by_tenant.empty()) rolled_up_through_ms_ = absl::ToUnixMillis(began);
}

void BillingState::roll_up() {
  followed_at_ = rolled_up_at_ = Clock::now();
  const absl::Time began = wall_clock::now();
  roll_up_.run(catalog());
  rolled_up_through_ms_ = absl::ToUnixMillis(began);
  rolled_up_prices_ms_ = settings_.price_changes.last_ms;
  projection_.catch_up();
}

void BillingState::send_sums_of(std::string_view tenant) {
  if (const std::string host = placement(tenant).elsewhere; !host.empty()) outgoing_.on_usage(host, tenant);
}

std::optional<OutgoingSums::Message> BillingState::next_sums_for(const std::string& billing_host) {
  if (!budgets_.follows_commits()) return std::nullopt;
  follow_commits();
  return outgoing_.next_message(billing_host, roll_up_.pending(), projection_.fact_log().id(),
                                roll_up_.pending_from());
}

bool BillingState::on_sums_answered(const std::string& billing_host, const nlohmann::json& answer) {
  if (answer.is_null()) return outgoing_.on_answer(billing_host, std::nullopt);
  const bool sends_again = outgoing_.on_answer(billing_host, answer.at("boot_id").get<std::uint64_t>());
  for (const auto& [tenant, tiers] : answer.at("tiers").items())
    budgets_.on_billing_hosts_tiers(tenant, {tiers.at("period"), tiers.at("units")});
  return sends_again;
}

nlohmann::json BillingState::take_sums(const config::Principal& sender, const std::string& message) {
  nlohmann::json tiers = nlohmann::json::object();
  incoming_.take(catalog(), sender, message, [&](const std::string& tenant, const NewUsage& usage) {
    if (const TiersReached* const reached = budgets_.on_other_hosts_usage(tenant, usage))
      tiers[tenant] = {{"period", reached->period}, {"units", reached->units}};
  });
  return {{"boot_id", incoming_.boot_id()}, {"tiers", std::move(tiers)}};
}

void BillingState::tick() {
  std::string failure;
  try {
    if (projection_.archive().is_damaged()) {
      spdlog::warn("rebuilding the billing projection from the facts (its index of event ids is damaged)");
      rebuild();
    }
    if (rolled_up_at_ == Clock::time_point() || Clock::now() - rolled_up_at_ >= settings_.roll_up_every)
      roll_up();
    if (budgets_.follows_commits() || Clock::now() - followed_at_ >= kFollowEvery) follow_commits();
    // What a fee, a turn or an expiry leaves of a tenant's credit depends on all hosts' calls before it.
    if (budgets_.has_prepaid() && placement("").in_fleet && !roll_up_.pending().by_tenant.empty() &&
        wall_clock::now_ms() / billing::kQuarterHourMs != rolled_up_through_ms_ / billing::kQuarterHourMs)
      roll_up();
    catch_up_when_worthwhile();
    for (const std::string& tenant :
         incoming_.drop_abandoned([this](std::string_view name) { return placement(name).complete_through; }))
      budgets_.on_change(tenant);
    budgets_.run();
    announce_invoices();
    if (settings_.close_every) close_due();
    recount_when_due();
  } catch (const std::exception& error) {
    failure = text::printable(error.what());
  }
  const std::lock_guard lock(mutex_);
  if (!failure.empty() && failure != figures_.failure) spdlog::error("billing is held up: {}", failure);
  figures_.failure = failure;
}

// While events keep coming, each transaction rewrites the same rows, so they are made few. A query does not
// wait for this: it catches up itself.
void BillingState::catch_up_when_worthwhile() {
  const Position durable = projection_.fact_log().durable();
  const bool growing = std::exchange(durable_at_last_tick_, durable) != durable;
  if (growing && Clock::now() - caught_up_at_ < kLongestDrift) return;
  caught_up_at_ = Clock::now();
  projection_.catch_up();
}

// A pass over many tenants is spread over ticks, so that queries are answered meanwhile.
void BillingState::close_due() {
  const Clock::time_point began = Clock::now();
  if (tenants_to_close_.empty()) {
    if (scheduled_at_ != Clock::time_point() && began - scheduled_at_ < *settings_.close_every) return;
    scheduled_at_ = began;
    freshen();
    tenants_to_close_ = tenants();
  }
  while (!tenants_to_close_.empty() && Clock::now() - began < kClosingPerTick) {
    billing::TenantAccount due = account(std::move(tenants_to_close_.back()));
    tenants_to_close_.pop_back();
    if (!placement(due.tenant()).elsewhere.empty()) continue;
    try {
      for (const billing::Period period : due.periods()) {
        if (!due.is_closed(period) && due.end_of(period) <= due.watermark())
          close(due.tenant(), period, "schedule");
      }
    } catch (const billing::BillingError& refusal) {
      spdlog::error("cannot close an invoice of {}: {}", text::quote(due.tenant()),
                    text::printable(refusal.what()));
    }
  }
}

// By number, which the quota ledger keeps with the messages. So a crash after a close loses none.
void BillingState::announce_invoices() {
  constexpr std::int64_t kInvoicesAtOnce = 1000;
  const std::int64_t last = projection_.db().number("SELECT invoice_number FROM progress");
  if (announced_ >= last) return;
  const std::vector<Announced> receivers = link_.announced();
  announced_ = std::ranges::min(receivers, {}, &Announced::number).number;
  for (std::set<std::int64_t> done; const auto& [after, has_room] : receivers) {
    if (!has_room || after >= last || !done.insert(after).second) continue;
    std::vector<ClosedInvoice> invoices;
    for (billing::Rows row = projection_.db().query("SELECT number, tenant, period, total, currency FROM "
                                                    "invoices WHERE number > ? ORDER BY number LIMIT ?",
                                                    after, kInvoicesAtOnce);
         row.next();) {
      invoices.push_back({row.number(0), std::string(row.text(1)), std::string(row.text(2)),
                          std::string(row.text(3)), std::string(row.text(4))});
    }
    link_.announce(after, invoices);
  }
}

billing::Invoice BillingState::checked_draft(const std::string& tenant, billing::Period period) {
  check_billed_here(tenant);
  billing::TenantAccount before = account(tenant, false);
  const absl::Time watermark = before.watermark();
  const auto is_due = [&](const billing::PendingUsage& usage) { return usage.hour.period() <= period; };
  if (before.end_of(period) <= watermark && std::ranges::any_of(before.usage().pending(), is_due)) roll_up();
  try {
    return account(tenant, false).checked_draft(period, watermark);
  } catch (const billing::BillingError& refusal) {
    const std::string slowest = placement(tenant).slowest;
    if (watermark < before.end_of(period) && !slowest.empty())
      throw billing::BillingError("not_ready", std::string(refusal.what()) + "; " + slowest);
    const std::lock_guard lock(mutex_);
    if (refusal.status() == std::string_view("corrupt")) ++figures_.mismatches;
    throw;
  }
}

void BillingState::store_final(std::vector<billing::Invoice>& drafts, std::string_view actor) {
  billing::store_final(projection_, drafts, actor, wall_clock::now());
  const std::lock_guard lock(mutex_);
  figures_.closed += drafts.size();
}

void BillingState::close(const std::string& tenant, billing::Period period, std::string_view actor) {
  if (account(tenant).is_closed(period)) return;
  const Clock::time_point began = Clock::now();
  billing::prepare_to_close(projection_);
  if (account(tenant).is_closed(period)) return;
  std::vector<billing::Invoice> drafts{checked_draft(tenant, period)};
  store_final(drafts, actor);
  const std::int64_t took_ms = std::chrono::ceil<std::chrono::milliseconds>(Clock::now() - began).count();
  const std::lock_guard lock(mutex_);
  figures_.last_close_ms = took_ms;
  figures_.slowest_close_ms = std::max(took_ms, figures_.slowest_close_ms.value_or(0));
}

void BillingState::rebuild() {
  projection_.rebuild();
  recount();
}

// A count goes through every tenant, so with many it is made less often.
void BillingState::recount_when_due() {
  const Position position = projection_.position();
  const Clock::duration age = Clock::now() - counted_at_;
  if (age >= counting_took_ * kPausesPerCount && (position != counted_through_ || age >= kRecountEvery))
    recount();
  const std::lock_guard lock(mutex_);
  figures_.position = position;
}

void BillingState::recount() {
  counted_at_ = Clock::now();
  billing::Database& db = projection_.db();
  BillingFigures next = figures();
  next.position = counted_through_ = projection_.position();
  billing::Rows totals = db.query("SELECT count(*), sum(facts), sum(corrections) FROM tenants");
  totals.next();
  next.lateness_ms = absl::ToInt64Milliseconds(catalog().lateness);
  next.tenants = totals.number(0);
  next.facts = totals.number(1);
  next.corrections = totals.number(2);
  const char* const count =
      "SELECT count(*) FROM set_aside INDEXED BY unresolved "
      "WHERE kind = ? AND state IN ('open', 'waiting') AND state = ?";
  next.open_dead_letters = db.number(count, billing::kDeadLetter, billing::kOpen);
  next.open_conflicts = db.number(count, billing::kConflict, billing::kOpen);
  next.waiting_corrections = db.number(count, billing::kDeadLetter, billing::kWaiting);
  billing::Rows oldest =
      db.query("SELECT latest_ns FROM tenants WHERE received_ms > ? ORDER BY latest_ns LIMIT 1",
               absl::ToUnixMillis(wall_clock::now() - catalog().idle_after));
  next.oldest_active_event =
      oldest.next() ? std::optional(absl::FromUnixNanos(oldest.number(0))) : std::nullopt;
  counting_took_ = Clock::now() - counted_at_;
  const std::lock_guard lock(mutex_);
  figures_ = std::move(next);
}

BillingFigures BillingState::figures() const {
  const std::lock_guard lock(mutex_);
  return figures_;
}

}  // namespace allot::metering
