#pragma once

#include "billing/facts/record.hpp"
#include "billing/pricing/true_up.hpp"
#include "ledger/quota/tenants.hpp"

#include <nlohmann/json_fwd.hpp>

#include <functional>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

namespace allot::metering {

using log::Position;

// One commit on a metered quota, or several in the same second.
struct Commit {
  std::string_view quota;
  std::int64_t time_ms;  // of the last
  std::uint64_t amount;
  std::uint64_t count = 1;
  std::uint64_t cost = 0;                    // what they charged a prepaid tenant's budget
  std::span<const std::string_view> prices;  // of a priced call, whose meters bill its usage instead
};

// One meter of a priced commit, by the numbers of its records. The commit's cost is told with one of them.
struct PricedUse {
  std::uint32_t budget;
  std::uint32_t price;
  std::int64_t time_ms;
  std::uint64_t amount;
  std::uint64_t cost;
};

struct CommitReader {
  std::function<bool(const Commit&)> visit;  // returns whether a meter has taken it
  std::function<void(std::span<const PricedUse>, std::span<const std::string> names_by_number)> visit_priced;
  // The number may stand for another name from now on.
  std::function<void(std::uint32_t record)> forget;
  // Whether the price's meter also bills commits on that quota. Null if no meter has a quota.
  std::function<bool(std::string_view quota, std::string_view price)> is_same_meter;
};

// How many units a tenant's period has had of each tiered price.
struct TiersReached {
  std::string period;
  std::map<std::string, std::uint64_t> units;  // by tier key
};

// What the invoices say of one tenant's budget in its present period. With neither, it only asks for figures.
struct BudgetUpdate {
  std::string tenant;
  std::optional<TiersReached> tiers;
  std::optional<billing::TrueUp> true_up;  // only on its billing host
  bool is_billed_elsewhere = false;
};

struct BudgetFigures {
  std::int64_t trued_up = 0;     // in all periods
  std::uint64_t ever_spent = 0;  // on this host
  bool is_deferred = false;      // the true-up was not booked, so no balance can go by these
};

struct ClosedInvoice {
  std::int64_t number;
  std::string tenant;
  std::string period;
  std::string total;
  std::string currency;
};

// How far a receiver of webhooks has been told of the invoices.
struct Announced {
  std::int64_t number;
  bool has_room;
};

// All that metering needs of the quota side. Any of metering's threads may call it.
class QuotaLink {
 public:
  virtual ~QuotaLink() = default;

  // The position in the facts up to which usage has been charged, as the quota ledger has it. The usage
  // of facts that once lay past `facts_end` is taken back first.
  virtual Position charged_through(Position facts_end) = 0;
  // Books the charges and the position in one frame. Does not wait, and refuses nothing.
  virtual void charge(std::vector<billing::Charge> charges, Position through,
                      std::function<void()> applied) = 0;

  // Makes every commit so far durable, and returns the quota ledger's end.
  virtual Position sync() = 0;
  // The commits in that range of the quota ledger, each under the name that was reserved. No charges.
  virtual void read_commits(Position from, Position to, const CommitReader& reader) = 0;
  // Retention must keep the quota ledger from here on. Nothing: it need keep none for metering.
  virtual void pin(std::optional<Position> position) = 0;

  [[nodiscard]] virtual const ledger::Tenants& tenants() const = 0;
  // The tenants whose calls have waited for a new balance since the last call, or whose refunds or
  // true-ups have been changed by a new window or by another host.
  virtual std::set<std::string> take_awaited_reviews() = 0;
  // Has the next true-up of each budget ask its pool what other billing hosts have booked.
  virtual void ask_pools_again() = 0;
  // These three return once what they were given is in force.
  virtual std::vector<BudgetFigures> update_budgets(const std::vector<BudgetUpdate>& updates) = 0;
  // One with no sequence only tells a fleet that the tenant has usage, which its first balance must allow
  // for.
  virtual void set_balances(const std::vector<ledger::BalanceSet>& balances) = 0;
  [[nodiscard]] virtual std::vector<Announced> announced() = 0;
  // Tells them to each receiver that has room, and whose last invoice has the number `after`.
  virtual void announce(std::int64_t after, const std::vector<ClosedInvoice>& invoices) = 0;

  // As `allot query` gives it, or null if there is no such quota.
  virtual nlohmann::json query(const std::string& quota) = 0;
};

}  // namespace allot::metering
