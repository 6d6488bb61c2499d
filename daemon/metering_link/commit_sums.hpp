// Adds up each quota's commits a second at a time, and each budget's usage of each price, as there may be
// millions.
#pragma once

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
  // One cache line. It is free if it has no commits.
  struct alignas(64) PricedSum : Sum {
    std::uint32_t budget = 0;
    std::uint32_t price = 0;
  };

  // Usage that waits for its sum's cache line.
  struct Usage {
    std::uint32_t budget;
    std::uint32_t price;
    std::int64_t wall_ms;
    std::uint64_t amount;
    std::uint64_t cost;
  };

  static constexpr std::size_t kFewestPricedSums = 1 << 10;
  static constexpr std::size_t kMostPricedSums = 1 << 18;

  void add_commit(std::span<const CommitLog::Spent> items, std::int64_t wall_ms);
  void add(std::uint32_t quota, std::int64_t wall_ms, std::uint64_t amount);
  void add_usage(std::uint32_t price, std::int64_t wall_ms, std::uint64_t amount);
  void add_waiting();
  void flush(std::uint32_t quota);
  void flush(PricedSum& sum);
  void flush_usage();
  void resize_priced(std::size_t size);
  [[nodiscard]] std::size_t place_of(const Usage& usage) const;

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
  // Probed linearly, so that a sum's line can be prefetched, which no library's table allows.
  std::vector<PricedSum> priced_ = std::vector<PricedSum>(kFewestPricedSums);
  std::vector<std::pair<std::uint32_t, std::uint32_t>> taken_;  // a budget, and a place in `priced_`
  std::vector<Usage> waiting_;
};

}  // namespace allot::server
