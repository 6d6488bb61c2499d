#include "tests/system/soak/drift.hpp"

#include <span>

namespace allot::soak {
namespace {

double median_of(std::span<const double> values) {
  std::vector<double> sorted(values.begin(), values.end());
  std::ranges::sort(sorted);
  return sorted[sorted.size() / 2];
}

}  // namespace

void Drift::add(const std::string& name, double value, double factor, double slack) {
  series_.try_emplace(name, Series{factor, slack}).first->second.values.push_back(value);
}

void Drift::sample(pid_t daemon, const Latencies& latencies) {
  const harness::Path process = fmt::format("/proc/{}", daemon);
  const std::string status = harness::read_file(process / "status");
  const auto number = [&](const std::string& field) {
    return std::stod(status.substr(status.find(field) + field.size()));
  };
  add("memory, MB", number("RssAnon:") * 1024 / 1e6, 1.25, 16);
  add("threads", number("Threads:"), 1, 4);
  add("descriptors",
      static_cast<double>(std::distance(std::filesystem::directory_iterator(process / "fd"), {})), 1, 8);
  for (const auto& [name, taken_us] : latencies)
    add(name + ", µs", median_of(taken_us), 3, name == kPairName ? 5 : 10'000);
}

Faults Drift::report() const {
  Faults faults;
  fmt::print("{:<32}{:>12}{:>12}\n", "", "early", "late");
  for (const auto& [name, series] : series_) {
    const std::size_t fifth = series.values.size() / 5;
    if (fifth == 0) continue;
    const double early = median_of(std::span(series.values).subspan(fifth, fifth));
    const double late = median_of(std::span(series.values).last(fifth));
    fmt::print("{:<32}{:>12.1f}{:>12.1f}\n", name, early, late);
    if (late > early * series.factor + series.slack)
      faults.push_back(fmt::format("{} drifted from {:.1f} to {:.1f}", name, early, late));
  }
  return faults;
}

}  // namespace allot::soak
