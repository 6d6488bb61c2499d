// The commits in the quota ledger. It keeps only the quotas' names and which quotas each hold has, so it
// reads several times as fast as a ledger::History.
#pragma once

#include <absl/functional/function_ref.h>

#include "ledger/log/reader.hpp"
#include "ledger/quota/events.hpp"
#include "ledger/quota/sealing.hpp"

namespace allot::server {

// Calls throw what log::Reader throws.
class CommitLog {
 public:
  struct Spent {
    std::uint32_t quota;
    bool is_usage;  // `quota` is a price's record
    std::uint64_t amount;
  };
  using OnCommit = absl::FunctionRef<void(std::span<const Spent>, std::int64_t wall_ms)>;
  using OnEviction = absl::FunctionRef<void(std::uint32_t quota)>;

  // Starts at the oldest file that is retained.
  CommitLog(std::string directory, ledger::Keys keys);

  // Reads only from the start of that position's file. Call it first.
  void skip_to(log::Position position);
  // Goes through the frames that end at or before `limit`.
  void read(log::Position limit, OnCommit on_commit, OnEviction before_eviction);
  // By record. Those that a commit has named are there, until they are evicted.
  [[nodiscard]] std::span<const std::string> names() const { return names_; }
  // Whether the record is the price of a metered quota, whose own item has the usage.
  [[nodiscard]] bool is_metered_price(std::uint32_t record) const { return is_metered_price_[record] != 0; }

 private:
  struct Hold {
    std::array<std::uint32_t, ledger::kMaxItems> quotas;
    std::uint8_t count = 0;
    std::uint8_t usage = 0;  // a bit for each item
  };

  void take(const log::Frame& frame, OnCommit on_commit, OnEviction before_eviction);
  [[nodiscard]] Spent all_of(const ledger::RecordedItem& item) const;
  void begin_hold(const ledger::Reserved& event);
  void end_hold(const ledger::Ended& event, OnCommit on_commit);

  log::Reader reader_;
  ledger::Unsealer unsealer_;
  std::vector<std::string> names_;
  std::vector<std::uint8_t> is_metered_price_;  // apart, since every priced commit asks
  std::vector<Hold> holds_;                     // by slot
  std::int64_t wall_less_steady_ms_ = 0;
  bool has_begun_ = false;  // so that a checkpoint has nothing to add
};

}  // namespace allot::server
