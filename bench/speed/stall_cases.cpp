// What a client feels while the daemon goes through a million quotas, and what the daemon costs at rest.
#include <thread>

#include "bench/speed/calls.hpp"
#include "bench/speed/probe.hpp"

namespace allot::bench {
namespace {

// For work that the daemon goes on with in the background.
constexpr std::chrono::seconds kAftermath(2);

std::string tenants_config(const std::string& window, std::uint64_t limit) {
  return Probe::config() + quota_entry("tokens/*", "window = '" + window + "'", limit);
}

double idle_percent(const Allotd& daemon) {
  const double before = cpu_seconds(daemon.pid());
  const Clock::duration took = timed([] { std::this_thread::sleep_for(std::chrono::seconds(2)); });
  return 100 * (cpu_seconds(daemon.pid()) - before) / in_seconds(took);
}

class Stalls {
 public:
  Figures measure() {
    const Clock::time_point start = Clock::now();
    probe_.emplace(daemon_.address(), ProbeOptions{.syncs = true});
    const Client client = connect(daemon_.address());
    const std::vector<Quota> quotas = open_tenants(client, "tokens", "", tenants_);
    for (const Quota& quota : quotas) granted(client.consume(quota, 1));
    expect(client.sync().status());
    std::this_thread::sleep_for(kAftermath);

    observe("quiet", [] {});
    observe("reload", [&] { daemon_.reload(tenants_config("day", kTokenLimit - 1)); });
    require(granted(client.query(quotas.back())).limit == kTokenLimit - 1, "the reload changed nothing");
    turn_windows(client, quotas);
    observe("checkpoint", [&] { fill_a_file(client, quotas); });

    probe_.reset();
    expect(client.sync().status());
    figures_["idle_percent"] = idle_percent(daemon_);
    figures_["restart_ms"] = daemon_.restart_ms(true);
    figures_["rebuild_ms"] = daemon_.restart_ms(false);
    figures_["seconds"] = in_seconds(Clock::now() - start);
    return figures_;
  }

 private:
  void observe(const std::string& name, const std::function<void()>& work) {
    probe_->take_waits();
    work();
    std::this_thread::sleep_for(kAftermath);
    const Waits waits = probe_->take_waits();
    figures_[name + "_pause_ms"] = in_ms(waits.call);
    figures_[name + "_expiry_lag_ms"] = in_ms(waits.expiry);
    figures_[name + "_sync_ms"] = in_ms(waits.sync);
  }

  // A window as long as the time since the epoch has its first boundary at a moment of our choosing.
  void turn_windows(const Client& client, const std::vector<Quota>& quotas) {
    using std::chrono::system_clock;
    const auto boundary = std::chrono::floor<std::chrono::milliseconds>(system_clock::now() + 2 * kAftermath);
    daemon_.reload(tenants_config(std::to_string(boundary.time_since_epoch().count()) + "ms", kTokenLimit));
    std::this_thread::sleep_until(boundary - std::chrono::milliseconds(300));
    observe("turn", [&] {
      require(granted(client.query(quotas.back())).committed == 1, "the window ended before it was measured");
      std::this_thread::sleep_until(boundary);
      for (std::size_t tenant = 0; tenant < quotas.size(); tenant += 997) {
        while (granted(client.query(quotas[tenant])).committed != 0) {
          require(system_clock::now() - boundary < std::chrono::seconds(30), "a window did not turn");
          std::this_thread::sleep_for(std::chrono::milliseconds(1));
        }
      }
    });
  }

  // A new file begins with a checkpoint. The naps keep a backlog of calls from passing for a stall.
  void fill_a_file(const Client& client, const std::vector<Quota>& quotas) const {
    const std::size_t files = daemon_.ledger_files();
    const Clock::time_point deadline = Clock::now() + std::chrono::minutes(3);
    const std::vector<Draw> draws = draw_calls(kCalls, 1);
    for (std::uint64_t call = 0; daemon_.ledger_files() == files;) {
      require(Clock::now() < deadline, "the ledger began no new file");
      for (const std::uint64_t end = call + 1000; call < end; ++call)
        granted(client.consume(quotas[call * 7919 % quotas.size()], draws[call % draws.size()].used));
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }

  std::uint32_t tenants_ = static_cast<std::uint32_t>(scaled(1'000'000));
  Allotd daemon_{{.config = tenants_config("day", kTokenLimit), .quotas = tenants_}};
  std::optional<Probe> probe_;
  Figures figures_;
};

Figures idleness() {
  const Allotd daemon(gateway_deployment());
  const Client client = connect(daemon.address());
  const Hold hold = granted(client.reserve(client.quota("tokens/idle"), 1));
  expect(client.sync().status());
  Figures figures{{"memory_mb", daemon.memory_bytes() / 1e6}};
  figures["seconds"] = in_seconds(timed([&] { figures["idle_percent"] = idle_percent(daemon); }));
  return figures;
}

}  // namespace

void add_stall_cases() {
  add_case("scale/stalls", [] { return Stalls().measure(); });
  add_case("scale/idle", idleness);
}

}  // namespace allot::bench
