// A daemon as one host of a fleet: its parts put together, and its answers to an operator.
#pragma once

#include "daemon/fleet/agent.hpp"
#include "daemon/fleet/invoicing.hpp"
#include "daemon/fleet/plans.hpp"
#include "daemon/fleet/replica.hpp"

namespace allot::fleet {

class Member {
 public:
  Member(const config::FleetSettings& settings, domains::Hosting& hosting);
  ~Member();

  void stop_reloading() { plans_.stop(); }

  // From any thread.
  [[nodiscard]] Json status() const;
  tenants::SharedStore& store() { return replica_; }

  // From a worker.
  void tick();
  Json show(const Json& request);
  Json retire(const Json& request);
  Json apply(const Json& request);
  Json remove_plan(const Json& request);
  Json after_reload(const config::Config& before);

 private:
  Surroundings surroundings();
  [[nodiscard]] FleetHealth health() const;
  [[nodiscard]] std::shared_ptr<const config::Config> config() const;
  [[nodiscard]] std::optional<BudgetOwner> owner_of(const std::string& quota) const;
  // This host's own view, which needs no etcd.
  Json allowances(const std::string& prefix);

  const server::Domains hosted_domains_;
  Cluster cluster_;
  const Keys keys_;
  Invoicing invoicing_;
  Plans plans_;
  Replica replica_{cluster_, hosted_domains_, [this] { plans_.catch_up(); }};
  const std::shared_ptr<Agent> agent_;  // the cores' lenders keep it, stopped, after this has gone
  std::atomic<std::uint64_t> debt_ = 0;
  std::size_t ticks_to_skip_ = 0;
};

}  // namespace allot::fleet
