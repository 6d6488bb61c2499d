#include "bench/speed/report.hpp"

#include <fmt/core.h>

#include <array>
#include <fstream>

#include "bench/speed/chart.hpp"
#include "bench/speed/workload.hpp"

namespace allot::bench {
namespace {

struct Row {
  const char* name;
  const char* label;
  const char* beside = "";
};

constexpr std::array kRows = {
    Row{"floor/3", "Floor, three levels"},
    Row{"mutex/3", "Robust mutex, three levels", "floor/3"},
    Row{"allot/3", "Allot, three levels", "floor/3"},
    Row{"allot/3", "Allot, three levels", "redis/pipelined"},
    Row{"allot/3/pwrite", "Allot, three levels, by pwrite", "allot/3"},
    Row{"redis/pipelined", "Redis, 128 in a pipeline"},
    Row{"redis/plain", "Redis, one at a time"},
    Row{"floor/1", "Floor, one level"},
    Row{"mutex/1", "Robust mutex, one level", "floor/1"},
    Row{"allot/1", "Allot, one level", "floor/1"},
    Row{"allot/processes/2", "2 processes on one path", "allot/3"},
    Row{"allot/processes/16", "16 processes on one path", "allot/3"},
    Row{"allot/shards/1", "2 processes on one pool", "allot/1"},
    Row{"allot/shards/2", "2 processes on one pool in 2 shards", "allot/shards/1"},
    Row{"allot/keyed", "A fresh key each time", "allot/3"},
    Row{"allot/refusal", "Refusals", "allot/3"},
    Row{"allot/query", "Queries", "allot/3"},
    Row{"kind/window", "Window", "allot/1"},
    Row{"kind/concurrency", "Concurrency", "allot/1"},
    Row{"kind/rate", "Rate", "allot/1"},
    Row{"kind/strict", "Strict durability", "allot/1"},
    Row{"kind/shadow", "Shadow mode, over its limit", "allot/1"},
    Row{"kind/fair", "Guarantee and weight, uncontested", "allot/3"},
    Row{"kind/mixed", "Window, rate and concurrency in one reserve", "allot/3"},
    Row{"scale/quotas/100000", "Skewed over 100,000 quotas"},
    Row{"scale/quotas/1000000", "Skewed over 1,000,000 quotas", "scale/quotas/100000"},
    Row{"scale/holds/100000", "Among 100,000 live holds"},
    Row{"scale/holds/1000000", "Among 1,000,000 live holds", "scale/holds/100000"},
    Row{"scale/keys/100000", "A fresh key among 100,000"},
    Row{"scale/keys/1000000", "A fresh key among 1,000,000", "scale/keys/100000"},
    Row{"scale/history/4000000", "After 4 million pairs"},
    Row{"scale/history/40000000", "After 40 million pairs", "scale/history/4000000"},
};

}  // namespace

void Report::ReportRuns(const std::vector<Run>& runs) {
  for (const Run& run : runs) {
    if (run.run_type == Run::RT_Aggregate && run.aggregate_name != "median") continue;
    medians_[run.run_name.function_name] = run.counters;
    ConsoleReporter::ReportRuns({run});
  }
}

void Report::Finalize() {
  std::string text =
      "\n| Case | A second | Ratio | To | Ledger bytes |\n| --- | ---: | ---: | --- | ---: |\n";
  for (const Row& row : kRows) {
    if (!medians_.contains(row.name)) continue;
    benchmark::UserCounters& counters = medians_[row.name];
    const double rate = counters["per_second"];
    const bool compared = medians_.contains(row.beside);
    text += fmt::format(
        "| {} | {:.3g} M | {} | {} | {} |\n", row.label, rate / 1e6,
        compared ? fmt::format("{:.2f}", rate / medians_[row.beside]["per_second"]) : "",
        compared ? row.beside : "",
        counters["ledger_bytes"] >= 1 ? fmt::format("{:.1f}", counters["ledger_bytes"].value) : "");
  }
  if (medians_.contains("allot/latency")) {
    benchmark::UserCounters& counters = medians_["allot/latency"];
    text += fmt::format(
        "\nA pair at {:.3g} M a second: median {:.0f} ns, p99 {:.0f} ns, p99.9 {:.0f} ns, maximum {:.1f} "
        "ms.\n",
        counters["per_second"] / 1e6, counters["p50_ns"].value, counters["p99_ns"].value,
        counters["p999_ns"].value, counters["max_ns"] / 1e6);
  }
  if (medians_.contains("allot/3")) {
    text += fmt::format("The daemon's peak memory beside its segment: {:.0f} MB.\n",
                        medians_["allot/3"]["daemon_mb"].value);
  }
  if (medians_.contains("scale/idle")) {
    text +=
        fmt::format("The idle daemon uses {:.2f}% of a core.\n", medians_["scale/idle"]["cpu_percent"].value);
  }
  if (medians_.contains("scale/expiry")) {
    text += fmt::format("The latest of 1,000,000 holds expired {:.0f} ms after its deadline.\n",
                        medians_["scale/expiry"]["reclaim_lag_ms"].value);
  }
  if (medians_.contains("scale/history/40000000")) {
    benchmark::UserCounters& counters = medians_["scale/history/40000000"];
    text += fmt::format(
        "After 40 million pairs it has used {:.0f} MB, and starts again {:.0f} ms after SIGKILL.\n",
        counters["daemon_mb"].value, counters["restart_ms"].value);
  }
  GetOutputStream() << text;
  draw();
}

void Report::draw() {
  std::vector<Bar> bars;
  for (const auto& [name, label] : {std::pair{"floor/3", "Bare CAS loops: no limits, no ledger"},
                                    {"mutex/3", "Robust mutex: no expiry, no ledger"},
                                    {"allot/3", "Allot, with its ledger on disk"},
                                    {"redis/pipelined", "Redis and Lua, 128 in a pipeline"},
                                    {"redis/plain", "Redis and Lua, one at a time"}}) {
    if (!medians_.contains(name)) return;
    bars.push_back({label, medians_[name]["per_second"], name == std::string_view("allot/3")});
  }
  std::ofstream file(chart_);
  file << bar_chart("Reserve and commit pairs a second: one client, three nested quotas", bars) << std::flush;
  require(file.good(), "cannot write the chart");
  GetOutputStream() << "The chart is in " << chart_.native() << ".\n";
}

}  // namespace allot::bench
