#include "ledger/quota/outbox.hpp"

#include <algorithm>

namespace allot::ledger {

void Outbox::apply(const DeliveryQueued& event) {
  if (event.tried.number < next_number()) throw BadEvent("a delivery is queued twice");
  if (by_number_.size() >= kMaxDeliveries) drop_one();
  const DeliveryQueued& added = by_number_.emplace(event.tried.number, event).first->second;
  by_id_.emplace(added.id, added.tried.number);
  file(added);
}

void Outbox::apply(const DeliveryTried& event) {
  const auto found = by_number_.find(event.number);
  if (found == by_number_.end()) throw BadEvent("an attempt names an unknown delivery");
  unfile(found->second);
  found->second.tried = event;
  file(found->second);
}

void Outbox::file(const DeliveryQueued& delivery) {
  if (delivery.tried.state == DeliveryState::pending) {
    queues_[delivery.url].emplace(delivery.tried.next_wall_ms, delivery.tried.number);
  } else {
    over_.insert(delivery.tried.number);
  }
}

void Outbox::unfile(const DeliveryQueued& delivery) {
  if (over_.erase(delivery.tried.number) != 0) return;
  const auto queue = queues_.find(delivery.url);
  queue->second.erase({delivery.tried.next_wall_ms, delivery.tried.number});
  if (queue->second.empty()) queues_.erase(queue);
}

void Outbox::drop_one() {
  auto oldest = over_.empty() ? by_number_.begin() : by_number_.find(*over_.begin());
  if (over_.empty()) {
    const std::string& url =
        std::ranges::max_element(queues_, {}, [](const auto& each) { return each.second.size(); })->first;
    while (oldest->second.url != url) ++oldest;
  }
  unfile(oldest->second);
  by_id_.erase({oldest->second.id, oldest->first});
  by_number_.erase(oldest);
}

std::vector<std::uint64_t> Outbox::numbers_of(const std::string& id) const {
  std::vector<std::uint64_t> numbers;
  for (auto next = by_id_.lower_bound({id, 0}); next != by_id_.end() && next->first == id; ++next)
    numbers.push_back(next->second);
  return numbers;
}

std::size_t Outbox::pending_for(const std::string& url) const {
  const auto queue = queues_.find(url);
  return queue == queues_.end() ? 0 : queue->second.size();
}

std::vector<DeliveryQueued> Outbox::due(const std::string& url, std::int64_t wall_ms,
                                        std::size_t limit) const {
  std::vector<DeliveryQueued> found;
  const auto queue = queues_.find(url);
  if (queue == queues_.end()) return found;
  for (const auto& [next_ms, number] : queue->second) {
    if (next_ms > wall_ms || found.size() == limit) break;
    found.push_back(by_number_.at(number));
  }
  return found;
}

}  // namespace allot::ledger
