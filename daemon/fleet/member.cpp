#include "daemon/fleet/member.hpp"

#include "daemon/config/rules/name.hpp"
#include "daemon/fleet/admin.hpp"
#include "daemon/fleet/overview.hpp"

namespace allot::fleet {
namespace {

// An operator's request reads more than a report does.
constexpr int kTimeoutsForOperators = 3;
// Listing allowances holds up the engine, so many of them are listed less often.
constexpr std::size_t kAllowancesPerTick = 10'000;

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

}  // namespace

Member::Member(const config::FleetSettings& settings, server::Domains hosted_domains)
    : hosted_domains_(std::move(hosted_domains)),
      cluster_(settings),
      keys_{settings.prefix},
      invoicing_(cluster_.settings, hosted_domains_),
      agent_(std::make_shared<Agent>(cluster_, hosted_domains_.front().data_dir, surroundings())) {
  for (const server::HostedDomain& hosted : hosted_domains_) {
    hosted.core.borrow_from(
        config::Scope::fleet,
        std::bind_front(&Agent::ask, agent_, borrower_name(settings.host, hosted.domain)));
  }
}

Member::~Member() { agent_->stop(); }

Surroundings Member::surroundings() {
  Surroundings around{.config = [this] { return hosted_domains_.front().whole_config(); },
                      .nudge =
                          [this](const std::string& quota) {
                            for (const server::HostedDomain& hosted : hosted_domains_) nudge(hosted, quota);
                          },
                      .forwarded_ms = [this] { return invoicing_.forwarded_ms(); },
                      .on_join = [this](bool after_loss) { replica_.on_join(after_loss); }};
  if (invoicing_.bills_here()) around.on_hosts = [this](const auto& hosts) { invoicing_.note_hosts(hosts); };
  return around;
}

Json Member::status() const {
  const FleetHealth health = agent_->health();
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
  const FleetHealth health = agent_->health();
  Json reply{
      {"status", "ok"},
      {"host", cluster_.settings.host},
      {"connected", health.connected},
      {"recovering", health.recovering},
      {"problem", health.connected ? Json() : Json(health.problem)},
      {"compaction_problem", health.compaction_problem.empty() ? Json() : Json(health.compaction_problem)},
      {"loans", allowances(prefix)},
      {"billing", invoicing_.rows()},
      {"disagreements", Json::array()},
      {"hosts", nullptr},
      {"quotas", nullptr}};
  for (const auto& [name, each] : health.disagreements)
    reply["disagreements"].push_back({{"quota", name}, {"this_host", each.ours}, {"fleet", each.fleets}});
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
  const std::shared_ptr<const config::Config> config = hosted_domains_.front().whole_config();
  const auto terms_of = [&](const std::string& quota) {
    const config::Domain* const owner = config->domains->of_quota(quota);
    core::Core& core =
        std::ranges::find(hosted_domains_, owner ? owner->name : "", &server::HostedDomain::domain)->core;
    return core.call<std::optional<lending::Terms>>(
        [quota](engine::Engine& engine, const auto& done) { done(engine.quotas.fleet_terms(quota)); });
  };
  return apply_rules(etcd, keys_, *config, terms_of, agent_->fleet_wall_ms(),
                     request.value("dry_run", false));
}

}  // namespace allot::fleet
