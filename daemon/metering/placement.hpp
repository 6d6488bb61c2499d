// Where in a fleet a tenant's invoices are made, and how much of the other hosts' usage has arrived.
#pragma once

#include <absl/time/time.h>

#include <chrono>
#include <filesystem>
#include <functional>
#include <string>

namespace allot::metering {

struct Placement {
  std::string elsewhere;  // the billing host, unless it is this one
  absl::Time complete_through = absl::InfiniteFuture();
  std::string slowest;  // for people: what holds `complete_through` back
  // The last change of prices that every host has taken up, and has sent all its earlier usage after.
  std::int64_t prices_ms = INT64_MAX;
  // Whether every host has named the same billing hosts and has caught up with its facts, at some time since
  // this one started. Until then it may have less usage than the last billing host went by.
  bool all_have_sent = true;
  bool in_fleet = false;
};

// From when it learns of a change of prices, the billing host waits this long for that usage.
inline constexpr std::chrono::seconds kUsageAwaitedFor(10);

using Placer = std::function<Placement(std::string_view tenant)>;

inline Placement not_yet_placed(std::string_view /*tenant*/) {
  return {"", absl::UnixEpoch(), "this host has not heard from the fleet yet", 0, false};
}

// Metering starts before the fleet does. If this file exists, it closes nothing until it is given a placer.
inline std::filesystem::path fleet_mark(const std::filesystem::path& data_directory) {
  return data_directory / "fleet" / "billed-by-fleet";
}

}  // namespace allot::metering
