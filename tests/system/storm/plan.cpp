#include "tests/system/storm/plan.hpp"

#include <fmt/core.h>

#include <map>

namespace allot::storm {

const std::string& name_of(unsigned leaf) {
  static const std::vector<std::string> kNames = [] {
    std::vector<std::string> names{"pool/a/x", "pool/a/y", "pool/b/x", "pool/billed", "disk/a", "disk/b",
                                   "vault",    "tick/a",   "tick/b",   "rate/a",      "jobs",   "valve",
                                   "guest",    "tab/a",    "meter/a",  "meter/b",     "pace/a"};
    for (unsigned user = 0; user < kUsers; ++user) names.push_back(fmt::format("users/{}", user));
    return names;
  }();
  return kNames.at(leaf);
}

std::uint64_t highest_limit(const std::string& name) {
  static const std::map<std::string, std::uint64_t> kLimits{
      {"disk", 3000}, {"disk/a", 2000}, {"disk/b", 2000}, {"vault", 2000},
      {"tick", 500},  {"tick/a", 400},  {"tick/b", 400},  {"jobs", 0},
      {"rate/a", 0},  {"meter", 500},   {"meter/a", 300}, {"meter/b", 300}};
  if (name.starts_with("users/")) return 200;
  const auto found = kLimits.find(name);
  return found == kLimits.end() ? UINT64_MAX : found->second;
}

std::string config_for(const Variant& variant) {
  const auto limit = [&](const char* name) { return highest_limit(name) / (variant.tight ? 2 : 1); };
  return fmt::format(R"(
quota = [
  {{name = "pool", limit = "100T", shards = 2}},
  {{name = "pool/*", limit = "100T"}},
  {{name = "pool/*/*", limit = "100T"}},
  {{name = "pool/billed", overrun = "charge", shards = 2}},
  {{name = "disk", limit = {}, soft = 80}},
  {{name = "disk/*", limit = {}}},
  {{name = "disk/a", guarantee = 500}},
  {{name = "disk/b", shards = 2}},
  {{name = "vault", limit = {}, durability = "strict", durability_step = 300}},
  {{name = "tick", limit = {}, window = "100ms"}},
  {{name = "tick/*", limit = {}, window = "100ms", weight = 1}},
  {{name = "users/*", limit = {}, window = "100ms", shards = 2}},
  {{name = "rate/*", rate = "{}/s", burst = {}}},
  {{name = "jobs", kind = "concurrency", limit = {}, shards = 2}},
  {{name = "tab", limit = "100T", shards = 2}},
  {{name = "tab/*", limit = "100T"}},
  {{name = "meter", limit = {}, window = "100ms"}},
  {{name = "meter/*", limit = {}, window = "100ms"}},
  {{name = "pace", limit = "100T", window = "100ms"}},
  {{name = "pace/*", rate = "{}/s", burst = {}}},
  {{name = "crowd/*", limit = "100T"}},
  {{name = "valve", limit = "100T", shards = 3}},
  {}
]
[templates]
evict_after = "200ms"
[keys]
retention = "{}ms"
[ledger]
file_size = "1MiB"
[segment]
max_holds = {}
max_threads = 64
journal_size = "2MiB"
)",
                     limit("disk"), limit("disk/a"), limit("vault"), limit("tick"), limit("tick/a"),
                     limit("users/0"), kRatePerSecond, kRateBurst, kJobsAtOnce, limit("meter"),
                     limit("meter/a"), kRatePerSecond, kRateBurst,
                     variant.has_guest ? R"({name = "guest", limit = "100T"},)" : "", kKeyRetentionMs,
                     variant.larger_segment ? 120'000 : 80'000);
}

}  // namespace allot::storm
