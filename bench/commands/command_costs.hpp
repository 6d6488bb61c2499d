// What each command and route costs beside some number of tenants and some length of history. It is apart
// from Google Benchmark so that a test can run it small.
#pragma once

#include <map>
#include <string>

namespace allot::bench {

struct Crowd {
  std::size_t tenants;
  std::size_t pairs;  // each with one usage event for every hundred, in months that are over
};

// By name: the median milliseconds of each command or route, which is about one tenant or one reservation.
// Also the start after a kill, and the daemon's megabytes after it. Throws if any is refused.
std::map<std::string, double> measure_commands(Crowd crowd);

}  // namespace allot::bench
