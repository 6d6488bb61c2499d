// Prints the cost of each command and route, and again at ten times the history and ten times the tenants.
#include <fmt/core.h>

#include <array>
#include <cstdlib>
#include <vector>

#include "bench/commands/command_costs.hpp"

int main() try {
  using allot::bench::Crowd;
  setenv("TMPDIR", "/var/tmp", 0);  // /tmp may be in memory
  constexpr std::array kCrowds{Crowd{10'000, 4'000'000}, Crowd{10'000, 40'000'000},
                               Crowd{100'000, 4'000'000}};
  const auto print_row = [&](std::string_view name, const auto& cell) {
    fmt::print("{:<20}", name);
    for (std::size_t column = 0; column < kCrowds.size(); ++column) fmt::print("{:>12}", cell(column));
    fmt::print("\n");
  };
  std::vector<std::map<std::string, double>> costs;
  costs.reserve(kCrowds.size());
  for (const Crowd crowd : kCrowds) costs.push_back(allot::bench::measure_commands(crowd));
  print_row("tenants", [&](std::size_t column) { return kCrowds[column].tenants; });
  print_row("pairs", [&](std::size_t column) { return kCrowds[column].pairs; });
  for (const auto& row : costs.front())
    print_row(row.first,
              [&](std::size_t column) { return fmt::format("{:.1f}", costs[column].at(row.first)); });
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "allot_bench_commands: {}\n", error.what());
  return 1;
}
