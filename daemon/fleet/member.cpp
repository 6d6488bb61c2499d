#include "daemon/fleet/member.hpp"

#include <spdlog/spdlog.h>

#include "base/text/printable.hpp"
#include "daemon/config/rules/name.hpp"
#include "daemon/engine/changes/budget_name.hpp"
#include "daemon/fleet/admin.hpp"
#include "daemon/fleet/overview.hpp"
#include "daemon/fleet/plan_admin.hpp"

namespace allot::fleet {
namespace {

// An operator's request reads more than a report does.
constexpr int kTimeoutsForOperators = 3;
// Listing allowances holds up the engine, so many of them are listed less often.
constexpr std::size_t kAllowancesPerTick = 10'000;

// Under earlier ones it may have run up a debt that only the invoices know of.
bool is_on_its_first_terms(const ledger::Tenant& tenant) {
  const auto first = std::ranges::find_if(tenant.changes, ledger::sets_terms);
  return first != tenant.changes.end() &&
         std::none_of(first + 1, tenant.changes.end(), ledger::starts_or_ends_plan);
}

using AllowanceRow = engine::Allowances::Row;

std::vector<AllowanceRow> fleet_allowances(const server::HostedDomain& hosted) {
  if (hosted.core.is_down()) return {};
  auto rows = hosted.core.call<std::vector<AllowanceRow>>(
      [](engine::Engine& engine, const auto& done) { done(engine.allowances.rows()); });
  std::erase_if(rows, [config = hosted.core.config()](const AllowanceRow& row) {
    const std::shared_ptr<const config::Rule> rule = config->rule_for(row.quota);
    return !rule || rule->scope != config::Scope::fleet;
  });
  return rows;
}

// With no name, all of its quotas.
void nudge(const server::HostedDomain& hosted, const std::string& quota) {
  if (hosted.core.is_down()) return;
  if (!quota.empty()) return hosted.core.nudge(quota);
  hosted.core.post([](engine::Engine& engine) { engine.allowances.nudge_all(); });
}

Etcd operator_client(Cluster& cluster) { return {cluster, kTimeoutsForOperators * cluster.settings.timeout}; }

Json disagreement_rows(const Disagreements& disagreements) {
  Json rows = Json::array();
  for (const auto& [name, each] : disagreements)
    rows.push_back({{"quota", name}, {"this_host", each.ours}, {"fleet", each.fleets}});
  return rows;
}

// Nothing for a tenant that is refused here, as this host may lack its plan. Its pools take their terms from
// the first report once it is served again.
std::optional<lending::Terms> terms_to_apply(const engine::Engine& engine, const std::string& quota) {
  const auto& tenants = engine.context.config->metering.rules;
  if (tenants && tenants->terms_of(quota, engine.context.tenants()).inactive) return std::nullopt;
  return engine.quotas.fleet_terms(quota);
}

}  // namespace

Member::Member(const config::FleetSettings& settings, domains::Hosting& hosting)
    : hosted_domains_(hosting.hosted_domains()),
      cluster_(settings),
      keys_{settings.prefix},
      invoicing_(cluster_.settings, hosted_domains_),
      plans_(cluster_, hosting,
             [this] {
               for (const server::HostedDomain& hosted : hosted_domains_) nudge(hosted, "");
             }),
      agent_(std::make_shared<Agent>(cluster_, hosted_domains_.front().data_dir, surroundings())) {
  for (const server::HostedDomain& hosted : hosted_domains_) {
    hosted.core.borrow_from(config::Scope::fleet,
                            std::bind_front(&Agent::ask, agent_, borrower_name(settings.host, hosted.domain)),
                            std::bind_front(&Agent::raise_priority, agent_));
  }
  invoicing_.place_tenants();
}

Member::~Member() { agent_->stop(); }

Surroundings Member::surroundings() {
  Surroundings around{.config = [this] { return config(); },
                      .nudge =
                          [this](const std::string& quota) {
                            for (const server::HostedDomain& hosted : hosted_domains_) nudge(hosted, quota);
                          },
                      .forwarded_ms = [this] { return invoicing_.forwarded_ms(); },
                      .billing_digests = [this] { return invoicing_.billing_digests(); },
                      .forwarded_prices_ms = [this] { return invoicing_.forwarded_prices_ms(); },
                      .plan_disagreements = [this] { return plans_.disagreements(); },
                      .owner_of = [this](const std::string& quota) { return owner_of(quota); },
                      .on_join =
                          [this](bool after_loss) {
                            plans_.read_again();
                            replica_.on_join(after_loss);
                          }};
  if (invoicing_.bills_here()) around.on_hosts = std::bind_front(&Invoicing::note_hosts, &invoicing_);
  return around;
}

std::shared_ptr<const config::Config> Member::config() const {
  return hosted_domains_.front().whole_config();
}

std::optional<BudgetOwner> Member::owner_of(const std::string& quota) const {
  const std::string budget = engine::budget_name(*config());
  const std::string tenant(billing::tenant_in(budget, quota).value_or(""));
  if (tenant.empty() || billing::quota_for(budget, tenant) != quota) return std::nullopt;
  BudgetOwner owner{.budget_name = budget, .tenant = tenant, .plans_revision = plans_.revision()};
  core::Core& core = replica_.home_of(tenant).core;
  const ledger::TenantPtr known = core.tenants().find(tenant);
  if (!known) return owner;
  owner.changes = known->changes.size();
  owner.balance_sequence = known->balance.sequence;
  if (owner.balance_sequence != 0 || !is_on_its_first_terms(*known)) return owner;
  const std::shared_ptr<const config::Config> own = core.config();
  const config::MeteringSettings& settings = own->metering;
  if (settings.rules && !settings.rules->balance_stands(*known, settings.price_changes)) {
    owner.opening_balance = {.tenant = tenant,
                             .sequence = 1,
                             .basis = settings.rules->basis_of(*known, 0, settings.price_changes, false)};
  }
  return owner;
}

FleetHealth Member::health() const {
  const bool has_plans = plans_.has_read();
  FleetHealth health = agent_->health();
  if (health.connected && !has_plans) {
    health.connected = false;
    health.problem = "it has not read the fleet's plans yet";
  }
  return health;
}

Json Member::status() const {
  const FleetHealth health = this->health();
  return {{"connected", health.connected},
          {"recovering", health.recovering},
          {"compaction_failing", !health.compaction_problem.empty()},
          {"hosts", health.hosts},
          {"requests", cluster_.requests.load()},
          {"conflicts", cluster_.conflicts.load()},
          {"errors", cluster_.errors.load()},
          {"debt", debt_.load()},
          {"disagreements", health.disagreements.size()},
          {"facts_unsent", invoicing_.unsent()},
          {"clock_skew_ms", agent_->clock_skew_ms()}};
}

void Member::tick() {
  invoicing_.place_tenants();
  if (ticks_to_skip_ != 0) {
    --ticks_to_skip_;
    return;
  }
  std::uint64_t debt = 0;
  for (const server::HostedDomain& hosted : hosted_domains_) {
    const std::vector<AllowanceRow> rows = fleet_allowances(hosted);
    for (const AllowanceRow& row : rows) debt += row.debt;
    ticks_to_skip_ += rows.size() / kAllowancesPerTick;
  }
  debt_ = debt;
}

Json Member::allowances(const std::string& prefix) {
  Json rows = Json::array();
  for (const server::HostedDomain& hosted : hosted_domains_) {
    for (const AllowanceRow& row : fleet_allowances(hosted)) {
      const bool is_wanted = prefix.empty() || config::is_at_or_under(row.quota, prefix);
      if (!is_wanted || rows.size() == kMaxListedQuotas) continue;
      rows.push_back({{"quota", row.quota},
                      {"borrower", borrower_name(cluster_.settings.host, hosted.domain)},
                      {"allowance", row.allowance},
                      {"spent", row.spent},
                      {"debt", row.debt},
                      {"cut_off", row.cut_off}});
    }
  }
  return rows;
}

Json Member::show(const Json& request) {
  const std::string prefix = server::text_of(request, "prefix", "");
  const FleetHealth health = this->health();
  Json reply{
      {"status", "ok"},
      {"host", cluster_.settings.host},
      {"connected", health.connected},
      {"recovering", health.recovering},
      {"problem", health.connected ? Json() : Json(health.problem)},
      {"compaction_problem", health.compaction_problem.empty() ? Json() : Json(health.compaction_problem)},
      {"loans", allowances(prefix)},
      {"billing", invoicing_.rows()},
      {"plans", plan_rows(*config())},
      {"disagreements", disagreement_rows(health.disagreements)},
      {"hosts", nullptr},
      {"quotas", nullptr}};
  try {
    Etcd etcd = operator_client(cluster_);
    reply.update(overview(etcd, keys_, prefix, agent_->fleet_wall_ms()));
  } catch (const Unreachable& error) {
    reply["problem"] = error.what();
  }
  return reply;
}

Json Member::retire(const Json& request) {
  const std::string host = server::text_of(request, "host");
  if (!config::is_host_name(host)) throw server::Refused("invalid", "that is not a host's name");
  Etcd etcd = operator_client(cluster_);
  return retire_host(etcd, keys_, host);
}

Json Member::apply(const Json& request) {
  Etcd etcd = operator_client(cluster_);
  const bool dry_run = request.value("dry_run", false);
  const Json changed_name = apply_budget_name(etcd, keys_, engine::budget_name(*config()), dry_run);
  plans_.catch_up();
  const Json changed_plans = apply_plans(etcd, keys_, *config(), Instant::now().wall_ms, dry_run);
  plans_.catch_up();  // the pools' terms depend on them
  const std::shared_ptr<const config::Config> config = this->config();
  const auto terms_of = [&](const std::string& quota) {
    const config::Domain* const owner = config->domains->of_quota(quota);
    core::Core& core =
        std::ranges::find(hosted_domains_, owner ? owner->name : "", &server::HostedDomain::domain)->core;
    return core.call<std::optional<lending::Terms>>(
        [quota](engine::Engine& engine, const auto& done) { done(terms_to_apply(engine, quota)); });
  };
  Json reply = apply_rules(etcd, keys_, *config, terms_of, agent_->fleet_wall_ms(), dry_run);
  for (const Json& more : {changed_name, changed_plans})
    reply["changes"].insert(reply["changes"].end(), more.begin(), more.end());
  return reply;
}

Json Member::remove_plan(const Json& request) {
  const std::string name = server::text_of(request, "plan");
  Etcd etcd = operator_client(cluster_);
  plans_.catch_up();
  fleet::remove_plan(etcd, keys_, *config(), name, Instant::now().wall_ms);
  plans_.catch_up();
  return {{"status", "ok"}, {"plan", name}};
}

Json Member::after_reload(const config::Config& before) {
  Disagreements overruled;
  bool has_compared = false;
  if (agent_->health().connected) try {
      plans_.catch_up();
      Etcd etcd = operator_client(cluster_);
      overruled = overruled_rules(*config(), keys_, etcd);
      has_compared = true;
    } catch (const std::runtime_error& error) {
      spdlog::warn("cannot compare the config with the fleet's terms: {}", text::printable(error.what()));
    }
  if (!has_compared) plans_.read_again();
  plans_.log_disagreements();
  overruled.merge(plans_.disagreements());
  const std::shared_ptr<const config::Config> now = config();
  for (const auto& [name, plan] : now->fleet_plans) {
    if (plan.removed || !before.file->plans.contains(name) || now->file->plans.contains(name)) continue;
    overruled.emplace(plan_label(name), Disagreement{"no such plan", describe_plan(*now, name)});
    spdlog::warn("the plan {} has left the config, but stays the fleet's until `allot fleet remove-plan`",
                 text::quote(name));
  }
  return {{"overruled", disagreement_rows(overruled)}, {"compared_with_etcd", has_compared}};
}

}  // namespace allot::fleet
