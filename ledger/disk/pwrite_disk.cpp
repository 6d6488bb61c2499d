#include <semaphore.h>
#include <unistd.h>

#include <boost/lockfree/spsc_queue.hpp>
#include <thread>

#include "ledger/disk/posix_disk.hpp"

namespace allot::log {
namespace {

// A single-producer, single-consumer queue whose consumer can sleep.
template <class Item>
class Channel {
 public:
  static constexpr std::size_t kCapacity = 64;

  Channel() { ::sem_init(&ready_, 0, 0); }
  Channel(const Channel&) = delete;
  ~Channel() { ::sem_destroy(&ready_); }

  // The caller keeps within `kCapacity`.
  void send(const Item& item) {
    items_.push(item);
    ::sem_post(&ready_);
  }

  std::optional<Item> receive(bool block) {
    if (TEMP_FAILURE_RETRY(block ? ::sem_wait(&ready_) : ::sem_trywait(&ready_)) != 0) return std::nullopt;
    Item item{};
    items_.pop(item);
    return item;
  }

  // Leaves the item for `receive`.
  void await(std::chrono::microseconds timeout) {
    const std::chrono::nanoseconds end = std::chrono::steady_clock::now().time_since_epoch() + timeout;
    const timespec deadline{end.count() / 1'000'000'000, end.count() % 1'000'000'000};
    if (::sem_clockwait(&ready_, CLOCK_MONOTONIC, &deadline) == 0) ::sem_post(&ready_);
  }

 private:
  boost::lockfree::spsc_queue<Item, boost::lockfree::capacity<kCapacity>> items_;
  sem_t ready_{};
};

// A write is a copy into the page cache, quicker than waking a thread, so the caller makes it. A sync waits
// for the device, so a worker makes it. The worker touches only the two channels; all else is the caller's.
class PwriteDisk final : public PosixDisk {
 public:
  ~PwriteDisk() override {
    if (!worker_.joinable()) return;
    while (syncs_in_flight_ > 0) collect(true);
    requests_.send({0, kStopHandle});
    worker_.join();
  }

  std::string_view name() const override { return "pwrite"; }

  Ticket start_write(Handle file, std::uint64_t offset, Bytes bytes) override {
    const Ticket ticket = new_ticket();
    complete(ticket, write(file, offset, bytes));
    return ticket;
  }

  Ticket start_sync(Handle file) override {
    if (!worker_.joinable()) worker_ = std::thread([this] { serve(); });
    if (syncs_in_flight_ == Channel<Request>::kCapacity) collect(true);
    const Ticket ticket = new_ticket();
    ++syncs_in_flight_;
    requests_.send({ticket, file});
    return ticket;
  }

  std::pair<Ticket, Ticket> start_write_and_sync(Handle file, std::uint64_t offset, Bytes bytes) override {
    return {start_write(file, offset, bytes), start_sync(file)};
  }

 private:
  static constexpr Handle kStopHandle = -1;
  struct Request {
    Ticket ticket;
    Handle file;
  };
  struct Reply {
    Ticket ticket;
    Result result;
  };

  void serve() {
    for (auto next = requests_.receive(true); next->file != kStopHandle; next = requests_.receive(true)) {
      replies_.send({next->ticket, sync(next->file)});
    }
  }

  void collect(bool block) override {
    for (auto reply = replies_.receive(block); reply; reply = replies_.receive(false)) {
      --syncs_in_flight_;
      complete(reply->ticket, reply->result);
    }
  }

  void collect_within(std::chrono::microseconds timeout) override {
    replies_.await(timeout);
    collect(false);
  }

  Channel<Request> requests_;
  Channel<Reply> replies_;
  std::size_t syncs_in_flight_ = 0;
  std::thread worker_;
};

}  // namespace

std::unique_ptr<Disk> make_pwrite_disk() { return std::make_unique<PwriteDisk>(); }

}  // namespace allot::log
