// Books reports in the pools in etcd: one read and at most one write for a batch, with a compare-and-swap
// for each pool.
#pragma once

#include <span>

#include "daemon/fleet/membership.hpp"
#include "daemon/lending/lender.hpp"
#include "ledger/quota/events.hpp"

namespace allot::fleet {

// With the calls of each, this keeps a request within etcd's default of 128 operations.
inline constexpr std::size_t kReportsPerBatch = 16;

// What a host knew of a tenant when it reported the tenant's budget.
struct BudgetOwner {
  std::string budget_name;  // as [billing] has it
  std::string tenant;
  std::size_t changes = 0;
  std::uint64_t balance_sequence = 0;
  Revision plans_revision = -1;  // see `Plans::revision`
  // Only if it awaits its first balance: the one that is right for as long as nothing has been spent.
  std::optional<ledger::BalanceSet> opening_balance;
};

struct Ask {
  std::string borrower;
  std::string rule;  // the name of the [[quota]] that it falls under here
  lending::Report report;
  lending::Answer answer;
  std::chrono::steady_clock::time_point asked_at;
  std::optional<BudgetOwner> owner;
  bool on_tenants_clock = false;  // as its rule here says
};

struct PoolUpdate {
  enum class Kind : std::uint8_t { granted, withheld, postponed, conflict };
  Kind kind = Kind::postponed;
  lending::LenderGrant grant;
  std::string problem;  // why it is withheld, if not for a recovery
};

// The asks are of different quotas. Throws if etcd does not answer.
std::vector<PoolUpdate> settle_batch(std::span<const Ask> asks, const Keys& keys, Membership& membership,
                                     FleetClock& clock);

// Adds the steps that store a pool, and that call the hosts which it newly waits for. `slot` keeps the keys
// of one request's calls apart.
void store_pool(Transaction& into, const Keys& keys, const std::string& quota, PoolRecord record,
                const std::string& reporter, std::size_t slot);

}  // namespace allot::fleet
