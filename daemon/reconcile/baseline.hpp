// What the ledger state said of a scan's quotas when it began, and what has been done about them since.
//
// It is all read from the ledger, which is why a scan applies once however often the daemon restarts. Three
// kinds of Adjusted event have the cause `reconcile`:
//
//   change 0, as of S     a scan as of S measured this very quota
//   change n, as of S     the ledger state was out by n at S
//   change n, as of 0     frees since the scan took n more than was there, and are undone by that much
#pragma once

#include <absl/container/flat_hash_map.h>

#include <stop_token>

#include "daemon/config/rules/scan.hpp"
#include "ledger/search/history.hpp"

namespace allot::reconcile {

// The work was abandoned on request.
struct Stopped : std::runtime_error {
  Stopped() : std::runtime_error("the reconciliation was stopped") {}
};

struct QuotaTotals {
  std::uint64_t committed = 0;  // with the corrections that scans up to this one have made since
  std::optional<std::int64_t> window_end_wall_ms;  // empty if the quota was not open
  log::Position measured_as_of = 0;                // by the newest scan since that named it
  bool superseded = false;                         // a newer scan has measured or changed it
  bool redefined = false;                          // a reload has restated its usage
};

struct Baseline {
  log::Position as_of = 0;
  bool is_between_frames = false;  // as every position that `status` gives is
  std::int64_t wall_ms = 0;
  absl::flat_hash_map<std::string, QuotaTotals> quotas;  // each row's, and each prefix of it
};

// `history` is new, and the ledger is written up to `end`. Throws what History throws, and Stopped.
Baseline read_baseline(ledger::History& history, std::span<const config::ScanRow> rows, log::Position as_of,
                       log::Position end, const std::stop_token& stop = {});

}  // namespace allot::reconcile
