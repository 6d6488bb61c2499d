#include "daemon/monitor/sampling/history.hpp"

#include <cmath>

namespace allot::monitor {

void Trace::add(double sample) {
  recent_.push_back(static_cast<float>(sample));
  if (samples_++ % kSamplesPerPeak == 0) peaks_.push_back(NAN);
  peaks_.back() = std::fmax(peaks_.back(), recent_.back());
  if (recent_.size() > kPoints) recent_.pop_front();
  if (peaks_.size() > kPoints) peaks_.pop_front();
}

void SampleHistory::add(const Json& vitals, const std::vector<QuotaReading>& quotas,
                        std::chrono::steady_clock::time_point now) {
  const auto figure = [](const Json& from, const char* name) {
    return from.is_null() ? double{NAN} : from.at(name).get<double>();
  };
  const double seconds = std::chrono::duration<double>(now - std::exchange(last_at_, now)).count();
  grants.add((figure(vitals, "reserves") - figure(last_vitals_, "reserves")) / seconds);
  refusals.add((figure(vitals, "refusals") - figure(last_vitals_, "refusals")) / seconds);
  reclaim_lag_ms.add(figure(vitals, "reclaim_lag_ms"));
  ledger_lag_ms.add(figure(vitals, "ledger_lag_ms"));
  last_vitals_ = vitals;
  if (vitals.is_null()) {
    for (auto& [id, trace] : fullness) trace.add(NAN);
    return;
  }
  std::map<QuotaId, Trace> kept;
  for (const QuotaReading& quota : quotas) {
    kept.insert(fullness.extract(quota.id));
    kept[quota.id].add(quota.fullness());
  }
  fullness = std::move(kept);
}

}  // namespace allot::monitor
