// Tells the webhooks when a quota has run out, and when a prepaid tenant's credit is low.
#pragma once

#include "daemon/engine/policy/quotas.hpp"

namespace allot::engine {

class Alerts {
 public:
  Alerts(Context& context, const Quotas& quotas) : context_(context), quotas_(quotas) {}

  // It has refused a call that did not fit.
  void on_refusal(std::uint32_t quota);
  // Its usage or its credit has changed.
  void look(std::uint32_t quota) { look_at_credit(quota, false); }

 private:
  // Its record's serial, and what the notice was for.
  using Occasion = std::tuple<std::uint32_t, std::int64_t, std::uint64_t, std::uint32_t>;

  void look_at_credit(std::uint32_t quota, bool has_refused);

  Context& context_;
  const Quotas& quotas_;
  // The last that each quota has had, so that a flood of refusals makes no messages only to drop them.
  absl::flat_hash_map<std::uint32_t, Occasion> exhausted_;
  absl::flat_hash_map<std::uint32_t, Occasion> low_;
};

}  // namespace allot::engine
