// The recent past, for the status page. It has a fixed size, and is lost at a restart.
#pragma once

#include <deque>

#include "daemon/monitor/sampling/reading.hpp"

namespace allot::monitor {

// The last samples of one figure; and, further back, the peak of each run of samples.
class Trace {
 public:
  static constexpr std::size_t kPoints = 360;
  static constexpr std::size_t kSamplesPerPeak = 24;
  enum class Range : std::uint8_t { recent, peaks };

  // NaN is a gap.
  void add(double sample);
  // Oldest first; the last is the present.
  [[nodiscard]] const std::deque<float>& points(Range range) const {
    return range == Range::recent ? recent_ : peaks_;
  }

 private:
  std::deque<float> recent_;
  std::deque<float> peaks_;
  std::size_t samples_ = 0;
};

class SampleHistory {
 public:
  // `vitals` is null if the engine did not answer.
  void add(const Json& vitals, const std::vector<QuotaReading>& quotas,
           std::chrono::steady_clock::time_point now);

  Trace grants;  // a second
  Trace refusals;
  Trace reclaim_lag_ms;
  Trace ledger_lag_ms;
  std::map<QuotaId, Trace> fullness;  // of the watched quotas

 private:
  Json last_vitals_;
  std::chrono::steady_clock::time_point last_at_;
};

}  // namespace allot::monitor
