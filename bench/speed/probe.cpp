#include "bench/speed/probe.hpp"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "bench/speed/calls.hpp"

namespace allot::bench {

using namespace std::chrono_literals;

struct Probe::Shared {
  struct Longest {
    void note(Clock::duration wait) {
      for (Clock::duration seen = value; wait > seen && !value.compare_exchange_weak(seen, wait);) {
      }
    }
    Clock::duration take() { return value.exchange({}); }

    std::atomic<Clock::duration> value;
  };

  bool succeeded(Status status) {
    if (status != Status::ok) refusal = status;
    return status == Status::ok;
  }

  Longest call, expiry, sync;
  std::atomic<std::uint64_t> expiries, syncs;
  std::atomic<Status> refusal;
};

namespace {

void keep_syncing(const Client& client, Probe::Shared& shared) {
  const Quota quota = client.quota("probe/calls");
  for (; shared.succeeded(client.consume(quota, 1).status()); ++shared.syncs) {
    shared.sync.note(timed([&] { shared.succeeded(client.sync().status()); }));
    std::this_thread::sleep_for(5ms);
  }
}

void keep_calling(const Client& client, Probe::Shared& shared, bool keyed) {
  constexpr std::chrono::milliseconds kTtl = 2ms;
  const Quota calls = client.quota("probe/calls");
  const Quota abandoned = client.quota("probe/abandoned");
  RequestKey key;
  Clock::time_point due = Clock::now();
  for (std::uint32_t number = 0; shared.refusal == Status::ok; std::this_thread::sleep_for(200us)) {
    shared.call.note(timed([&] {
      Result<Hold> hold = client.reserve(calls, 1, {.key = keyed ? key(number++) : ""});
      shared.succeeded(hold ? hold->commit().status() : hold.status());
    }));
    const Result<Usage> usage = client.query(abandoned);
    if (!shared.succeeded(usage.status()) || usage->reserved != 0) continue;
    shared.expiry.note(Clock::now() - due);
    ++shared.expiries;
    due = Clock::now() + kTtl;
    if (Result<Hold> hold = client.reserve(abandoned, 1, {.ttl = kTtl}); shared.succeeded(hold.status()))
      hold->detach();
  }
}

std::shared_ptr<Probe::Shared> map_shared() {
  void* memory =
      mmap(nullptr, sizeof(Probe::Shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  require(memory != MAP_FAILED, "cannot map memory");
  return {new (memory) Probe::Shared(), [](Probe::Shared* shared) { munmap(shared, sizeof *shared); }};
}

}  // namespace

std::string Probe::config() { return quota_entry("probe/calls") + quota_entry("probe/abandoned"); }

Probe::Probe(const Address& address, ProbeOptions options) : shared_(map_shared()), pid_(fork()) {
  require(pid_ >= 0, "cannot fork");
  if (pid_ > 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    const Client client = connect(address);
    std::jthread syncer;
    if (options.syncs) syncer = std::jthread(keep_syncing, client, std::ref(*shared_));
    keep_calling(client, *shared_, options.keyed);
    _exit(0);
  } catch (const std::exception&) {
    shared_->refusal = Status::unavailable;
    _exit(1);
  }
}

Probe::~Probe() {
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

Waits Probe::take_waits() {
  // A wait is noted when it ends, so those that are under way must end first.
  const std::uint64_t expiries = shared_->expiries;
  const std::uint64_t syncs = shared_->syncs;
  const Clock::time_point deadline = Clock::now() + 40s;
  while (shared_->expiries < expiries + 2 || (syncs > 0 && shared_->syncs == syncs)) {
    if (shared_->refusal != Status::ok)
      throw std::runtime_error("another client got " + std::string(to_string(shared_->refusal.load())));
    require(Clock::now() < deadline, "another client's hold did not expire");
    std::this_thread::sleep_for(1ms);
  }
  return {shared_->call.take(), shared_->expiry.take(), shared_->sync.take()};
}

}  // namespace allot::bench
