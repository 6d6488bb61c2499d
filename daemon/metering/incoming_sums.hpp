// The pending sums of a fleet's other hosts, on the billing host. They are only in memory, and count until
// the facts that are made of them arrive.
//
// A message has `version`; `fact_log` and `from`, as the ids of those facts will; `more`, if another follows
// at once; `kinds`, each [name, meter, is_priced, until_ms]; and `tenants`, each with rows of [index of the
// kind, commits, first_before_ms, last_before_ms, amount, charged]. A row replaces the last of its kind.
//
// The answer has `run`, which changes when this host starts and so asks for all again, and the `tiers` of the
// tenants whose calls were not charged what they cost.
#pragma once

#include <chrono>
#include <nlohmann/json_fwd.hpp>

#include "daemon/config/principals.hpp"
#include "daemon/metering/pending_sums.hpp"

namespace allot::metering {

inline constexpr int kSumsVersion = 1;
// A host with any says so this often, to learn of a restart.
inline constexpr std::chrono::milliseconds kSumsRepeatedEvery(400);

// What one message adds to a tenant's sums.
struct NewUsage {
  struct Use {
    const billing::Price* price;  // null if a call does not price it
    std::uint64_t amount;
  };
  std::vector<Use> uses;
  std::uint64_t commits = 0;
  Decimal charged;
};

class IncomingSums {
 public:
  // After a restart, the other hosts are given a moment to send theirs again.
  explicit IncomingSums(bool has_restarted);

  [[nodiscard]] std::uint64_t run() const { return run_; }
  // Whether that moment lasts. It begins at the first call.
  bool are_awaited();

  // The projection must have caught up. Throws billing::BillingError, and then changes nothing.
  void take(const billing::Catalog& catalog, const config::Principal& sender, const std::string& message,
            const std::function<void(const std::string& tenant, const NewUsage&)>& on_usage);
  void on_facts(const billing::FactRecord& record);
  void follow(const billing::Catalog& catalog);
  // Drops those of hosts that have been retired, or whose facts were refused. Returns whose they were.
  std::vector<std::string> drop_abandoned(
      const std::function<absl::Time(std::string_view)>& complete_through);
  void add_usage_of(const billing::Catalog& catalog, std::string_view tenant,
                    std::vector<billing::PendingUsage>& usage) const;

 private:
  using Clock = std::chrono::steady_clock;
  struct Sender {
    log::Position from = 0;
    PendingSums sums;
    Clock::time_point heard_at;
    std::int64_t last_ms = 0;  // of its commits
  };

  const std::uint64_t run_;
  std::optional<Clock::time_point> awaited_since_;
  Clock::duration awaited_for_;
  std::map<std::uint64_t, Sender> senders_;             // by the id of their facts' log
  std::map<std::uint64_t, log::Position> billed_from_;  // likewise: the range of the last fact
};

}  // namespace allot::metering
