#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <string_view>

namespace allot::metering {

struct Bounds {
  std::uint64_t each;
  std::uint64_t total;
};

// A queue for each key, served in turn. Items stay in place until they are popped. Not thread-safe.
template <class Item>
class FairQueue {
 public:
  // A key with nothing waiting may go past its own bound, so that no item is too big ever to be taken. It
  // may also use a reserve past the total, so that full queues of others do not shut it out.
  [[nodiscard]] bool has_room(std::string_view key, std::uint64_t cost, Bounds bounds) const {
    const auto lane = lanes_.find(key);
    if (lane == lanes_.end())
      return cost_ < bounds.total || (cost <= bounds.total / 64 && cost_ < 2 * bounds.total);
    return lane->second.cost + cost <= bounds.each && cost_ + cost <= bounds.total;
  }

  void push(std::string_view key, Item item, std::uint64_t cost) {
    const auto [lane, is_new] = lanes_.try_emplace(std::string(key));
    if (is_new) turns_.push_back(lane);
    lane->second.items.emplace_back(std::move(item), cost);
    lane->second.cost += cost;
    cost_ += cost;
  }

  [[nodiscard]] bool empty() const { return turns_.empty(); }
  [[nodiscard]] bool has(std::string_view key) const { return lanes_.contains(key); }
  [[nodiscard]] std::uint64_t cost() const { return cost_; }
  // The oldest item of the key whose turn it is.
  Item& front() { return turns_.front()->second.items.front().first; }

  // Returns whether the same key still has the turn, which it loses when it has nothing left.
  bool pop() {
    Lane& lane = turns_.front()->second;
    lane.cost -= lane.items.front().second;
    cost_ -= lane.items.front().second;
    lane.items.pop_front();
    if (!lane.items.empty()) return true;
    lanes_.erase(turns_.front());
    turns_.pop_front();
    return false;
  }

  void end_turn() {
    turns_.push_back(turns_.front());
    turns_.pop_front();
  }

 private:
  struct Lane {
    std::deque<std::pair<Item, std::uint64_t>> items;
    std::uint64_t cost = 0;
  };
  using Lanes = std::map<std::string, Lane, std::less<>>;

  Lanes lanes_;
  std::deque<typename Lanes::iterator> turns_;
  std::uint64_t cost_ = 0;
};

}  // namespace allot::metering
