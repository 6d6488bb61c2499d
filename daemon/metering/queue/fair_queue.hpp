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
    const auto queue = queues_.find(key);
    if (queue == queues_.end())
      return cost_ < bounds.total || (cost <= bounds.total / 64 && cost_ < 2 * bounds.total);
    return queue->second.cost + cost <= bounds.each && cost_ + cost <= bounds.total;
  }

  void push(std::string_view key, Item item, std::uint64_t cost) {
    const auto [queue, is_new] = queues_.try_emplace(std::string(key));
    if (is_new) turns_.push_back(queue);
    queue->second.items.emplace_back(std::move(item), cost);
    queue->second.cost += cost;
    cost_ += cost;
  }

  [[nodiscard]] bool empty() const { return turns_.empty(); }
  [[nodiscard]] bool has(std::string_view key) const { return queues_.contains(key); }
  [[nodiscard]] std::uint64_t cost() const { return cost_; }
  // The oldest item of the key whose turn it is.
  Item& front() { return turns_.front()->second.items.front().first; }

  // Returns whether the same key still has the turn, which it loses when it has nothing left.
  bool pop() {
    Queue& queue = turns_.front()->second;
    queue.cost -= queue.items.front().second;
    cost_ -= queue.items.front().second;
    queue.items.pop_front();
    if (!queue.items.empty()) return true;
    queues_.erase(turns_.front());
    turns_.pop_front();
    return false;
  }

  void end_turn() {
    turns_.push_back(turns_.front());
    turns_.pop_front();
  }

 private:
  struct Queue {
    std::deque<std::pair<Item, std::uint64_t>> items;
    std::uint64_t cost = 0;
  };
  using Queues = std::map<std::string, Queue, std::less<>>;

  Queues queues_;
  std::deque<typename Queues::iterator> turns_;
  std::uint64_t cost_ = 0;
};

}  // namespace allot::metering
