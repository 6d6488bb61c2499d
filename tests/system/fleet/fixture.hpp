#pragma once

#include <fmt/core.h>

#include <allot/allot.hpp>
#include <deque>

#include "bench/harness/relay.hpp"
#include "ledger/crypto/digest.hpp"
#include "tests/support/faketime.hpp"
#include "tests/support/matchers.hpp"

namespace allot::harness {

using namespace std::chrono_literals;
using testing::HasSubstr;

inline Members& shared_members() {
  static Members members;
  return members;
}

inline std::string shared_quota(const std::string& name, const std::string& keys) {
  return fmt::format("[[quota]]\nname = '{}'\nscope = 'fleet'\n{}\n", name, keys);
}

// Hosts on the shared cluster, under a prefix that is the test's own.
class FleetTest : public testing::Test {
 protected:
  // `more` follows the keys of [fleet].
  std::string config(const std::string& host, const std::string& quotas, const Words& endpoints,
                     const std::string& more = "") const {
    return "[segment]\nmax_quotas = 256\nmax_holds = 4096\nmax_threads = 32\n" + quotas +
           fleet_section(host, endpoints, prefix_) + timings_ + more;
  }

  // For the hosts of a test in which none is cut off, so that a loaded machine does not pass for an outage.
  void be_patient() { timings_ = "timeout = '20s'\nlease = '60s'\n"; }

  Daemon& start(const std::string& config, const Path& programs = built_programs()) {
    return daemons_.emplace_back(config, programs);
  }

  // Returns once it has joined.
  Daemon& join(const std::string& host, const std::string& quotas,
               const Words& endpoints = shared_members().endpoints(), const std::string& more = "") {
    Daemon& daemon = start(config(host, quotas, endpoints, more));
    EXPECT_TRUE(shows(daemon, R"({"connected": true})"));
    return daemon;
  }

  template <class Ask>
  static testing::AssertionResult comes_to(const Ask& ask, const std::string& members) {
    Json last;
    if (eventually([&] { return testing::Matches(Has(members))(last = ask()); }, 30s))
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << last.dump() << " never had " << members;
  }

  // The fleet's part of `allot status`, and `allot fleet status`.
  static testing::AssertionResult shows(const Daemon& daemon, const std::string& members) {
    return comes_to([&] { return daemon.ask({"status"}).at("fleet"); }, members);
  }
  static testing::AssertionResult lists(const Daemon& daemon, const std::string& members) {
    return comes_to([&] { return daemon.ask({"fleet", "status"}); }, members);
  }

  // Consumes `step` at a time until it has `amount`.
  static testing::AssertionResult spends(const Daemon& daemon, const std::string& name, std::uint64_t amount,
                                         std::uint64_t step = 1, const std::string& domain = "") {
    const Client client = Client::connect({.socket = daemon.socket(), .domain = domain});
    const Quota quota = client.quota(name);
    std::uint64_t spent = 0;
    const auto has_all = [&] {
      while (spent < amount && client.consume(quota, step)) spent += step;
      return spent >= amount;
    };
    if (eventually(has_all, 30s)) return testing::AssertionSuccess();
    return testing::AssertionFailure() << "only " << spent << " of " << amount << " were granted; "
                                       << daemon.ask({"fleet", "status"}).dump();
  }

  // Consumes one at a time until it is refused with `status`, and returns how many it got.
  static std::uint64_t spend_until(const Daemon& daemon, const std::string& name, Status status,
                                   const std::string& domain = "") {
    const Client client = Client::connect({.socket = daemon.socket(), .domain = domain});
    const Quota quota = client.quota(name);
    std::uint64_t spent = 0;
    const auto is_refused = [&] {
      for (;; ++spent) {
        if (const auto result = client.consume(quota, 1); !result) return result.error().status == status;
      }
    };
    EXPECT_TRUE(eventually(is_refused, 30s)) << daemon.ask({"consume", name, "1"});
    return spent;
  }

  // A member of the borrower's share of the first quota, or 0.
  static std::uint64_t share(const Daemon& daemon, const std::string& borrower, const char* member) {
    Json reply;
    EXPECT_TRUE(
        eventually([&] { return !(reply = daemon.ask({"fleet", "status"})).at("quotas").is_null(); }));
    for (const Json& each : reply["quotas"][0]["shares"]) {
      if (each.at("borrower") == borrower) return each.at(member);
    }
    return 0;
  }

  void TearDown() override {
    if (!HasFailure()) return;
    for (const Daemon& daemon : daemons_) std::cerr << daemon.log() << '\n';
  }

  const std::string prefix_ =
      fmt::format("/{}-{}/", testing::UnitTest::GetInstance()->current_test_info()->name(),
                  std::chrono::steady_clock::now().time_since_epoch().count());
  std::string timings_ = "timeout = '400ms'\nlease = '2s'\n";
  std::deque<Daemon> daemons_;
};

// Hosts that send their facts to the host a.
class BillingFleetTest : public FleetTest {
 protected:
  // It follows the keys of [fleet].
  std::string billed_by_a(const std::string& host, const std::string& url,
                          const char* sources = "'*', 'allot:fleet'") const {
    return billing_section("a", url, token_file_, host == "a" ? port_ : 0, sources);
  }

  const TempDir secrets_;
  const std::string token_file_ = secrets_.write("token", "secret\n");
  const int port_ = free_port();
};

// In `folder`: the built programs, with an allotd whose wall clock is as libfaketime reads `time`.
inline void write_programs_at(const TempDir& folder, const std::string& time) {
  write_programs_with_faketime(folder, fmt::format("FAKETIME='{}' TZ=UTC", time));
}

}  // namespace allot::harness
