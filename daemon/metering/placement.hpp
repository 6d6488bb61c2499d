// Where in a fleet a tenant's invoices are made, and how much of the other hosts' usage has arrived.
#pragma once

#include <absl/time/time.h>

#include <filesystem>
#include <functional>
#include <string>

namespace allot::metering {

struct Placement {
  std::string elsewhere;  // the billing host, unless it is this one
  absl::Time complete_through = absl::InfiniteFuture();
  std::string slowest;  // for people: what holds `complete_through` back
  bool in_fleet = false;
};

using Placer = std::function<Placement(std::string_view tenant)>;

inline Placement not_yet_placed(std::string_view /*tenant*/) {
  return {"", absl::UnixEpoch(), "this host has not heard from the fleet yet"};
}

// Metering starts before the fleet does. If this file exists, it closes nothing until it is given a placer.
inline std::filesystem::path fleet_mark(const std::filesystem::path& data_directory) {
  return data_directory / "fleet" / "billed-by-fleet";
}

}  // namespace allot::metering
