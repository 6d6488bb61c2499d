// Keeps the projection near the log, rolls commits up, and closes invoices when they are due. All but
// `figures`, `place_by`, `placement` and the two `rolled_up_` times belongs to the billing thread, so a
// long close never holds up ingest.
#pragma once

#include "billing/invoice/account.hpp"
#include "daemon/metering/budgets.hpp"
#include "daemon/metering/outgoing_sums.hpp"
#include "daemon/metering/placement.hpp"
#include "daemon/metering/roll_up.hpp"

namespace allot::metering {

struct BillingFigures {
  Position position = 0;
  std::int64_t tenants = 0;
  std::int64_t facts = 0;
  std::int64_t corrections = 0;
  std::int64_t open_dead_letters = 0;
  std::int64_t open_conflicts = 0;
  std::int64_t waiting_corrections = 0;
  std::optional<absl::Time> oldest_active_event;  // the least "latest event time" of the tenants not idle
  std::int64_t lateness_ms = 0;
  std::uint64_t closed = 0;
  std::uint64_t mismatches = 0;
  std::optional<std::int64_t> last_close_ms;
  std::optional<std::int64_t> slowest_close_ms;
  std::string failure;
};

class BillingState {
 public:
  BillingState(billing::Projection& projection, Ingest& ingest, QuotaLink& link,
               config::MeteringSettings settings, Placer placer, std::filesystem::path sums_path);

  // Before a reload, as commits are billed by the meters that they were made under. Only logs a failure.
  void finish_commits();
  void reconfigure(config::MeteringSettings settings);
  void tick();
  // Bills the commits so far, as the next start may have other meters. The thread must have ended.
  void stop();
  // Afterwards accounts have every event that was acknowledged, and every commit made, before the call.
  void freshen();
  // The same, and each of those commits is in a fact.
  void roll_up();
  void rebuild();

  // In a fleet. The first is for commits that only the tenant's billing host can price.
  void send_sums_of(std::string_view tenant);
  std::optional<OutgoingSums::Message> next_sums_for(const std::string& billing_host);
  // The answer is null if there was none. Returns whether more is to be sent at once.
  bool on_sums_answered(const std::string& billing_host, const nlohmann::json& answer);
  // Returns the answer. Throws billing::BillingError.
  nlohmann::json take_sums(const config::Principal& sender, const std::string& message);
  IncomingSums& incoming_sums() { return incoming_; }

  void close(const std::string& tenant, billing::Period period, std::string_view actor);
  // Its steps, for many tenants with one sync. The first throws billing::BillingError.
  billing::Invoice checked_draft(const std::string& tenant, billing::Period period);
  void store_final(std::vector<billing::Invoice>& drafts, std::string_view actor);

  billing::TenantAccount account(std::string tenant) { return account(std::move(tenant), true); }
  // Those that have been set up or have any usage, ascending.
  std::vector<std::string> tenants(std::string_view after = "", std::size_t limit = INT64_MAX);
  void place_by(Placer placer);
  // False while the placer that it began with stands in for the fleet's.
  bool is_placed() const { return is_placed_; }
  Placement placement(std::string_view tenant) const;
  // Throws billing::BillingError unless this host makes the tenant's invoices.
  void check_billed_here(std::string_view tenant) const;
  std::int64_t rolled_up_through_ms() const { return rolled_up_through_ms_; }
  std::int64_t rolled_up_prices_ms() const { return rolled_up_prices_ms_; }
  const billing::Catalog& catalog() const { return *settings_.catalog; }
  const config::MeteringSettings& settings() const { return settings_; }
  billing::Projection& projection() { return projection_; }
  Budgets& budgets() { return budgets_; }
  Ingest& ingest() { return ingest_; }
  QuotaLink& link() { return link_; }
  BillingFigures figures() const;

 private:
  using Clock = std::chrono::steady_clock;

  billing::TenantAccount account(std::string tenant, bool with_other_hosts_sums);
  void follow_commits();
  void catch_up_when_worthwhile();
  void close_due();
  void announce_invoices();
  void recount_when_due();
  void recount();

  billing::Projection& projection_;
  Ingest& ingest_;
  QuotaLink& link_;
  config::MeteringSettings settings_;
  Budgets budgets_{*this};
  OutgoingSums outgoing_;
  IncomingSums incoming_;
  RollUp roll_up_;
  std::int64_t announced_ = 0;  // the number of the last invoice that all the webhooks have
  Clock::time_point rolled_up_at_;
  Clock::time_point followed_at_;
  Clock::time_point scheduled_at_;
  Clock::time_point counted_at_;
  Clock::duration counting_took_{};
  Position counted_through_ = 0;
  Clock::time_point caught_up_at_;
  Position durable_at_last_tick_ = 0;
  std::vector<std::string> tenants_to_close_;

  std::atomic<std::int64_t> rolled_up_through_ms_ = 0;
  std::atomic<std::int64_t> rolled_up_prices_ms_ = 0;

  mutable std::mutex mutex_;
  Placer placer_;
  std::atomic<bool> is_placed_ = !placer_;
  BillingFigures figures_;
};

}  // namespace allot::metering
