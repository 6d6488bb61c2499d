// The rule of each open quota, and the one place that writes rules into records.
#pragma once

#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <map>
#include <set>

#include "daemon/config/rules/tenant_rules.hpp"
#include "daemon/engine/policy/prices.hpp"
#include "daemon/engine/recovery/recount.hpp"
#include "shm/ops/admission.hpp"

namespace allot::engine {

// With a name: the cursor that counts the changes to that quota's overrides in the whole fleet.
inline constexpr std::string_view kFleetOverrides = "fleet_overrides/";

class Quotas {
 public:
  // Clients can reach a record only while it is `published`.
  enum class Stage : std::uint8_t { hidden, published, closing };

  // What the engine's policies add to a quota's rule. Most quotas have none.
  struct Extras {
    std::uint64_t ceiling = 0;  // of a lent quota, this and `reach` are running totals
    std::uint64_t reach = 0;
    std::uint64_t pool_limit = 0;
    config::RateRule pool_rate;  // of no units until the lender has given it
    std::uint64_t sure_until_ms = 0;
    std::uint64_t in_shards = 0;
    // Of a lent budget, ever. It is negative where a ledger from a backup has true-ups that were taken back.
    std::int64_t spent_elsewhere = 0;
    std::uint64_t refunded = 0;  // of a lent budget, by its pool
    std::uint16_t queue_length = 0;
    std::int16_t share_priority = 0;
    float share_per_weight = 0;
    bool ahead_of_share = false;
    bool cut_off = false;
    bool lacks_credit = false;  // as its pool last said
    bool operator==(const Extras&) const = default;
  };

  Quotas(Context& context, Counters& counters, Recount& recount)
      : context_(context), counters_(counters), recount_(recount) {}

  // Null for a bare prefix, and for a quota that has left the config. A lent rate is a capacity here: its
  // bucket is the lender's. It has the limit and rate of the override in force, and lasts until `resolve`.
  [[nodiscard]] const config::Rule* rule(std::uint32_t quota) const { return rules_.of[quota]; }
  [[nodiscard]] shm::Kind kind(std::uint32_t quota) const {
    return rule(quota) == nullptr ? shm::Kind::none : static_cast<shm::Kind>(rule(quota)->kind);
  }
  [[nodiscard]] Stage stage(std::uint32_t quota) const { return stages_[quota]; }
  // These three need a rule.
  [[nodiscard]] std::uint64_t limit(std::uint32_t quota) const { return rule(quota)->limit; }
  [[nodiscard]] shm::Item item(std::uint32_t quota, std::uint64_t amount) const;
  [[nodiscard]] bool charges_overrun(std::uint32_t quota) const;
  // Null if there is none.
  [[nodiscard]] const ledger::Override* override_for(std::string_view name, const config::Rule& rule) const;
  // The nearest prefix that has a rule, or kNone.
  [[nodiscard]] std::uint32_t ruled_parent(std::uint32_t quota) const {
    return ruled_parent_in(rules_, quota);
  }
  [[nodiscard]] bool is_shared(std::uint32_t quota) const { return rules_.shared.contains(quota); }
  [[nodiscard]] const std::set<std::uint32_t>& guaranteed_children(std::uint32_t quota) const;
  [[nodiscard]] Extras extras(std::uint32_t quota) const;
  [[nodiscard]] const config::TenantTerms& tenant_terms(std::uint32_t quota) const;
  // Null unless it is a price's record.
  [[nodiscard]] const ListedPrice* price(std::uint32_t quota) const;
  [[nodiscard]] std::size_t open_prices() const { return rules_.prices.size(); }
  [[nodiscard]] std::size_t listed_prices() const { return rules_.listed_prices; }  // those of no tenant
  // The open quotas and prices that are the tenant's, parents first.
  [[nodiscard]] std::vector<std::uint32_t> of_tenant(std::string_view tenant) const;
  // One whose rule or price the passing of time has changed, until it is resolved again.
  [[nodiscard]] std::optional<std::uint32_t> next_outdated() const;
  // For `Report::terms_version`.
  [[nodiscard]] std::uint64_t terms_version(std::uint32_t quota) const;
  // Empty unless the fleet shares it. It need not be open.
  [[nodiscard]] std::optional<lending::Terms> fleet_terms(std::string_view name) const;
  // Of a prepaid budget, on all hosts as far as this one knows.
  [[nodiscard]] std::uint64_t ever_spent(std::uint32_t quota) const;
  // Hands over the prepaid budgets of which other hosts have spent more since the last call.
  std::vector<std::uint32_t> take_spent_elsewhere() { return std::exchange(spent_elsewhere_, {}); }
  // Each open quota, parents first.
  [[nodiscard]] std::vector<std::uint32_t> by_depth() const;

