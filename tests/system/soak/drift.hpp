// Compares the start of one life of the daemon with its end.
#pragma once

#include "tests/system/soak/traffic.hpp"

namespace allot::soak {

class Drift {
 public:
  void sample(pid_t daemon, const Latencies& latencies);
  // Prints each figure's median over the second fifth of the samples, and over the last. The first fifth
  // fills the caches. Returns those that grew too much.
  [[nodiscard]] Faults report() const;

 private:
  struct Series {
    double factor;  // it may grow to this multiple, plus `slack`
    double slack;
    std::vector<double> values;
  };

  void add(const std::string& name, double value, double factor, double slack);

  std::map<std::string, Series> series_;
};

}  // namespace allot::soak
