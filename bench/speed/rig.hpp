// A fresh daemon and a client of it, for one run of one case.
#pragma once

#include <allot/allot.hpp>
#include <fstream>

#include "bench/speed/workload.hpp"
#include "tests/system/harness/daemon.hpp"

namespace allot::bench {

inline std::string quota_config(const std::string& name, const std::string& more = "") {
  return "[[quota]]\nname = \"" + name + "\"\nlimit = " + std::to_string(kAmpleLimit) + "\n" + more + "\n";
}

inline std::string three_levels(const std::string& more_for_tenant = "") {
  return quota_config("pool") + quota_config("pool/tenant", more_for_tenant) +
         quota_config("pool/tenant/project");
}

[[gnu::always_inline]] inline void pair_on(const Client& client, const Quota& quota, std::uint64_t index,
                                           const ReserveOptions& options = {}) {
  Result<Hold> hold = client.reserve(quota, kEstimate, options);
  require(hold && hold->commit(used_by(index)), "Allot refused a pair");
}

struct Rig {
  static constexpr std::uint64_t kWarmUp = 300'000;

  explicit Rig(const std::string& config) : daemon(config), client(Client::connect(daemon.socket())) {}

  void sync() const { require(static_cast<bool>(client.sync()), "sync failed"); }

  // The daemon's peak memory, less the pages of the segment that it has touched.
  double daemon_megabytes() {
    std::ifstream status("/proc/" + std::to_string(daemon.process().pid()) + "/status");
    double kilobytes = 0;
    for (std::string field; status >> field;) {
      double value = 0;
      if (field == "VmHWM:" && status >> value) kilobytes += value;
      if (field == "RssShmem:" && status >> value) kilobytes -= value;
    }
    return kilobytes * 1024 / 1e6;
  }

  // Runs `operation` on 0, 1, 2 and so on: first untimed, to touch the segment's pages, then timed up to its
  // sync.
  template <class Operation>
  void measure(benchmark::State& state, std::uint64_t count, Operation operation) const {
    for (std::uint64_t index = 0; index < kWarmUp; ++index) operation(count + index);
    sync();
    const auto position = [this] { return daemon.ask({"status"}).at("position").get<double>(); };
    const double start = position();
    time_operations(state, count, [&] {
      for (std::uint64_t index = 0; index < count; ++index) operation(index);
      sync();
    });
    state.counters["ledger_bytes"] = (position() - start) / static_cast<double>(count);
  }

  harness::Daemon daemon;
  Client client;
};

}  // namespace allot::bench
