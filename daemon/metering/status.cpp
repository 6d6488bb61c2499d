#include "daemon/metering/status.hpp"

#include <nlohmann/json.hpp>

#include "daemon/clock/wall_clock.hpp"

namespace allot::metering {
namespace {

using Json = nlohmann::json;

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

void add_ingest_figures(Json& status, const IngestFigures& figures) {
  std::uint64_t events = 0;
  for (std::size_t i = 0; i < figures.verdicts.size(); ++i) {
    status["events"][std::string(billing::kVerdictNames[i])] = figures.verdicts[i];
    events += figures.verdicts[i];
  }
  for (const std::string name : {"duplicate", "conflict"}) {
    status[name + "_rate"] =
        status["events"][name].get<double>() / static_cast<double>(std::max<std::uint64_t>(events, 1));
  }
  status["queued_bytes"] = figures.queued_bytes;
}

void add_billing_figures(Json& status, const BillingFigures& figures, std::int64_t now_ms) {
  const std::int64_t latest_ms =
      figures.oldest_active_event ? absl::ToUnixMillis(*figures.oldest_active_event) : now_ms;
  status["watermark_age_ms"] = figures.tenants == 0 ? Json() : Json(now_ms - latest_ms + figures.lateness_ms);
  status["projection_mismatches"] = figures.mismatches;
  status["tenants"] = figures.tenants;
  status["facts"] = figures.facts;
  status["corrections"] = figures.corrections;
  status["open_dead_letters"] = figures.open_dead_letters;
  status["open_conflicts"] = figures.open_conflicts;
  status["waiting_corrections"] = figures.waiting_corrections;
  status["invoices_closed"] = figures.closed;
  status["close_latency_ms"] = or_null(figures.last_close_ms);
  status["slowest_close_ms"] = or_null(figures.slowest_close_ms);
}

}  // namespace

Json status_of(const Ingest& ingest, const BillingState& billing_state, const billing::FactLog& fact_log) {
  const std::int64_t now_ms = wall_clock::now_ms();
  const IngestFigures of_ingest = ingest.figures();
  const BillingFigures of_billing = billing_state.figures();
  Json status;
  add_ingest_figures(status, of_ingest);
  add_billing_figures(status, of_billing, now_ms);
  status["ingest_lag_ms"] = std::max<std::int64_t>(0, now_ms - ingest.behind_since_ms().value_or(now_ms));
  status["projection_drift_bytes"] = fact_log.durable() - of_billing.position;
  status["key_generation"] = fact_log.keys() ? Json(fact_log.keys()->generation()) : Json();
  const std::string& failure = of_ingest.failure.empty() ? of_billing.failure : of_ingest.failure;
  status["failure"] = failure.empty() ? Json() : Json(failure);
  return status;
}

}  // namespace allot::metering
