#include "bench/speed/report.hpp"

#include <fmt/core.h>

#include <array>
#include <fstream>

#include "bench/speed/case.hpp"
#include "bench/speed/chart.hpp"

namespace allot::bench {
namespace {

struct Row {
  const char* name;
  const char* label;
  const char* beside = "";
};

constexpr std::array kRows = {
    Row{"gateway/1", "Gateway", "floor/gateway"},
    Row{"gateway/2", "Gateway, 2 processes", "gateway/1"},
    Row{"gateway/16", "Gateway, 16 processes", "gateway/1"},
    Row{"priced", "Priced", "gateway/1"},
    Row{"keyed", "Keyed", "floor/gateway"},
    Row{"nested", "Nested", "floor/nested"},
    Row{"rate", "Consume on a rate", "floor/rate"},
    Row{"ceiling", "The daemon alone, from a full journal", "gateway/1"},
    Row{"floor/gateway", "Floor of gateway and keyed"},
    Row{"floor/nested", "Floor of nested"},
    Row{"floor/rate", "Floor of rate"},
    Row{"redis/pipelined", "Redis, 128 in a pipeline", "gateway/1"},
    Row{"redis/plain", "Redis, one at a time", "gateway/1"},
    Row{"variant/order", "Names in reverse order", "gateway/1"},
    Row{"variant/estimates", "Estimates that vary", "gateway/1"},
    Row{"variant/ttl", "A TTL", "gateway/1"},
    Row{"variant/bound", "Bound to the process", "gateway/1"},
    Row{"variant/thresholds", "Soft thresholds", "gateway/1"},
    Row{"variant/metered", "A metered quota", "gateway/1"},
    Row{"variant/encrypted", "Encryption", "gateway/1"},
    Row{"variant/domain", "In a trust domain", "gateway/1"},
    Row{"variant/shared_pool", "In a trust domain, under a shared pool", "gateway/1"},
    Row{"variant/fleet", "Under a fleet's pool", "gateway/1"},
    Row{"c_api", "Through the C API", "gateway/1"},
    Row{"refusal", "Refusals", "gateway/1"},
    Row{"query", "Queries", "gateway/1"},
    Row{"one_name", "One name, committed at once"},
    Row{"scale/quotas/small", "Among 100,000 quotas"},
    Row{"scale/quotas/large", "Among 1,000,000 quotas", "scale/quotas/small"},
    Row{"scale/holds/small", "Among 100,000 holds"},
    Row{"scale/holds/large", "Among 1,000,000 holds", "scale/holds/small"},
    Row{"scale/keys/small", "Up to 1.2 million keys"},
    Row{"scale/keys/large", "Up to 12 million keys", "scale/keys/small"},
    Row{"scale/history/small", "After 4 million calls"},
    Row{"scale/history/large", "After 40 million calls", "scale/history/small"},
};

constexpr std::array kColumns = {"client_ns", "daemon_ns", "ledger_bytes"};

}  // namespace

void Report::ReportRuns(const std::vector<Run>& runs) {
  for (const Run& run : runs) {
    if (run.run_type == Run::RT_Aggregate && run.aggregate_name != "median") continue;
    if (!run.counters.empty()) medians_[run.run_name.function_name] = run.counters;
    ConsoleReporter::ReportRuns({run});
  }
}

void Report::Finalize() {
  print_table();
  print_other_figures();
  draw();
}

void Report::print_table() {
  std::string text =
      "\n| Case | Calls a second | Ratio | To | Client's ns | Daemon's ns | Ledger bytes |\n"
      "| --- | ---: | ---: | --- | ---: | ---: | ---: |\n";
  for (const Row& row : kRows) {
    if (!medians_.contains(row.name)) continue;
    const benchmark::UserCounters& counters = medians_[row.name];
    const double rate = counters.at("per_second");
    text += fmt::format("| {} | {:.3g} M |", row.label, rate / 1e6);
    text += medians_.contains(row.beside)
                ? fmt::format(" {:.3g} | {} |", rate / medians_[row.beside]["per_second"], row.beside)
                : " | |";
    for (const char* column : kColumns)
      text += counters.contains(column) ? fmt::format(" {:.1f} |", counters.at(column).value) : " |";
    text += "\n";
  }
  GetOutputStream() << text << "\n";
}

void Report::print_other_figures() {
  for (const auto& [name, counters] : medians_) {
    std::string text;
    for (const auto& [figure, counter] : counters) {
      if (figure != "per_second" && std::ranges::count(kColumns, figure) == 0)
        text += fmt::format("{}{} {:.1f}", text.empty() ? "" : ", ", figure, counter.value);
    }
    if (!text.empty()) GetOutputStream() << name << ": " << text << "\n";
  }
}

void Report::draw() {
  std::vector<Bar> bars;
  for (const auto& [name, label] : {std::pair{"floor/gateway", "Bare CAS loops: no limits, no ledger"},
                                    {"gateway/1", "Allot, with its ledger on disk"},
                                    {"redis/pipelined", "Redis and Lua, 128 in a pipeline"},
                                    {"redis/plain", "Redis and Lua, one at a time"}}) {
    if (!medians_.contains(name)) return;
    bars.push_back({label, medians_[name]["per_second"], name == std::string_view("gateway/1")});
  }
  std::ofstream file(chart_);
  file << bar_chart("Gateway calls a second: one client, 10,000 tenants, tokens, a rate and a concurrency",
                    bars)
       << std::flush;
  require(file.good(), "cannot write the chart");
  GetOutputStream() << "The chart is in " << chart_.native() << ".\n";
}

}  // namespace allot::bench
