// Carries out orders as an ordinary client of one domain.
//
// Nearly every order needs only shared memory, and is carried out by the thread that submits it. One thread
// then waits for the disk on behalf of them all. Whatever may sleep goes to a crew of threads.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <semaphore>
#include <thread>

#include "daemon/orders/order.hpp"

namespace allot::orders {

// Takes orders from any thread, without blocking.
class Executor {
 public:
  using Done = std::function<void(Answer)>;

  virtual ~Executor() = default;
  // `done` is called once, on any thread, and perhaps before this returns.
  virtual void submit(Order order, Done done) = 0;
};

// Threads come with the load and go after it, which gives their journals back.
class Crew {
 public:
  Crew(unsigned most_threads, std::size_t most_queued)
      : most_threads_(most_threads), most_queued_(most_queued) {}
  // Drops what is queued, and waits for the rest.
  ~Crew();

  // False if too many are queued.
  bool take(std::function<void()> task);

 private:
  void work();

  const unsigned most_threads_;
  const std::size_t most_queued_;
  std::mutex mutex_;  // for all below
  std::condition_variable queued_;
  std::condition_variable ended_;
  std::deque<std::function<void()>> tasks_;
  std::size_t idle_ = 0;
  unsigned threads_ = 0;
  bool stopping_ = false;
};

class Runner final : public Executor {
 public:
  // It connects at the first order.
  explicit Runner(ConnectOptions options) : options_(std::move(options)) {}
  ~Runner() override { stop_.request_stop(); }

  void submit(Order order, Done done) override;

 private:
  // Each thread that spends takes a journal. Those that queue for room must leave some threads for other
  // quotas.
  static constexpr unsigned kThreads = 32;
  static constexpr unsigned kWaiters = 24;
  static constexpr std::size_t kQueued = 512;
  // Lookups wait for the daemon's two workers, and may fill only half of what it lets be under way.
  static constexpr unsigned kLookupThreads = 4;
  static constexpr std::size_t kQueuedLookups = 128;

  struct Clients {
    Client patient;
    Client impatient;
  };

  struct Unsynced {
    SyncPoint point;
    Answer answer;
    Done done;
  };

  const Clients& attach();
  // Nothing if it would have had to sleep, and then it has done nothing.
  [[nodiscard]] std::optional<Answer> try_at_once(const Order& order) const;
  Answer carry_out(const Order& order);
  void answer_when_durable(Answer answer, Done done);
  void sync_all();

  const ConnectOptions options_;
  std::mutex attaching_;
  std::optional<Clients> clients_;
  std::atomic<bool> is_attached_ = false;  // released once `clients_` is set, which then stays as it is
  std::stop_source stop_;
  std::counting_semaphore<> waiters_{kWaiters};

  std::mutex syncing_;  // for these two
  std::vector<Unsynced> unsynced_;
  bool has_syncer_ = false;

  // Last, so that their threads end first. An order with an id may have to wait for a search of the ledger,
  // so no reserve waits behind one.
  Crew syncer_{1, 2};
  Crew on_quotas_{kThreads, kQueued};
  Crew on_holds_{kThreads, kQueued};
  Crew lookups_{kLookupThreads, kQueuedLookups};
};

}  // namespace allot::orders
