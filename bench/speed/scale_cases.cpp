// Allot with many quotas, and with many live holds.
#include <fmt/core.h>

#include <cmath>
#include <random>

#include "bench/speed/rig.hpp"

namespace allot::bench {
namespace {

constexpr std::uint64_t kScalePairs = 2'000'000;

// The k-th most popular key gets about 1/k of the first one's requests.
void skewed_pairs(benchmark::State& state, std::uint32_t keys) {
  const Rig rig(quota_config("pool") + quota_config("pool/*") +
                fmt::format("[segment]\nmax_quotas = {}\n", keys + 1));
  pair_on(rig.client, rig.client.quota("pool"), 0);
  std::vector<Quota> quotas;
  quotas.reserve(keys);
  for (std::uint32_t key = 0; key < keys; ++key)
    quotas.push_back(rig.client.quota(fmt::format("pool/key-{}", key)));
  for (const Quota& quota : quotas) pair_on(rig.client, quota, 1);

  std::mt19937 random(1);
  std::ranges::shuffle(quotas, random);
  std::uniform_real_distribution<double> exponent(0, std::log(keys));
  std::vector<std::uint32_t> order(kScalePairs);
  for (std::uint32_t& key : order) key = static_cast<std::uint32_t>(std::exp(exponent(random))) - 1;
  rig.measure(state, kScalePairs,
              [&](std::uint64_t index) { pair_on(rig.client, quotas[order[index % kScalePairs]], index); });
}

// Each pair commits the oldest hold and takes a new one, so the daemon must track every hold.
void pairs_among_holds(benchmark::State& state, std::uint32_t live) {
  const Rig rig(three_levels() + fmt::format("[segment]\nmax_holds = {}\n", live + 100'000));
  const Quota quota = rig.client.quota("pool/tenant/project");
  std::vector<Hold> holds;
  holds.reserve(live);
  while (holds.size() < live) holds.push_back(rig.client.reserve(quota, kEstimate).value());
  std::size_t oldest = 0;
  rig.measure(state, kScalePairs, [&](std::uint64_t index) {
    require(static_cast<bool>(holds[oldest].commit(used_by(index))), "Allot refused a commit");
    holds[oldest] = rig.client.reserve(quota, kEstimate).value();
    oldest = oldest + 1 == live ? 0 : oldest + 1;
  });
}

}  // namespace

void add_scale_cases() {
  for (const std::uint32_t size : {100'000, 1'000'000}) {
    add_case(fmt::format("scale/quotas/{}", size),
             [size](benchmark::State& state) { skewed_pairs(state, size); });
    add_case(fmt::format("scale/holds/{}", size),
             [size](benchmark::State& state) { pairs_among_holds(state, size); });
  }
}

}  // namespace allot::bench