  // Looks the rule up in the present config and overrides, after its parent's.
  void resolve(std::uint32_t quota);
  // Looks all rules up in this config. The old ones stand until it returns.
  void resolve_all(const config::Config& config);
  // Tells the ledger state how fast its bucket refills, if it has another figure.
  void record_refill(std::uint32_t quota) const;

  // Sets a hidden record's counters and version, for a new name or a new segment.
  void reset_record(std::uint32_t quota, std::uint64_t version, std::uint64_t bucket_owed) const;
  void drop_shards(std::uint32_t quota) const { counters_.give_shards(quota, 0); }
  void set_stage(std::uint32_t quota, Stage stage);
  void set_extras(std::uint32_t quota, const Extras& extras);
  // Reserves at or under the name fail closed until it is resumed.
  void suspend(const std::string& name, bool suspended);
  // Makes the record say what is known here. It writes only what differs, so it is also the audit.
  void publish(std::uint32_t quota) const;
  void fence_path(std::uint32_t quota) const;
  // Empties the name index and every record that the ledger state does not have, in a segment that a daemon
  // left.
  void clear_strangers() const;
  // After the table has grown from that many records, and before clients are told.
  void spread_index(std::uint32_t old_records) const;

  // For a change to `committed` that is in the ledger state and has yet to reach the counter.
  void counter_must_follow(std::uint32_t quota);
  // Runs `callback` once the counter has all that the ledger state has now.
  void after_recount(std::uint32_t quota, Recorder::Callback callback);
  [[nodiscard]] bool counter_lags(std::uint32_t quota) const { return recount_.has(quota); }

 private:
  // Of a quota or a price that is a tenant's, or that time will change.
  struct Owned {
    std::size_t tenant;  // a hash of its name
    config::TenantTerms terms;
  };

  // All that follows from one config.
  struct Rules {
    std::vector<const config::Rule*> of;
    absl::flat_hash_map<std::shared_ptr<const config::Rule>, std::shared_ptr<const config::Rule>> as_served;
    std::map<std::uint32_t, config::Rule> overridden;
    absl::flat_hash_map<std::uint32_t, std::set<std::uint32_t>> guaranteed;
    absl::flat_hash_set<std::uint32_t> shared;
    absl::btree_map<std::uint32_t, Owned> owned;
    absl::btree_map<std::uint32_t, ListedPrice> prices;
    std::size_t listed_prices = 0;
    absl::btree_set<std::pair<std::size_t, std::uint32_t>> by_tenant;
    absl::btree_set<std::pair<std::int64_t, std::uint32_t>> by_change;
  };

  void resolve_in(Rules& rules, const config::Config& config, std::uint32_t quota) const;
  void resolve_tenant(Rules& rules, const config::Config& config, std::uint32_t quota) const;
  [[nodiscard]] std::uint32_t ruled_parent_in(const Rules& rules, std::uint32_t quota) const;
  [[nodiscard]] shm::CallPlan plan(std::uint32_t quota) const;
  [[nodiscard]] std::optional<std::uint64_t> open_to(std::uint32_t quota, shm::CallPlan plan,
                                                     std::uint64_t limit) const;
  [[nodiscard]] bool is_suspended(std::uint32_t quota) const;
  void publish_rule(std::uint32_t quota, shm::CallPlan plan) const;
  void publish_price(std::uint32_t quota, const ListedPrice& listed) const;
  void publish_shards(std::uint32_t quota, bool open) const;
  [[nodiscard]] std::uint64_t publish_home(const std::string& host) const;
  void publish_rate(shm::Record& record, shm::Rate rate) const;
  void set_indexed(std::uint32_t quota, bool indexed) const;

  Context& context_;
  Counters& counters_;
  Recount& recount_;
  Rules rules_;
  std::vector<Stage> stages_;
  std::optional<std::vector<std::uint32_t>> opened_meanwhile_;  // during `resolve_all`
  mutable absl::flat_hash_map<std::string, std::uint64_t> homes_;
  absl::flat_hash_map<std::uint32_t, Extras> extras_;
  std::set<std::string, std::less<>> suspended_;
  std::vector<std::uint32_t> spent_elsewhere_;
};

}  // namespace allot::engine
