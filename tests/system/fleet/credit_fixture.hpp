#pragma once

#include <absl/strings/str_replace.h>

#include <set>

#include "daemon/fleet/records.hpp"
#include "tests/system/fleet/fixture.hpp"

namespace allot::harness::credit {

inline constexpr std::uint64_t kDollar = 1'000'000;
inline constexpr const char* kFirstUnitBringsAFee =
    "[[price]]\nmeter = 'out'\nversion = 'v'\nmodel = 'graduated'\n"
    "tiers = [{unit_price = '0.01', flat_fee = '5'}]\n";
inline constexpr const char* kPlain = "[[price]]\nmeter = 'out'\nversion = 'v'\nunit_price = '0.01'\n";
inline constexpr const char* kBusiness = R"(
[billing]
budget = 'spend/{tenant}'
roll_up_every = '1s'
[[meter]]
name = 'out'
[[plan]]
name = 'prepaid'
prepaid = true
)";

inline std::string budget(const std::string& placed) {
  return "[[quota]]\nname = 'spend/*'\nkind = 'budget'\nlimit = '50.00'\nwindow = 'month'\n" + placed + "\n";
}

inline std::string event_on(const std::string& day, int quantity, const std::string& tenant = "acme") {
  return fmt::format(R"({{"specversion":"1.0","id":"1","source":"s","type":"out","subject":"{}",)"
                     R"("time":"2025-{}T00:00:00Z","data":{{"quantity":{}}}}})",
                     tenant, day, quantity);
}

class FleetCredit : public BillingFleetTest {
 protected:
  std::string host_config(const std::string& name, const std::string& sold,
                          const std::string& placed = "scope = 'fleet'") const {
    return config(name, budget(placed),
                  relayed_.contains(name) ? to_etcd_.endpoints() : shared_members().endpoints(),
                  billed_by_a(name, fmt::format("http://{}:{}", own_address(), port_)) + kBusiness + sold);
  }

  // Another host's usage then stays there, unless something makes it send that.
  std::string slow_config(const std::string& name, const std::string& sold) const {
    return absl::StrReplaceAll(host_config(name, sold), {{"roll_up_every = '1s'", ""}});
  }

  Daemon& host(const std::string& name, const std::string& sold, const Path& programs = built_programs()) {
    Daemon& daemon = start(host_config(name, sold), programs);
    EXPECT_TRUE(shows(daemon, R"({"connected": true})"));
    return daemon;
  }

  std::string with_renamed_budget(const std::string& name) const {
    return absl::StrReplaceAll(host_config(name, kPlain), {{"'spend/", "'cost/"}});
  }

  // On a loaded machine, etcd may miss a timeout.
  static void changes(const Daemon& daemon, const Words& command) {
    ASSERT_TRUE(comes_to([&] { return daemon.ask(command); }, R"({"status": "ok"})"));
  }

  static void sign_up(const Daemon& daemon, const std::string& tenant, const std::string& dollars) {
    changes(daemon, {"tenant", "set", tenant, "--plan", "prepaid"});
    changes(daemon, {"credit", "add", tenant, dollars, "--key", "first"});
  }

  // On a host other than a, it is what the balance leaves after all that the pool has heard of.
  static testing::AssertionResult has_credit(const Daemon& daemon, const std::string& tenant,
                                             const std::string& dollars) {
    return comes_to([&] { return daemon.ask({"tenant", "show", tenant}); },
                    fmt::format(R"({{"credit": "{}"}})", dollars));
  }

  // With included usage.
  static testing::AssertionResult may_spend(const Daemon& daemon, std::uint64_t dollars) {
    return comes_to([&] { return daemon.ask({"explain", "spend/acme", "1"}); },
                    fmt::format(R"({{"levels": [{{"credit": {}}}]}})", dollars * kDollar));
  }

  static std::string hold(const Daemon& daemon, const std::string& usage) {
    Json held;
    EXPECT_TRUE(comes_to([&] { return held = daemon.ask({"reserve", "spend/acme", usage, "--ttl", "1h"}); },
                         R"({"status": "ok"})"));
    return held.value("id", "");
  }

  // Of 10.00, 5.00 is withheld for the fee. `meanwhile` runs before a dollar's commit on a brings that fee.
  static void bring_the_fee(const Daemon& a, const Daemon& b, const std::function<void()>& meanwhile) {
    sign_up(b, "acme", "10");
    ASSERT_TRUE(has_credit(b, "acme", "5.00"));
    const std::string id = hold(a, "out=100");
    meanwhile();
    ASSERT_THAT(a.ask({"commit", id, "out=100"}), Has(R"({"status": "ok"})"));
    ASSERT_TRUE(comes_to([&] { return a.ask({"query", "spend/acme"}); }, R"({"committed": 6000000})"));
  }

  // Takes a dollar at a time, and goes on trying for a while once it has `expected`.
  static std::uint64_t dollars_granted(const Daemon& daemon, std::uint64_t expected) {
    const Client client = Client::connect(daemon.socket());
    const Quota budget = client.quota("spend/acme");
    std::uint64_t got = 0;
    const auto take = [&] {
      while (client.consume(budget, kDollar)) ++got;
      return got;
    };
    std::ignore = eventually([&] { return take() >= expected; }, 30s);
    for (const auto end = std::chrono::steady_clock::now() + 1s; std::chrono::steady_clock::now() < end;
         std::this_thread::sleep_for(10ms))
      take();
    return got;
  }

  static std::string stored(const std::string& key) {
    std::string value;
    EXPECT_TRUE(eventually(
        [&] { return !(value = shared_members().control({"get", key, "--print-value-only"}).out).empty(); }));
    return value.substr(0, value.size() - 1);
  }

  static void store(const std::string& key, const std::string& value) {
    EXPECT_TRUE(eventually([&] { return shared_members().control({"put", key, value}).out == "OK\n"; }));
  }

  fleet::PoolRecord pool() const { return fleet::decode<fleet::PoolRecord>(stored(pool_key_), pool_key_); }

  bool pool_comes_to(std::optional<std::uint64_t> credit) const {
    return eventually([&] { return pool().pool.terms.credit == credit; }, 30s);
  }

  // libfaketime clears its shared memory only at an exit.
  void TearDown() override {
    BillingFleetTest::TearDown();
    for (Daemon* daemon : with_clocks_) daemon->stop();
  }

  Daemon& host_at(const std::string& time, const std::string& name, const std::string& sold) {
    write_programs_at(programs_, "@" + time);
    return *with_clocks_.emplace_back(&host(name, sold, programs_.path()));
  }

  void restart_at(const std::string& time, Daemon& daemon) const {
    write_programs_at(programs_, "@" + time);
    daemon.restart();
  }

  void stop_for_good(Daemon& daemon) {
    std::erase(with_clocks_, &daemon);
    daemon.stop();
  }

  const std::string pool_key_ = prefix_ + "pools/spend/acme";
  const std::string balance_key_ = prefix_ + "tenants/acme/balance";
  Relay to_etcd_{shared_members()};
  std::set<std::string> relayed_{"a"};
  const TempDir programs_;
  std::vector<Daemon*> with_clocks_;
};

}  // namespace allot::harness::credit
