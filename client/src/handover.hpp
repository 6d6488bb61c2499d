// Gives a daemon the commits and releases that a lost segment still has, so that they are booked after all.
//
// A daemon that restarts with another /dev/shm rebuilds from the ledger, and only its clients still map the
// old journals. Any of them hands over every journal, and the daemon takes each entry once.
#pragma once

#include <allot/allot.hpp>
#include <nlohmann/json.hpp>

#include <map>

#include "shm/layout/segment.hpp"

namespace allot::detail {

// What no ledger may have of a segment's journals.
struct Unwritten {
  std::map<std::uint32_t, std::vector<nlohmann::json>> settlements;  // by journal, in order
  bool is_whole = true;  // false if there are also holds, keys or deadlines, which cannot be handed over
};

Unwritten read_unwritten(const shm::Segment& segment);

enum class Handover { no_daemon, not_lost, booked, partly_lost };

// `unwritten` is called only once a daemon has said that it lost that segment.
Handover hand_over(const ConnectOptions& options, std::uint64_t segment_id,
                   const std::function<Unwritten()>& unwritten) noexcept;

}  // namespace allot::detail
