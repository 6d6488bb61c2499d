#include "bench/speed/draws.hpp"

#include <algorithm>
#include <numeric>
#include <random>

namespace allot::bench {

std::vector<Draw> draw_calls(std::size_t count, std::uint32_t seed, std::uint32_t tenants) {
  std::vector<std::uint32_t> by_rank(tenants);
  std::iota(by_rank.begin(), by_rank.end(), 0);
  // Not by `seed`, so that all processes contend for the same tenants.
  std::shuffle(by_rank.begin(), by_rank.end(), std::mt19937(0));
  std::discrete_distribution<std::uint32_t> rank(tenants, 0.5, tenants + 0.5,
                                                 [](double place) { return 1 / place; });
  std::uniform_int_distribution<std::uint16_t> amount(0, kEstimate - 1);
  std::mt19937_64 random(seed);
  std::vector<Draw> draws(count);
  for (Draw& draw : draws) draw = {by_rank[rank(random)], amount(random), amount(random)};
  return draws;
}

std::string tenant_name(std::uint32_t tenant) { return "tenant-" + std::to_string(tenant); }

}  // namespace allot::bench
