// A million live quotas of one template: what they cost, and what a client feels while the daemon works on
// them.
#include <unistd.h>

#include "bench/fairness/cases.hpp"

namespace allot::bench {
namespace {

constexpr std::uint32_t kKeys = 1'000'000;
constexpr std::uint32_t kBatch = 10'000;

std::string million_config(const std::string& window, int limit) {
  return fmt::format(
      "[[quota]]\nname = 'tokens/*'\nlimit = {}\nwindow = '{}'\n[[quota]]\nname = 'probe'\nlimit = '100T'\n"
      "[segment]\nmax_quotas = {}\n",
      limit, window, kKeys + 2);
}

std::string key_name(std::uint32_t key) {
  return fmt::format("tokens/sk-{:016x}", key * 0x9e37'79b9'7f4a'7c15);
}

// The number after `label` in one of the daemon's files in /proc.
double proc_figure(harness::Daemon& daemon, const char* file, const std::string& label) {
  const std::string text = harness::read_file(fmt::format("/proc/{}/{}", daemon.process().pid(), file));
  return std::stod(text.substr(text.find(label) + label.size()));
}

// The whole segment, and the daemon's other resident memory now ("VmRSS:") or at its peak ("VmHWM:").
double bytes_each(harness::Daemon& daemon, const std::string& label) {
  const auto segment =
      static_cast<double>(std::filesystem::directory_iterator(daemon.segment_dir())->file_size());
  return (segment +
          1024 * (proc_figure(daemon, "status", label) - proc_figure(daemon, "status", "RssShmem:"))) /
         kKeys;
}

double idle_percent_of_a_core(harness::Daemon& daemon) {
  clockid_t clock = 0;
  clock_getcpuclockid(daemon.process().pid(), &clock);
  const auto used = [clock] {
    timespec time{};
    clock_gettime(clock, &time);
    return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
  };
  const auto before = used();
  std::this_thread::sleep_for(2s);
  return 100 * in_ms(used() - before) / 2000;
}

// A client beside the work: about 100,000 pairs a second, and one abandoned hold at a time.
class Probe {
 public:
  explicit Probe(const Client& client)
      : thread_([this, client](const std::stop_token& stop) { run(client, stop); }) {}

  // Returns whether every call succeeded.
  bool report(std::string_view what, Clock::duration took) {
    std::this_thread::sleep_for(100ms);
    thread_ = {};
    fmt::print(
        "{}: {:.0f} ms; beside it, longest call {:.2f} ms, longest reclaim lag {:.0f} ms, {} of {} refused\n",
        what, in_ms(took), in_ms(longest_call_), in_ms(longest_lag_), refused_, calls_);
    return refused_ == 0;
  }

 private:
  void run(const Client& client, const std::stop_token& stop) {
    const Quota quota = client.quota("probe");
    Clock::time_point due = Clock::now();
    for (; !stop.stop_requested(); std::this_thread::sleep_for(100us)) {
      for (int burst = 0; burst < 16; ++burst, ++calls_) {
        const Clock::time_point start = Clock::now();
        refused_ += client.consume(quota, 1) ? 0 : 1;
        longest_call_ = std::max(longest_call_, Clock::now() - start);
      }
      longest_lag_ = std::max(longest_lag_, Clock::now() - due);
      if (const Result<Usage> usage = client.query(quota); !usage || usage->reserved != 0) continue;
      due = Clock::now() + 5ms;
      if (Result<Hold> hold = client.reserve(quota, 1, {.ttl = 5ms})) hold->detach();
    }
  }

  Clock::duration longest_call_{};
  Clock::duration longest_lag_{};
  std::uint64_t calls_ = 0;
  std::uint64_t refused_ = 0;
  std::jthread thread_;
};

template <class Work>
Clock::duration timed(Work work) {
  const Clock::time_point start = Clock::now();
  work();
  return Clock::now() - start;
}

std::vector<Quota> open_and_exhaust(const Client& client) {
  client.consume(client.quota("probe"), 1).value();
  std::vector<Quota> quotas;
  quotas.reserve(kKeys);
  // Each handle asks for its quota without waiting, so a batch of them shares one write of the ledger.
  for (std::uint32_t first = 0; first < kKeys; first += kBatch) {
    for (std::uint32_t key = first; key < first + kBatch; ++key)
      quotas.push_back(client.quota(key_name(key)));
    for (std::uint32_t key = first; key < first + kBatch; ++key) client.consume(quotas[key], 5).value();
  }
  return quotas;
}

void time_one_by_one(const Client& client) {
  std::vector<Clock::duration> waits(1000);
  for (std::uint32_t key = 0; key < waits.size(); ++key)
    waits[key] = timed([&] { client.reserve(client.quota(key_name(key)), 1).value(); });
  std::ranges::sort(waits);
  fmt::print("a key's first reserve: median {:.3f} ms\n", in_ms(waits[waits.size() / 2]));
}

void reload(const harness::Daemon& daemon, const std::string& config) {
  daemon.write_config(config);
  if (daemon.allot({"reload"}).code != 0) throw std::runtime_error("the reload failed:\n" + daemon.log());
}

// A window as long as the time since the epoch has its first boundary at a moment of our choosing.
bool roll_over(const harness::Daemon& daemon, const Client& client, const std::vector<Quota>& quotas) {
  const auto boundary = std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now() + 4s);
  reload(daemon, million_config(fmt::format("{}ms", boundary.time_since_epoch().count()), 5));
  if (client.reserve(quotas.back(), 1)) throw std::runtime_error("the window ended before it was measured");
  std::this_thread::sleep_until(boundary);
  Probe probe(client);
  Clock::duration longest_refusal{};
  const Clock::duration took = timed([&] {
    for (std::uint32_t key = kKeys - 1; key < kKeys; key -= 9973) {
      longest_refusal = std::max(longest_refusal, timed([&] {
                                   while (!client.reserve(quotas[key], 5)) std::this_thread::sleep_for(100us);
                                 }));
    }
    for (std::uint32_t key = 0; key < kKeys; key += 1000) {
      while (client.query(quotas[key]).value().committed != 0) std::this_thread::sleep_for(1ms);
    }
  });
  const bool sound = probe.report("all roll over", took);
  fmt::print("longest wait of an exhausted key for its new window: {:.1f} ms\n", in_ms(longest_refusal));
  return sound;
}

// Opening and rolling over have made checkpoints; this makes sure of one with every quota in it.
bool checkpoint(harness::Daemon& daemon, const Client& client, const std::vector<Quota>& quotas) {
  const auto files = [&] {
    return std::ranges::distance(std::filesystem::directory_iterator(daemon.data_dir() + "/ledger"));
  };
  Probe probe(client);
  const Clock::duration took = timed([&, before = files()] {
    while (files() == before) {
      for (std::uint32_t step = 0; step < kKeys; ++step)
        client.consume(quotas[step * 7919ULL % kKeys], 0).value();
    }
  });
  return probe.report("full load on all keys until a checkpoint", took);
}

}  // namespace

bool measure_million() {
  harness::Daemon daemon(million_config("day", 5));
  std::optional<Client> client = Client::connect(daemon.socket());
  time_one_by_one(*client);
  std::vector<Quota> quotas;
  fmt::print("open and use {} quotas: {:.0f} ms\n", kKeys,
             in_ms(timed([&] { quotas = open_and_exhaust(*client); })));
  Probe probe(*client);
  bool met = probe.report("reload", timed([&] { reload(daemon, million_config("day", 4)); }));
  met &= roll_over(daemon, *client, quotas);
  met &= checkpoint(daemon, *client, quotas);
  if (!client->sync()) throw std::runtime_error("cannot sync");
  fmt::print("idle: {:.1f}% of a core\n", idle_percent_of_a_core(daemon));
  const double peak = bytes_each(daemon, "VmHWM:");
  fmt::print("bytes each: {:.0f} now, {:.0f} at the peak\n", bytes_each(daemon, "VmRSS:"), peak);

  daemon.kill();
  fmt::print("start after SIGKILL: {:.0f} ms\n", in_ms(timed([&] { daemon.start(); })));
  daemon.kill();
  daemon.lose_segment();
  fmt::print("start without the segment: {:.0f} ms\n", in_ms(timed([&] { daemon.start(); })));
  return met && peak < 512;
}

}  // namespace allot::bench
