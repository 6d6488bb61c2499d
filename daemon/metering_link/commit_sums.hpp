// Adds up each quota's commits a second at a time, and each budget's usage of each price, as there may be
// millions.
#pragma once

#include "daemon/metering/quota_link.hpp"
#include "ledger/quota/ledger_state.hpp"

namespace allot::server {

class CommitSums {
 public:
  explicit CommitSums(const metering::CommitReader& reader) : reader_(reader) {}

  // `ledger_state` is as it was before `event`.
  void take(const ledger::Event& event, const ledger::LedgerState& ledger_state, std::int64_t frame_ms);
  void finish(const ledger::LedgerState& ledger_state);

 private:
  struct Sum {
    std::int64_t first_ms = 0;
    std::int64_t last_ms = 0;
    std::uint64_t amount = 0;
    std::uint64_t commits = 0;
    std::uint64_t cost = 0;
  };
  struct PricedSum : Sum {
    std::int64_t cut_ms = 0;
  };
  using Pair = std::pair<std::uint32_t, std::uint32_t>;  // a budget and a price

  // Usage that waits for its sum's cache line.
  struct Usage {
    Pair pair;
    std::int64_t wall_ms;
    std::uint64_t amount;
    std::uint64_t cost;
  };

  void add_commit(const ledger::LedgerState& ledger_state, std::span<const ledger::RecordedItem> items,
                  const ledger::Amounts* used, std::int64_t steady_ms);
  void add(const ledger::LedgerState& ledger_state, std::uint32_t quota, std::int64_t wall_ms,
           std::uint64_t amount);
  void add_usage(const ledger::LedgerState& ledger_state, std::uint32_t price, std::int64_t wall_ms,
                 std::uint64_t amount);
  void add_waiting(const ledger::LedgerState& ledger_state);
  void flush(const ledger::LedgerState& ledger_state, std::uint32_t quota);
  void flush(const ledger::LedgerState& ledger_state, Pair pair, Sum& sum);
  void flush_usage(const ledger::LedgerState& ledger_state);

  const metering::CommitReader& reader_;
  std::vector<Sum> sums_;  // by quota
  absl::flat_hash_map<Pair, PricedSum> usage_;
  std::vector<Usage> waiting_;
  // The first item of the commit that is being read, and what is still to be told of its amount.
  std::uint32_t budget_ = 0;
  std::uint64_t cost_ = 0;
  // No cut lies between these two, of which the later is one.
  std::int64_t uncut_from_ms_ = 0;
  std::int64_t cut_ms_ = 0;
};

}  // namespace allot::server
