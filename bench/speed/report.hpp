#pragma once

#include <benchmark/benchmark.h>

#include <filesystem>
#include <map>

namespace allot::bench {

// Google Benchmark's own output, and after it a table of each case's median beside the one that it is judged
// by.
class Report : public benchmark::ConsoleReporter {
 public:
  explicit Report(std::filesystem::path chart) : ConsoleReporter(OO_None), chart_(std::move(chart)) {}
  void ReportRuns(const std::vector<Run>& runs) override;
  void Finalize() override;

 private:
  void print_table();
  void print_other_figures();
  void draw();

  std::filesystem::path chart_;
  std::map<std::string, benchmark::UserCounters> medians_;
};

}  // namespace allot::bench
