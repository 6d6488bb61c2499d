// Tables that grow from nothing to a million quotas, a million holds and ten minutes' keys, and a long
// ledger.
#include <thread>
#include <utility>

#include "bench/speed/calls.hpp"
#include "bench/speed/probe.hpp"

namespace allot::bench {
namespace {

constexpr std::uint64_t kKeysInRetention = std::uint64_t{20'000} * 600;

// A daemon whose tables are about to grow, and a client beside the one that fills them.
class Growth {
 public:
  explicit Growth(Deployment deployment, ProbeOptions options = {})
      : daemon_(with_probe(std::move(deployment))), probe_(daemon_.address(), options) {}

  // `fill` adds `count` things to a table, and returns its own longest call.
  Figures measure(std::uint64_t count, const std::function<Clock::duration()>& fill) {
    probe_.take_waits();
    const double bytes_before = daemon_.memory_bytes();
    Clock::duration own_pause{};
    const Clock::duration took = timed([&] { own_pause = fill(); });
    const Waits waits = probe_.take_waits();
    const auto each = [&](double bytes) { return (bytes - bytes_before) / static_cast<double>(count); };
    return {
        {"fill_seconds", in_seconds(took)},           {"own_pause_ms", in_ms(own_pause)},
        {"other_pause_ms", in_ms(waits.call)},        {"expiry_lag_ms", in_ms(waits.expiry)},
        {"bytes_each", each(daemon_.memory_bytes())}, {"peak_bytes_each", each(daemon_.peak_memory_bytes())},
        {"memory_mb", daemon_.memory_bytes() / 1e6}};
  }
  [[nodiscard]] Address address() const { return daemon_.address(); }

 private:
  static Deployment with_probe(Deployment deployment) {
    deployment.config += Probe::config();
    return deployment;
  }

  Allotd daemon_;
  Probe probe_;
};

// Runs `call` on each number below `count`, and returns the longest that one took.
template <class Call>
Clock::duration longest_of(std::uint64_t count, Call call) {
  Clock::duration longest{};
  std::uint64_t done = 0;
  try {
    for (Clock::time_point before = Clock::now(); done < count; ++done) {
      call(done);
      const Clock::time_point after = Clock::now();
      longest = std::max(longest, after - std::exchange(before, after));
    }
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(error.what() +
                             (" after " + std::to_string(done) + " of " + std::to_string(count)));
  }
  return longest;
}

Figures run_and_sync(Caller& caller, Draws draws) {
  return rate_of(draws.size(), timed([&] {
                   caller.run(draws);
                   caller.sync();
                 }));
}

struct TokensCall {
  TokensCall(const Client& client, std::uint32_t tenants, Clock::duration* longest_wait)
      : quotas(open_tenants(client, "tokens", "", tenants, longest_wait)) {}
  Result<Hold> reserve(const Client& client, const Draw& draw) const {
    return client.reserve(quotas[draw.tenant], kEstimate);
  }
  static Outcome commit(Hold& hold, std::uint64_t used) { return hold.commit(used); }

  std::vector<Quota> quotas;
};

Figures many_quotas(std::uint64_t count) {
  const auto tenants = static_cast<std::uint32_t>(std::max<std::uint64_t>(count, kTenants));
  Growth growth({.config = gateway_deployment().config, .quotas = tenants});
  std::optional<Overlapping<TokensCall>> caller;
  Figures figures = growth.measure(tenants, [&] {
    Clock::duration longest{};
    caller.emplace(growth.address(), tenants, &longest).sync();
    return longest;
  });
  figures.merge(run_and_sync(*caller, draw_calls(scaled(kCalls), 1, tenants)));
  return figures;
}

Figures many_holds(std::uint64_t count) {
  Deployment deployment = gateway_deployment();
  deployment.holds = count;
  Growth growth(deployment);
  const Client client = connect(growth.address());
  GatewayCall call(client, {.options = {.ttl = std::chrono::hours(1)}});
  const std::vector<Draw> draws = draw_calls(count + scaled(kCalls), 1);
  std::vector<std::optional<Hold>> holds(count);
  Figures figures = growth.measure(count, [&] {
    const Clock::duration longest = longest_of(
        count, [&](std::uint64_t index) { holds[index] = granted(call.reserve(client, draws[index])); });
    expect(client.sync().status());
    return longest;
  });
  const Clock::duration took = timed([&] {
    for (std::size_t oldest = 0; const Draw& draw : Draws(draws).subspan(count)) {
      expect(call.commit(*holds[oldest], draw.used).status());
      holds[oldest] = granted(call.reserve(client, draw));
      if (++oldest == count) oldest = 0;
    }
    expect(client.sync().status());
  });
  figures.merge(rate_of(scaled(kCalls), took));
  return figures;
}

// As fast as one client can, so that none is forgotten before the last is made.
Figures many_keys(std::uint64_t count) {
  Deployment deployment = gateway_deployment();
  deployment.keys = count + count / 4;  // some are the probe's
  Growth growth(deployment, {.keyed = true});
  Overlapping<GatewayCall> caller(growth.address(), Variant{.keyed = true});
  const std::vector<Draw> draws = draw_calls(count, 1);
  Figures figures = growth.measure(count, [&] {
    const Clock::time_point deadline = Clock::now() + std::chrono::minutes(10);
    const Clock::duration longest = longest_of(count, [&](std::uint64_t index) {
      caller.run(Draws(draws).subspan(index, 1));
      require(index % 1024 != 0 || Clock::now() < deadline, "fewer than 20,000 calls a second");
    });
    caller.sync();
    return longest;
  });
  RequestKey key;
  for (std::uint32_t index = 0; index < count; index += 997) {
    require(
        caller.client().find(caller.call().tokens(draws[index].tenant), key(kInFlight + index)).has_value(),
        "a key was forgotten");
  }
  figures["seconds"] = figures.extract("fill_seconds").mapped();
  figures["per_second"] = static_cast<double>(count) / figures["seconds"];
  return figures;
}

Figures long_history(std::uint64_t calls) {
  Allotd daemon(gateway_deployment());
  Overlapping<GatewayCall> caller(daemon.address());
  const std::vector<Draw> draws = draw_calls(scaled(kCalls), 1);
  for (std::uint64_t done = 0; done < calls; done += draws.size()) caller.run(draws);
  caller.sync();
  Figures figures = run_and_sync(caller, draws);
  figures["memory_mb"] = daemon.peak_memory_bytes() / 1e6;
  figures["restart_ms"] = daemon.restart_ms(true);
  return figures;
}

// Holds are taken as fast as one client can, so they fall due as fast.
Figures many_expiries() {
  const std::uint64_t count = scaled(1'000'000);
  const Allotd daemon({.config = quota_entry("pool"), .holds = count});
  const Client client = connect(daemon.address());
  const Quota pool = client.quota("pool");
  const Clock::time_point start = Clock::now();
  longest_of(count, [&](std::uint64_t) {
    granted(client.reserve(pool, 1, {.ttl = std::chrono::seconds(1)})).detach();
  });
  while (granted(client.query(pool)).reserved != 0) {
    require(Clock::now() - start < std::chrono::minutes(1), "holds did not expire");
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return {{"seconds", in_seconds(Clock::now() - start)}, {"expiry_lag_ms", daemon.status("reclaim_lag_ms")}};
}

void add_two_sizes(const std::string& name, Figures (*run)(std::uint64_t), std::uint64_t large) {
  add_case(name + "/small", [=] { return run(scaled(large / 10)); });
  add_case(name + "/large", [=] { return run(scaled(large)); });
}

}  // namespace

void add_growth_cases() {
  add_two_sizes("scale/quotas", many_quotas, 1'000'000);
  add_two_sizes("scale/holds", many_holds, 1'000'000);
  add_two_sizes("scale/keys", many_keys, kKeysInRetention);
  add_two_sizes("scale/history", long_history, 40'000'000);
  add_case("scale/expiry", many_expiries);
}

}  // namespace allot::bench
