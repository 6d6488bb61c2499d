// The metrics that are one member of a domain's vitals. A name that ends in _total is a counter, and a
// member that ends in _ms is turned into seconds. An array counts as its length; null and absent members have
// no series.
#pragma once

#include <array>

namespace allot::monitor {

struct VitalMetric {
  const char* pointer;
  const char* name;
  const char* help;
};

// clang-format off
inline constexpr auto kVitalMetrics = std::to_array<VitalMetric>({
  {"/clients", "clients", "Processes that have a journal."},
  {"/quotas", "quotas", "Live quotas and their prefixes."},
  {"/max_quotas", "max_quotas", "The most quotas that can be live."},
  {"/unwatched_quotas", "unwatched_quotas", "Live quotas with no series of their own."},
  {"/holds", "holds", "Reservations that are held."},
  {"/max_holds", "max_holds", "The most reservations that can be held."},
  {"/keys", "keys", "Idempotency keys that are remembered."},
  {"/max_keys", "max_keys", "The most keys that can be remembered."},
  {"/memory_bytes", "memory_bytes", "The memory that the segment has."},
  {"/max_memory_bytes", "max_memory_bytes", "The memory that the segment can grow to."},
  {"/thread_shortages", "thread_shortages_total", "Times that a client's thread found max_threads used up."},
  {"/quota_shortages", "quota_shortages_total", "Times that a new quota found max_quotas used up."},
  {"/reserves", "grants_total", "Reserves that were granted."},
  {"/refusals", "refusals_total", "Reserves that a quota refused."},
  {"/shadow_refusals", "shadow_refusals_total", "Grants that a quota in shadow mode would have refused."},
  {"/expiries", "expiries_total", "Holds that expired."},
  {"/evictions", "evictions_total", "Idle quotas of templates that were dropped."},
  {"/thresholds", "thresholds_total", "Soft thresholds that were crossed."},
  {"/pending_deliveries", "webhook_pending_deliveries", "Webhook deliveries that are still to be made."},
  {"/reclaim_lag_ms", "reclaim_lag_seconds", "The longest that a hold stood past its deadline, lately."},
  {"/ledger_lag_ms", "ledger_lag_seconds", "The age of the oldest booked operation that is not on disk."},
  {"/position", "ledger_appended_bytes_total", "The ledger's position."},
  {"/durable_position", "ledger_durable_bytes_total", "The position up to which the ledger is on disk."},
  {"/disk_free_bytes", "disk_free_bytes", "The room left on the ledger's disk."},
  {"/disk_full_in_ms", "disk_full_in_seconds", "When that disk is full at the last hour's rate; absent if it is not filling."},
  {"/clock_step_ms", "clock_step_seconds", "How far the system's clock has stepped ahead, while that is not trusted."},
  {"/takeovers", "takeovers_total", "Operations that the daemon finished for a dead or paused client."},
  {"/lanes_reclaimed", "lanes_reclaimed_total", "Journals taken back from dead clients."},
  {"/recounts", "recounts_total", "Counters checked against the ledger."},
  {"/repairs", "repairs_total", "Counters that differed from the ledger, and were set right."},
  {"/rebuilds", "rebuilds_total", "Moves to a new segment."},
  {"/scans", "reconcile_scans_total", "Scheduled reconciliations that have finished."},
  {"/alerts", "reconcile_alerts", "Alerts of scheduled reconciliations that stand now."},
  {"/alerts_raised", "reconcile_alerts_raised_total", "Alerts that scheduled reconciliations have raised."},

  {"/metering/ingest_lag_ms", "metering_ingest_lag_seconds", "The age of the oldest event not yet stored and charged."},
  {"/metering/queued_bytes", "metering_queued_bytes", "Events that wait to be stored."},
  {"/metering/watermark_age_ms", "metering_watermark_age_seconds", "How far the oldest active watermark is behind."},
  {"/metering/projection_drift_bytes", "metering_projection_drift_bytes", "Facts that are not yet in the projection."},
  {"/metering/projection_mismatches", "metering_projection_mismatches_total", "Closes that a mismatch blocked."},
  {"/metering/tenants", "metering_tenants", "Tenants that have facts."},
  {"/metering/facts", "metering_facts", "Facts in the ledger."},
  {"/metering/corrections", "metering_corrections", "Corrections in the ledger."},
  {"/metering/waiting_corrections", "metering_waiting_corrections", "Corrections whose original has not come."},
  {"/metering/open_dead_letters", "metering_open_dead_letters", "Invalid events that await review."},
  {"/metering/open_conflicts", "metering_open_conflicts", "Conflicting events that await review."},
  {"/metering/invoices_closed", "metering_invoices_closed_total", "Invoices that were made final."},
  {"/metering/close_latency_ms", "metering_last_close_seconds", "How long the last close took."},
  {"/metering/slowest_close_ms", "metering_slowest_close_seconds", "How long the slowest close took."},
  {"/metering/reserves_suspended", "metering_reserves_suspended", "1 while metered quotas refuse because usage is counted late."},

  {"/fleet/connected", "fleet_connected", "1 while this host reaches the fleet's store."},
  {"/fleet/compaction_failing", "fleet_compaction_failing", "1 while this host should compact the store's history, and cannot."},
  {"/fleet/hosts", "fleet_hosts", "Hosts in the fleet."},
  {"/fleet/requests", "fleet_requests_total", "Requests to the fleet's store."},
  {"/fleet/conflicts", "fleet_conflicts_total", "Updates that lost a race with another host."},
  {"/fleet/errors", "fleet_errors_total", "Requests to the fleet's store that failed."},
  {"/fleet/debt", "fleet_debt", "Units spent beyond this host's allowances."},
  {"/fleet/disagreements", "fleet_disagreements", "Quotas and plans that differ between hosts."},
  {"/fleet/facts_unsent", "fleet_facts_unsent", "Usage facts that the fleet has yet to get."},
  {"/fleet/clock_skew_ms", "fleet_clock_skew_seconds", "How far this host's clock is from the others'."},
});
// clang-format on

}  // namespace allot::monitor
