#pragma once

#include "tests/system/fleet/fixture.hpp"

namespace allot::harness {

inline constexpr std::uint64_t kDollar = 1'000'000;

// Hosts with a shared budget, a quota of their own, and the plans pro and prepaid.
class FleetTenants : public BillingFleetTest {
 protected:
  std::string host_config(const std::string& name, const Words& endpoints, const std::string& more = "",
                          const std::string& of_budget = "") const {
    const std::string rest = R"(
[billing]
budget = 'spend/{tenant}'
roll_up_every = '1s'
[[meter]]
name = 'out'
dimensions = ['model']
[[price]]
meter = 'out'
version = 'v'
unit_price = '0.01'
[[plan]]
name = 'pro'
quotas = [{name = 'seats/{tenant}', limit = 9}, {name = 'spend/{tenant}', limit = '80.00'}]
[[plan]]
name = 'prepaid'
prepaid = true
)";
    const std::string quotas =
        shared_quota("spend/*", "kind = 'budget'\nlimit = '50.00'\nwindow = 'month'\n" + of_budget) +
        "[[quota]]\nname = 'seats/*'\nlimit = 2\n";
    return config(name, quotas, endpoints, billed_by_a(name, relay_to_a_.endpoints()[0]) + rest + more);
  }

  Daemon& host(const std::string& name, const Words& endpoints = shared_members().endpoints(),
               const std::string& more = "") {
    Daemon& daemon = start(host_config(name, endpoints, more));
    EXPECT_TRUE(shows(daemon, R"({"connected": true})"));
    return daemon;
  }

  static testing::AssertionResult has_seats(const Daemon& daemon, int limit) {
    return comes_to([&] { return daemon.ask({"query", "seats/acme"}); },
                    fmt::format(R"({{"limit": {}}})", limit));
  }

  // Buys a dollar's worth at a time until the budget is exhausted, and returns how many it got.
  static std::uint64_t dollars_spent(const Daemon& daemon) {
    std::uint64_t dollars = 0;
    const auto is_exhausted = [&] {
      const Json answer = daemon.ask({"consume", "spend/acme", "out=100", "--dimension", "model=x"});
      dollars += answer.at("status") == "ok" ? 1 : 0;
      return answer.at("status") == "exhausted";
    };
    EXPECT_TRUE(eventually(is_exhausted, 30s));
    return dollars;
  }

  Relay relay_to_a_{std::vector{port_}};
  Relay relay_to_etcd_{shared_members()};
};

}  // namespace allot::harness
