// How far one tenant has come in its tiered prices, and so whether new usage can be charged what it costs.
#pragma once

#include <chrono>

#include "billing/invoice/account.hpp"
#include "daemon/metering/quota_link.hpp"

namespace allot::metering {

class TierWatch {
 public:
  // `lines` are the present period's.
  void note(const billing::TenantAccount& account, const std::vector<billing::Line>& lines, bool is_prepaid);
  // From the tenant's billing host, which knows of more usage than this one. It counts from the next `note`.
  void hear(TiersReached tiers) { heard_ = std::move(tiers); }
  // For new prices.
  void forget_room() { tiers_.clear(); }

  // Counts new units. Returns their unit price, unless they need a true-up whatever they were charged.
  std::optional<Decimal> count(const billing::Price& price, std::uint64_t amount);
  // Until then commits may still come at the last tier's price.
  [[nodiscard]] bool has_settled() const { return Clock::now() >= settles_at_; }
  [[nodiscard]] const TiersReached& reached() const { return reached_; }

 private:
  using Clock = std::chrono::steady_clock;
  struct Tier {
    Decimal unit_price;
    Decimal room;  // how many more units that price alone pays for
  };

  std::map<std::string, Tier> tiers_;  // by tier key
  Clock::time_point settles_at_;
  TiersReached reached_;
  TiersReached heard_;
};

}  // namespace allot::metering
