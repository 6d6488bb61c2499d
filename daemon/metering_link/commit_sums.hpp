// Adds up each quota's commits a second at a time, and each budget's usage of each price, as there may be
// millions.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "daemon/metering/quota_link.hpp"
#include "daemon/metering_link/commit_log.hpp"

namespace allot::server {

class CommitSums {
 public:
  // Shows `reader` the sums of the log's commits up to `limit`. After an exception it is good for nothing.
  void read(CommitLog& log, log::Position limit, const metering::CommitReader& reader);

 private:
  struct Sum {
    std::int64_t first_ms = 0;
    std::int64_t last_ms = 0;
    std::uint64_t amount = 0;
    std::uint64_t commits = 0;
    std::uint64_t cost = 0;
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

  void add_commit(std::span<const CommitLog::Spent> items, std::int64_t wall_ms);
  void add(std::uint32_t quota, std::int64_t wall_ms, std::uint64_t amount);
  void add_usage(std::uint32_t price, std::int64_t wall_ms, std::uint64_t amount);
  void add_waiting();
  void flush(std::uint32_t quota);
  void flush(Pair pair, Sum& sum);
  void flush_usage();

  // During a read.
  const CommitLog* log_ = nullptr;
  const metering::CommitReader* reader_ = nullptr;
  // The first item of the commit that is being read, and what is still to be told of its amount.
  std::uint32_t budget_ = 0;
  std::uint64_t cost_ = 0;
  // No cut lies between these two, of which the later is one.
  std::int64_t uncut_from_ms_ = 0;
  std::int64_t cut_ms_ = 0;

  // Empty between reads.
  std::vector<Sum> sums_;  // by quota
  absl::flat_hash_map<Pair, Sum> usage_;
  std::vector<Usage> waiting_;
  std::vector<std::pair<const Pair, Sum>*> by_budget_;
};

}  // namespace allot::server
