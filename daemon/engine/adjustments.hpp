// The changes to usage and limits that the daemon makes on request. Each is in the books when it returns; it
// reaches the counters with the next recount.
#pragma once

#include "daemon/engine/registry.hpp"

namespace allot::engine {

class Adjustments {
 public:
  enum class Freed { done, replayed, key_conflict, exceeds_usage, keys_full };

  Adjustments(Context& context, Quotas& quotas, Windows& windows, Loans& loans, Headroom& headroom)
      : context_(context), quotas_(quotas), windows_(windows), loans_(loans), headroom_(headroom) {}

  // Changes `committed` on the quota and each capacity above it, stopping at zero. A rate on the path is
  // drawn from by a rise, and not refilled by a fall. Ingested usage changes only the quota that it names,
  // since it may be in the window of one level and not in that of the next.
  void adjust(const ledger::Adjusted& change);
  // The quota is a capacity. An empty key is none.
  Freed free(std::uint32_t quota, std::uint64_t amount, std::string_view key, const std::string& actor);
  // A commit that came after its hold had expired.
  void charge_late(const ledger::Charged& charge);

  void set_limit(const ledger::LimitSet& change);
  void expire_overrides();
  // Only a capacity has committed units, but a hold can outlast a change of kind and bring some.
  void drop_foreign_usage(std::uint32_t quota);

 private:
  void draw(std::uint32_t quota, std::uint64_t amount) const;

  Context& context_;
  Quotas& quotas_;
  Windows& windows_;
  Loans& loans_;
  Headroom& headroom_;
  std::uint64_t next_expiry_ms_ = 0;
};

}  // namespace allot::engine
