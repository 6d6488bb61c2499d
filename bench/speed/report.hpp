#pragma once

#include <benchmark/benchmark.h>

#include <map>

namespace allot::bench {

// Google Benchmark's own output, and after it a table of each case's median beside the one that it is judged
// by.
class Report : public benchmark::ConsoleReporter {
 public:
  Report() : ConsoleReporter(OO_None) {}
  void ReportRuns(const std::vector<Run>& runs) override;
  void Finalize() override;

 private:
  std::map<std::string, benchmark::UserCounters> medians_;
};

}  // namespace allot::bench
