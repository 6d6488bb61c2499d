// Keeps a fleet's billing hosts told of the pending sums that only they can price. Facts would do, but those
// are kept for good, and a busy tenant would need several a second.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <chrono>

#include "daemon/metering/in_turn.hpp"
#include "daemon/metering/pending_sums.hpp"

namespace allot::metering {

class OutgoingSums {
 public:
  struct Message {
    std::string body;
    bool has_more = false;
  };

  // All of the tenant's sums then go, since a call's cost is summed with only one of its meters.
  void on_usage(const std::string& billing_host, std::string_view tenant);
  // What has changed since the last. Empty if there is nothing to say.
  std::optional<Message> next_message(const std::string& billing_host, const PendingSums& sums,
                                      std::uint64_t fact_log, log::Position from);
  // `boot_id` is empty if the last message had no answer. Returns whether all must be sent again.
  bool on_answer(const std::string& billing_host, std::optional<std::uint64_t> boot_id);

 private:
  using Clock = std::chrono::steady_clock;
  struct Receiver {
    std::optional<std::uint64_t> boot_id;
    log::Position from = 0;
    InTurn changed;
    std::deque<std::string> parts;  // what is left of a message
    // By tenant: the commits at each place of its table, as they were sent.
    absl::flat_hash_map<std::string, std::vector<std::uint32_t>> sent;
    Clock::time_point sent_at;
  };

  std::map<std::string, Receiver> receivers_;
};

}  // namespace allot::metering
