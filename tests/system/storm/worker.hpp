// One client of the storm. It may be killed or stopped between any two instructions.
#pragma once

#include "tests/system/storm/board.hpp"

#include <allot/allot.hpp>

#include <deque>

namespace allot::storm {

class Worker {
 public:
  // Waits for a daemon, and settles what the seat's last client left in doubt.
  Worker(Board& board, Seat& seat, const std::string& socket, std::uint64_t seed);

  void do_something();

 private:
  using Parts = std::vector<Intention::Part>;

  void reserve_and_release_in_a_burst();
  void reserve_and_end();
  void make_a_gateway_call();
  void consume_with_no_key();
  void join_the_crowd();
  void race_for_a_key();
  void consume_or_free(Intention::Kind kind, unsigned leaf, std::uint64_t amount);
  void run_a_job();
  void try_the_valve();

  Result<Hold> reserve(const Parts& parts, const ReserveOptions& options);
  void commit(Hold& hold, const Parts& parts, bool is_above_hold);
  void release(Hold& hold);
  void check_settlement(const Hold& hold, Status status, const char* operation);

  void intend(Intention::Kind kind, const std::string& id_or_key, const Parts& parts);
  void settle();
  bool try_to_settle();
  void conclude(bool took_effect, bool was_late = false);
  void tally();

  unsigned any_leaf();
  const Quota& quota(unsigned leaf);
  std::chrono::milliseconds any_ttl() { return std::chrono::milliseconds(1 + dice_.below(200)); }

  Board& board_;
  Seat& seat_;
  Dice dice_;
  Client client_;
  std::array<std::optional<Quota>, kLeaves> quotas_;
  std::deque<Hold> gateway_calls_;
};

}  // namespace allot::storm
