// Measures metering end to end. The producers share the machine with the daemon.
#include "bench/metering/rig.hpp"

#include <fmt/core.h>
#include <allot/allot.hpp>

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>

namespace allot::bench {
namespace {

constexpr std::uint64_t kMillion = 1'000'000;
constexpr unsigned kTenants = 10;

// Runs `work` on each of several connections, until it returns false.
std::vector<std::future<void>> produce(const Rig& rig, unsigned connections,
                                       const std::function<bool(httplib::Client&)>& work) {
  std::vector<std::future<void>> producers(connections);
  for (auto& producer : producers) {
    producer = std::async(std::launch::async, [&rig, work] {
      for (httplib::Client client = rig.connect(); work(client);) {
      }
    });
  }
  return producers;
}

void ask(const Rig& rig, const std::string& path, bool post) {
  const httplib::Result result = post ? rig.connect().Post(path) : rig.connect().Get(path);
  if (!result || result->status != 200)
    throw std::runtime_error(path + " failed: " + (result ? result->body : ""));
}

// Events a second, until the last of them is on an invoice too.
double ingest(const Rig& rig, std::uint64_t first, std::uint64_t events, unsigned tenants,
              const char* expected = "accepted") {
  const Stopwatch watch;
  std::atomic<std::uint64_t> next = first / kBatchEvents;
  for (auto& producer : produce(rig, 4, [&](httplib::Client& client) {
         const std::uint64_t number = next++;
         if (number >= (first + events) / kBatchEvents) return false;
         if (post_batch(client, make_batch(number, kBatchEvents, "t", tenants), kBatchEvents, expected) !=
             200)
           throw std::runtime_error("busy");
         return true;
       })) {
    producer.get();
  }
  ask(rig, "/v1/tenants/t0/invoices/2024-09", false);
  return static_cast<double>(events) / watch.seconds();
}

void measure_ingest(std::uint64_t stored, unsigned tenants, bool encrypted) {
  Rig rig(encrypted);
  fmt::print("{} tenants, {}\nfirst million: {:.0f} events/s\n", tenants,
             encrypted ? "encrypted" : "not encrypted", ingest(rig, 0, kMillion, tenants));
  if (stored > kMillion) ingest(rig, kMillion, stored - kMillion, tenants);
  fmt::print("a million more, with {} stored: {:.0f} events/s\n", stored,
             ingest(rig, stored, kMillion, tenants));
  fmt::print("the first million again, all duplicates: {:.0f} events/s\n",
             ingest(rig, 0, kMillion, tenants, "duplicate"));
  const Stopwatch closing;
  ask(rig, "/v1/tenants/t0/invoices/2024-09/close", true);
  fmt::print("close an invoice of {} events: {:.2f} s\n", (stored + kMillion) / tenants, closing.seconds());
  fmt::print("peak resident memory: {:.0f} MB; on disk: {:.0f} MB\n", rig.peak_megabytes(),
             rig.data_megabytes());
  const Stopwatch restarting;
  rig.restart();
  fmt::print("restart: {:.2f} s\n", restarting.seconds());
}

// Sends one event at a time, with a pause after each, and adds each latency in milliseconds.
void probe(const Rig& rig, std::uint64_t first, std::vector<double>& latencies) {
  httplib::Client client = rig.connect();
  for (std::uint64_t seed = first; seed < first + 500; ++seed) {
    const std::string event = make_batch(seed, 1, "quiet", 1);
    const Stopwatch watch;
    if (post_batch(client, event, 1) != 200) throw std::runtime_error("the quiet tenant was refused");
    latencies.push_back(watch.seconds() * 1000);
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

double percentile(std::vector<double> values, std::size_t percent) {
  std::ranges::sort(values);
  return values[values.size() * percent / 100];
}

// Quiet and flooded rounds alternate, so that both see the same machine. The flood sends as fast as it is
// answered, and waits only a tenth of any Retry-After.
void measure_isolation() {
  const Rig rig(false);
  std::vector<double> alone, flooded;
  std::atomic<std::uint64_t> next = 0, refused = 0;
  double flood_seconds = 0;
  for (std::uint64_t round = 0; round < 6; ++round) {
    probe(rig, round * 1000, alone);
    std::atomic<bool> flooding = true;
    const Stopwatch watch;
    auto flood = produce(rig, 24, [&](httplib::Client& client) {
      if (post_batch(client, make_batch(next++, kBatchEvents, "loud", 1), kBatchEvents) == 429) {
        ++refused;
        std::this_thread::sleep_for(std::chrono::milliseconds(100));
      }
      return flooding.load();
    });
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    probe(rig, round * 1000 + 500, flooded);
    flooding = false;
    for (auto& producer : flood) producer.get();
    flood_seconds += watch.seconds();
    ask(rig, "/v1/tenants/loud0/invoices/2024-09", false);
  }
  fmt::print("quiet tenant alone: p50 {:.2f} ms, p99 {:.2f} ms\n", percentile(alone, 50),
             percentile(alone, 99));
  fmt::print("beside a flood: p50 {:.2f} ms, p99 {:.2f} ms, {:.1f} times\n", percentile(flooded, 50),
             percentile(flooded, 99), percentile(flooded, 99) / percentile(alone, 99));
  fmt::print("the flood: {:.0f} events/s taken; {} of {} batches got 429\n",
             static_cast<double>((next - refused) * kBatchEvents) / flood_seconds, refused.load(),
             next.load());
}

void report_reserves(const Rig& rig, const char* title) {
  const Client client = Client::connect(rig.socket());
  const Quota quota = client.quota("tokens/t0");
  const auto thread_seconds = [] {
    timespec used{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return static_cast<double>(used.tv_sec) + static_cast<double>(used.tv_nsec) / 1e9;
  };
  const double cpu_before = thread_seconds();
  const Stopwatch watch;
  double pairs = 0;
  for (; watch.seconds() < 3; pairs += 1000) {
    for (int i = 0; i < 1000; ++i) {
      if (!client.reserve(quota, 1).value().commit()) throw std::runtime_error("a commit failed");
    }
  }
  const double cpu = thread_seconds() - cpu_before;
  fmt::print("reserve and commit, {}: {:.2f} M/s on {:.0f}% of a core, {:.0f} ns of CPU a pair\n", title,
             pairs / watch.seconds() / 1e6, 100 * cpu / watch.seconds(), cpu / pairs * 1e9);
}

void measure_reserve() {
  const Rig rig(false);
  std::this_thread::sleep_for(std::chrono::seconds(1));
  const double cpu_before = rig.cpu_seconds();
  std::this_thread::sleep_for(std::chrono::seconds(3));
  fmt::print("idle daemon: {:.2f}% of a core\n", (rig.cpu_seconds() - cpu_before) / 3 * 100);
  report_reserves(rig, "alone");
  std::atomic<bool> running = true;
  std::atomic<std::uint64_t> next = 0;
  auto producers = produce(rig, 4, [&](httplib::Client& client) {
    post_batch(client, make_batch(next++, kBatchEvents, "t", kTenants), kBatchEvents);
    return running.load();
  });
  report_reserves(rig, "beside ingest to the same quota");
  running = false;
  for (auto& producer : producers) producer.get();
  fmt::print("ingest meanwhile: {} events/s\n", next * kBatchEvents / 3);
}

int run(const std::vector<std::string>& words) {
  const auto wants = [&](const char* word) { return std::ranges::find(words, word) != words.end(); };
  const auto number = [&](const char* flag, std::uint64_t usual) {
    const auto found = std::ranges::find(words, flag);
    return found == words.end() ? usual : std::stoull(words.at(found - words.begin() + 1));
  };
  const std::uint64_t stored = std::max<std::uint64_t>(number("--millions", 10), 1) * kMillion;
  if (wants("ingest"))
    measure_ingest(stored, static_cast<unsigned>(number("--tenants", kTenants)), wants("--encrypted"));
  if (wants("isolation")) measure_isolation();
  if (wants("reserve")) measure_reserve();
  if (wants("sqlite")) run_sqlite_baseline(stored);
  if (wants("ingest") || wants("isolation") || wants("reserve") || wants("sqlite")) return 0;
  fmt::print(stderr,
             "Usage: allot_bench_metering [ingest] [isolation] [reserve] [sqlite] [--millions N] [--tenants "
             "N] [--encrypted]\n");
  return 2;
}

}  // namespace
}  // namespace allot::bench

int main(int argc, char** argv) try {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  return allot::bench::run({argv + 1, argv + argc});
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
