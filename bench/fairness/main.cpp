#include "bench/fairness/cases.hpp"

int main(int argc, char** argv) try {
  using namespace allot::bench;
  const std::vector<std::pair<std::string_view, bool (*)()>> cases = {
      {"guarantee", measure_guarantee}, {"weights", measure_weights}, {"wake", measure_wake_up}};
  const std::vector<std::string_view> wanted(argv + 1, argv + argc);
  const auto is_wanted = [&](const auto& each) {
    return wanted.empty() || std::ranges::count(wanted, each.first) != 0;
  };
  if (std::ranges::count_if(cases, is_wanted) < std::ssize(wanted)) {
    fmt::print(stderr, "Usage: {} [guarantee] [weights] [wake]\n", argv[0]);
    return 2;
  }
  setvbuf(stdout, nullptr, _IOLBF, 0);
  bool all_met = true;
  for (const auto& each : cases) {
    if (!is_wanted(each) || each.second()) continue;
    fmt::print("{}: a target was missed\n", each.first);
    all_met = false;
  }
  return all_met ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 3;
}
