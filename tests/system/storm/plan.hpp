// The storm's quotas: one of every kind, most of them scarce and some of them sharded.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace allot::storm {

// The quotas that clients name. The last stands for kUsers of them, from one template.
enum Leaf : unsigned {
  pool_ax,
  pool_ay,
  pool_bx,
  billed,
  disk_a,
  disk_b,
  vault,
  tick_a,
  tick_b,
  rate,
  jobs,
  valve,
  guest,
  // Spent by consumes that have no key.
  tab_a,
  meter_a,
  meter_b,
  pace_a,
  first_user
};
inline constexpr unsigned kUsers = 64;
inline constexpr unsigned kLeaves = first_user + kUsers;

// Names that are used only to make the tables grow.
inline constexpr unsigned kCrowd = 3000;
// A key's reserve asks to be made again if, and only if, it has this TTL.
inline constexpr std::uint64_t kTtlOfRepeatsMs = 201;

inline constexpr std::uint64_t kJobsAtOnce = 12;
inline constexpr std::uint64_t kRatePerSecond = 5000;
inline constexpr std::uint64_t kRateBurst = 100;
inline constexpr std::uint64_t kKeyRetentionMs = 20'000;

const std::string& name_of(unsigned leaf);
inline bool charges_overruns(unsigned leaf) { return leaf == billed; }
// Whether its committed figure is simply its commits less its frees.
inline bool accumulates(unsigned leaf) { return leaf <= vault || leaf == valve; }
// The most that any config lets this quota commit.
std::uint64_t highest_limit(const std::string& name);

// What a reload may change.
struct Variant {
  bool tight = false;
  bool has_guest = true;
  bool larger_segment = false;
};
std::string config_for(const Variant& variant);

}  // namespace allot::storm
