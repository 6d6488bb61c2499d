// The changes to usage and limits that the daemon makes on request. Each is in the ledger state when it
// returns; it reaches the counters with the next recount.
#pragma once

#include "daemon/engine/changes/registry.hpp"

namespace allot::engine {

class Adjustments {
 public:
  enum class Freed { done, replayed, key_conflict, exceeds_usage, keys_full };
  enum class Levels { path, own };

  Adjustments(Context& context, Quotas& quotas, Thresholds& thresholds, Windows& windows,
              Allowances& allowances)
      : context_(context),
        quotas_(quotas),
        thresholds_(thresholds),
        windows_(windows),
        allowances_(allowances) {}

  // Changes `committed` on the quota and each capacity above it, stopping at zero. A rate on the path is
  // drawn from by a rise, and not refilled by a fall. `own` is for usage that may be in the window of one
  // level and not in that of the next.
  void adjust(const ledger::Adjusted& change, Levels levels = Levels::path);
  // Takes usage out of the quota's window until so much has lapsed in all, or only `kept` is left.
  void lapse_up_to(std::uint32_t quota, std::uint64_t lapsed, std::uint64_t kept);
  // The quota is a capacity, and frees nothing that a capacity below it still has. An empty key is none.
  Freed free(std::uint32_t quota, std::uint64_t amount, std::string_view key, const std::string& actor);
  // A commit that came after its hold had expired.
  void charge_late(const ledger::Charged& charge);

  // With a rate of no units, it sets a rate's burst, and keeps the rate of an override that lasts as long.
  struct LimitChange {
    ledger::LimitSet set;
    config::RateRule rate;
  };
  // All are for one quota, and clients see none of them without the rest.
  void set_limits(std::span<const LimitChange> changes);
  void set_limit(const ledger::LimitSet& change) { set_limits(std::array{LimitChange{change}}); }
  void expire_overrides();
  // Only a capacity has committed units, but a hold can outlast a change of kind and bring some.
  void drop_foreign_usage(std::uint32_t quota);

 private:
  void draw(std::uint32_t quota, std::uint64_t amount) const;
  [[nodiscard]] std::uint64_t own_usage(std::uint32_t quota) const;
  void record_override(LimitChange change);

  Context& context_;
  Quotas& quotas_;
  Thresholds& thresholds_;
  Windows& windows_;
  Allowances& allowances_;
  std::uint64_t next_expiry_ms_ = 0;
};

}  // namespace allot::engine
