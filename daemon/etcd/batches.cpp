#include "daemon/etcd/batches.hpp"

#include <future>

namespace allot::fleet {
namespace {

// etcd takes 128 conditions and 128 steps in a request, and counts a nested one's too.
constexpr std::size_t kStepsPerRequest = 120;
constexpr std::size_t kRequestsAtOnce = 4;

// Gives `send` the transactions a request's worth at a time, with the index of the first.
void send_in_parts(Cluster& cluster, std::chrono::milliseconds timeout, std::span<const Transaction> all,
                   Order order,
                   const std::function<void(Etcd&, std::size_t, std::span<const Transaction>)>& send) {
  std::size_t size = kStepsPerRequest;
  for (const Transaction& each : all)
    size = std::min(size, kStepsPerRequest / std::max<std::size_t>(each.conditions(), 1));
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    try {
      Etcd etcd(cluster, timeout);
      for (std::size_t first = 0; (first = next.fetch_add(size)) < all.size();)
        send(etcd, first, all.subspan(first, std::min(size, all.size() - first)));
    } catch (...) {
      next = all.size();
      throw;
    }
  };
  std::vector<std::future<void>> helpers;
  for (std::size_t count = 1; order == Order::any && count < kRequestsAtOnce && count * size < all.size();
       ++count)
    helpers.push_back(std::async(std::launch::async, work));
  work();
  for (std::future<void>& helper : helpers) helper.get();
}

struct CommonConditionFailed : std::exception {};

}  // namespace

std::vector<StepResult> read_each(Cluster& cluster, std::chrono::milliseconds timeout,
                                  std::span<const Transaction> reads) {
  std::vector<StepResult> found(reads.size());
  send_in_parts(cluster, timeout, reads, Order::any,
                [&](Etcd& etcd, std::size_t first, std::span<const Transaction> part) {
                  Transaction request;
                  for (const Transaction& read : part) request.merge(read);
                  TransactionResult result = etcd.run(request);
                  for (std::size_t step = 0; step < part.size(); ++step)
                    found[first + step] = std::move(result.steps.at(step));
                });
  return found;
}

std::optional<std::vector<bool>> write_each(Cluster& cluster, std::chrono::milliseconds timeout,
                                            std::span<const Transaction> writes, const Transaction& common,
                                            Order order) try {
  std::vector<char> held(writes.size(), 1);  // threads cannot share a vector<bool>
  send_in_parts(cluster, timeout, writes, order,
                [&](Etcd& etcd, std::size_t first, std::span<const Transaction> part) {
                  // Mostly all conditions hold, and nested transactions cost etcd far more.
                  Transaction flat;
                  for (const Transaction& write : part) flat.merge(write);
                  if (etcd.run(flat.merge(common)).succeeded) return;
                  Transaction nested;
                  for (const Transaction& write : part) nested.nest(write);
                  const TransactionResult result = etcd.run(nested.merge(common));
                  if (!result.succeeded) throw CommonConditionFailed();
                  for (std::size_t step = 0; step < part.size(); ++step)
                    held[first + step] = result.steps.at(step).succeeded ? 1 : 0;
                });
  return std::vector<bool>(held.begin(), held.end());
} catch (const CommonConditionFailed&) {
  return std::nullopt;
}

}  // namespace allot::fleet
