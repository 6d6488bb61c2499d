// What the simulated clients and operators do, and what may go wrong meanwhile.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace allot::sim {

enum class Act : std::uint8_t {
  reserve,
  consume,
  look_up,  // a reservation, by its key
  commit,
  release,
  extend,
  progress,
  sync,
  leave,  // gives its journal back, as a thread does when it ends
  idle,   // lets `amount` milliseconds pass
  // Requests to the daemon, which the client does not wait for.
  free,
  set_limit,
  unset_limit,
  reload,  // the scenario's next config
  rebuild,
  stop_daemon,
};

// A priced call names a budget and then this price, and its amounts are quantities. A unit costs one and a
// half.
inline const std::string kMeter = "m";
inline const std::string kPriceName = "/" + kMeter;
inline constexpr std::string_view kUnitPrice = "0.0000015";
inline std::uint64_t cost_of(std::uint64_t quantity) { return (3 * quantity + 1) / 2; }
inline bool is_priced(const std::vector<std::string>& names) { return names.back() == kPriceName; }

struct Step {
  Act act;
  std::vector<std::string> names;
  std::uint64_t amount = 0;  // a commit of zero takes the whole hold
  unsigned key = 0;
  std::uint64_t ttl_ms = 0;    // zero: a hold outlasts the run, and an override stays
  std::uint64_t delay_ms = 0;  // passes first, with nobody else running
  bool bound = false;
  bool waits = false;
  bool again = false;    // if its key's reservation gave its units back
  bool anyones = false;  // ends a hold that any client made, rather than this one's latest
};
using Script = std::vector<Step>;

struct Faults {
  bool kills = true;
  bool late_opens = false;  // always, where a random schedule tosses a coin: see World::interrupt
  bool power_loss = false;
  bool full_disk = false;
  bool full_memory = false;  // the segment cannot grow for a while
  bool wall_steps = false;
  bool stray_write = false;  // one, to a counter
  bool vandal = false;       // any bytes, anywhere
};

struct Scenario {
  std::string name;
  std::vector<std::string> configs;  // the first is the one to start with
  Script prologue;                   // runs undisturbed
  // A small scenario has a script for each client. A large one has a menu from which scripts are drawn, and
  // its amounts, keys and TTLs are upper bounds.
  std::vector<Script> scripts;
  Script menu;
  unsigned most_steps = 24;
  unsigned seeds = 400;  // unless more are asked for
  std::uint64_t ledger_file_bytes = 3000;
  Faults faults;
  std::string probe;  // at rest, all that is left of this quota must be granted at once, and no more
  // The bound of an exhaustive search: the usual one, and the most that can be asked for.
  unsigned departures = 1;
  unsigned most_departures = 3;
  std::vector<std::string> must_reach;  // rare branches, which a search has to show that it ran
};

const std::vector<Scenario>& small_scenarios();
const std::vector<Scenario>& large_scenarios();
// These are among the large ones.
std::vector<Scenario> divided_scenarios();
std::vector<Scenario> gateway_scenarios();

}  // namespace allot::sim
