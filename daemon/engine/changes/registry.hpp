// Which names have records: it opens them from the config, and applies a new config to those that are open.
//
// A record is published only once the frame that opens it is written, and its index is used again only once
// the frame that evicts it is. So every entry that a restart finds names a quota that the ledger knows.
#pragma once

#include "daemon/engine/allowance/allowances.hpp"
#include "daemon/engine/changes/dimension_values.hpp"
#include "daemon/engine/state/activity.hpp"
#include "daemon/engine/tables/growth.hpp"

namespace allot::engine {

class Registry {
 public:
  struct Opened {
    shm::ResultCode code;  // ok, bad_name, unknown_quota, no_record or no_dimension_room
    std::uint32_t quota = shm::kNone;
  };

  Registry(Context& context, Growth& growth, Activity& activity, Quotas& quotas, Windows& windows,
           Allowances& allowances);

  // Its record can be reached once all that has been recorded so far is written.
  Opened open(std::string_view name);
  // The record of a meter that has no price is opened only if `even_unpriced`. `budget` is the record of
  // a reserve's, as its client gave it. A commit gives none, since no bound on dimensions may lose its usage.
  Opened open_price(std::string_view name, bool even_unpriced = false, std::uint32_t budget = shm::kNone);
  // Whether the bounds on dimensions' values let a reserve on that budget have the price's record.
  bool has_dimension_room(std::string_view name, std::uint32_t budget);
  // Either, as a client asks for it. A metered quota's price comes with its tenant's budget.
  shm::ResultCode open_for_client(std::string_view name, std::uint32_t calls_budget);
  void evict(std::uint32_t quota);

  // After `Quotas::resolve`: starts the policies that its rule has.
  void adopt(std::uint32_t quota);

  // Gives every open quota its rule in the config, which is then the present one. Nothing is published yet.
  void resolve_all(std::shared_ptr<const config::Config> config);
  // Opens the config's named quotas and publishes every rule.
  void apply_config();

  // Why the config's named quotas would not fit, even in a segment of its size, or its renamed budgets in
  // this one.
  [[nodiscard]] std::optional<std::string> lack_of_records(const config::Config& config) const;
  [[nodiscard]] std::size_t free_records() const {
    return free_.size() + growth_.capacity(kQuotaTable) - next_unused_;
  }
  // Whether a name has been refused for want of a record since the last call.
  bool take_shortage() { return std::exchange(shortage_, false); }

  // No quota that has no record has shown a version above this.
  [[nodiscard]] std::uint64_t version_floor() const;
  void raise_version_floor(std::uint64_t version);

 private:
  Opened refuse_for_want_of_records();
  // `pattern` is the template whose share of the last records they count against, if any.
  bool make_room(std::string_view pattern, std::size_t records);
  [[nodiscard]] std::uint64_t taken_of_the_last(std::string_view pattern) const;
  void set_taken_of_the_last(std::string_view pattern, std::uint64_t records);
  std::uint32_t add(std::string_view name, std::uint32_t parent);
  void open_guaranteed_below(const std::string& parent);
  void seed_from_children(const std::vector<std::uint32_t>& order);

  Context& context_;
  Growth& growth_;
  Activity& activity_;
  Quotas& quotas_;
  Windows& windows_;
  Allowances& allowances_;
  DimensionValues dimension_values_;
  std::vector<std::uint32_t> free_;
  std::uint32_t next_unused_;
  std::uint32_t next_serial_;
  bool shortage_ = false;
  std::vector<std::string> guaranteed_tails_;
  bool has_several_templates_ = false;
  bool was_nearly_full_ = true;  // for all that a new daemon knows
};

}  // namespace allot::engine
