// Raises soft thresholds on what has been spent. Spending only grows between the daemon's own changes, so a
// look before each change that lowers it, or that moves the limit, misses no crossing.
#pragma once

#include "daemon/engine/policy/quotas.hpp"
#include "ledger/quota/raised_thresholds.hpp"

namespace allot::engine {

// Records, counts and logs it.
void announce_threshold(Context& context, std::uint32_t quota, std::uint8_t percent,
                        ledger::Spending spending);
// What the ledger state has, or else none.
ledger::ThresholdsSaved saved_thresholds(const ledger::LedgerState& ledger_state, std::uint32_t quota);
void save_thresholds(Context& context, const ledger::ThresholdsSaved& saved);

class Thresholds {
 public:
  Thresholds(Context& context, const Quotas& quotas) : context_(context), quotas_(quotas) {}

  void look(std::uint32_t quota) {
    if (applies_to(quota)) look_closer(quota);
  }
  // After usage from before a new kind of window has been dropped.
  void on_lapse(std::uint32_t quota);
  // The daemon has drawn from a rate's bucket, which the ledger state does not see.
  void on_draw(std::uint32_t quota, std::uint64_t amount);

 private:
  // A rate's bucket as it would stand if only commits drew from it.
  struct Bucket {
    std::uint32_t serial = 0;
    std::uint64_t lapsed = 0;  // the account's, as of the last look
    double owed = 0;
    std::uint64_t as_of_ms = 0;
  };

  // Those of a lent quota are its lender's to raise.
  [[nodiscard]] bool applies_to(std::uint32_t quota) const {
    const config::Rule* rule = quotas_.rule(quota);
    return rule != nullptr && !rule->soft_percents.empty() && rule->scope == config::Scope::host;
  }
  void look_closer(std::uint32_t quota);
  void look_at_rate(std::uint32_t quota, std::uint64_t drawn, std::uint64_t drawn_ms);
  void judge(std::uint32_t quota, std::uint64_t spent);

  Context& context_;
  const Quotas& quotas_;
  absl::flat_hash_map<std::uint32_t, Bucket> buckets_;
};

}  // namespace allot::engine
