// The webhooks' deliveries: those that are still to be made, and the latest of the rest.
#pragma once

#include <map>
#include <set>
#include <tuple>
#include <vector>

#include "ledger/quota/events.hpp"

namespace allot::ledger {

class Outbox {
 public:
  // Past this the oldest that is over goes or, if all are pending, the oldest of the longest queue.
  static constexpr std::size_t kMaxDeliveries = 50'000;

  // Both throw BadEvent.
  void apply(const DeliveryQueued& event);
  void apply(const DeliveryTried& event);

  [[nodiscard]] const std::map<std::uint64_t, DeliveryQueued>& all() const { return by_number_; }
  [[nodiscard]] std::uint64_t next_number() const { return all().empty() ? 1 : all().rbegin()->first + 1; }
  // One for each receiver.
  [[nodiscard]] std::vector<std::uint64_t> numbers_of(const std::string& id) const;
  [[nodiscard]] std::size_t pending_for(const std::string& url) const;
  [[nodiscard]] std::size_t pending() const { return by_number_.size() - over_.size(); }
  [[nodiscard]] std::vector<DeliveryQueued> due(const std::string& url, std::int64_t wall_ms,
                                                std::size_t limit) const;

 private:
  using Queue = std::set<std::pair<std::int64_t, std::uint64_t>>;  // the next attempt, and the number

  void file(const DeliveryQueued& delivery);
  void unfile(const DeliveryQueued& delivery);
  void drop_one();

  std::map<std::uint64_t, DeliveryQueued> by_number_;
  std::set<std::pair<std::string_view, std::uint64_t>> by_id_;
  std::map<std::string, Queue> queues_;  // by receiver
  std::set<std::uint64_t> over_;
};

}  // namespace allot::ledger
