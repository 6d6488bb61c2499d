// Adds up each quota's commits a second at a time, as there may be millions.
#pragma once

#include "daemon/metering/quota_link.hpp"
#include "ledger/quota/ledger_state.hpp"

namespace allot::server {

class CommitSums {
 public:
  using Visit = std::function<void(const metering::Commit&)>;

  explicit CommitSums(Visit visit) : visit_(std::move(visit)) {}

  // `ledger_state` are as they were before `event`.
  void take(const ledger::Event& event, const ledger::LedgerState& ledger_state, std::int64_t frame_ms);
  void finish();

 private:
  struct Sum {
    std::string quota;
    std::int64_t last_ms = 0;
    std::uint64_t amount = 0;
    std::uint64_t commits = 0;
  };

  void add(const ledger::LedgerState& ledger_state, std::uint32_t quota, std::int64_t steady_ms,
           std::uint64_t amount);
  void flush(Sum& sum);

  Visit visit_;
  std::vector<Sum> sums_;  // by quota
};

}  // namespace allot::server
