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
    const auto journal = journals_.find(key);
    if (journal == journals_.end())
      return cost_ < bounds.total || (cost <= bounds.total / 64 && cost_ < 2 * bounds.total);
    return journal->second.cost + cost <= bounds.each && cost_ + cost <= bounds.total;
  }

  void push(std::string_view key, Item item, std::uint64_t cost) {
    const auto [journal, is_new] = journals_.try_emplace(std::string(key));
    if (is_new) turns_.push_back(journal);
    journal->second.items.emplace_back(std::move(item), cost);
    journal->second.cost += cost;
    cost_ += cost;
  }

  [[nodiscard]] bool empty() const { return turns_.empty(); }
  [[nodiscard]] bool has(std::string_view key) const { return journals_.contains(key); }
  [[nodiscard]] std::uint64_t cost() const { return cost_; }
  // The oldest item of the key whose turn it is.
  Item& front() { return turns_.front()->second.items.front().first; }

  // Returns whether the same key still has the turn, which it loses when it has nothing left.
  bool pop() {
    Journal& journal = turns_.front()->second;
    journal.cost -= journal.items.front().second;
    cost_ -= journal.items.front().second;
    journal.items.pop_front();
    if (!journal.items.empty()) return true;
    journals_.erase(turns_.front());
    turns_.pop_front();
    return false;
  }

  void end_turn() {
    turns_.push_back(turns_.front());
    turns_.pop_front();
  }

 private:
  struct Journal {
    std::deque<std::pair<Item, std::uint64_t>> items;
    std::uint64_t cost = 0;
  };
  using Journals = std::map<std::string, Journal, std::less<>>;

  Journals journals_;
  std::deque<typename Journals::iterator> turns_;
  std::uint64_t cost_ = 0;
};

}  // namespace allot::metering
