#include <csignal>
#include <thread>

#include "bench/harness/client.hpp"
#include "tests/support/matchers.hpp"

namespace allot::harness {
namespace {

using namespace std::chrono_literals;

const char* const kOneSlot = "[[quota]]\nname = 'jobs'\nkind = 'concurrency'\nlimit = 1\n";

bool queue_reaches(const Client& client, std::uint32_t length) {
  return eventually([&] { return client.query(client.quota("jobs")).value().queue_length == length; });
}

TEST(Waiting, TheWaiterIsNextThoughTheHolderAsksAgainAndADeadOneLosesItsPlace) {
  const Daemon daemon(kOneSlot);
  const Client client = connect_to(daemon);
  const Quota jobs = client.quota("jobs");
  Hold hold = client.reserve(jobs, 1, {.ttl = 1h}).value();
  Process doomed(daemon.command({"reserve", "jobs", "1", "--wait", "60s"}));
  ASSERT_TRUE(queue_reaches(client, 1));
  Process patient(daemon.command({"reserve", "jobs", "1", "--wait", "60s"}));
  ASSERT_TRUE(queue_reaches(client, 2));
  EXPECT_EQ(client.reserve(jobs, 1).error().queue_position, 3);
  doomed.signal(SIGKILL);
  ASSERT_TRUE(queue_reaches(client, 1));
  ASSERT_TRUE(hold.release());
  EXPECT_EQ(client.reserve(jobs, 1).status(), Status::exhausted);
  EXPECT_EQ(patient.wait().code, 0);
}

TEST(Waiting, ATimeoutIsARefusalAndLeavesTheQueue) {
  const Daemon daemon(kOneSlot);
  const Client client = connect_to(daemon);
  const Quota jobs = client.quota("jobs");
  const Hold hold = client.reserve(jobs, 1, {.ttl = 1h}).value();
  const Result<Hold> refused = client.reserve(jobs, 1, {.wait = 100ms});
  ASSERT_EQ(refused.status(), Status::exhausted);
  EXPECT_EQ(refused.error().quota.view(), "jobs");
  EXPECT_TRUE(queue_reaches(client, 0));
  EXPECT_EQ(client.reserve(jobs, 2, {.wait = 1h}).status(), Status::never_fits);
}

TEST(Waiting, AStopRequestEndsItAtOnce) {
  const Daemon daemon(kOneSlot);
  const Client client = connect_to(daemon);
  const Quota jobs = client.quota("jobs");
  const Hold hold = client.reserve(jobs, 1, {.ttl = 1h}).value();
  const std::jthread waiter([&](const std::stop_token& stop) {
    EXPECT_EQ(client.reserve(jobs, 1, {.wait = 1h, .stop = &stop}).status(), Status::exhausted);
  });
  EXPECT_TRUE(queue_reaches(client, 1));
}

TEST(Waiting, GoesOnThroughACrashAndANewSegment) {
  Daemon daemon(kOneSlot);
  const Client client = connect_to(daemon);
  Hold hold = client.reserve(client.quota("jobs"), 1, {.ttl = 1h}).value();
  Process patient(daemon.command({"reserve", "jobs", "1", "--wait", "60s"}));
  ASSERT_TRUE(queue_reaches(client, 1));
  daemon.kill();
  daemon.start();
  daemon.write_config(std::string(kOneSlot) + "[segment]\nmax_quotas = 100\n");
  daemon.ask({"reload"});
  ASSERT_TRUE(eventually([&] { return daemon.ask({"status"}).at("rebuilds") == 1; }));
  ASSERT_TRUE(queue_reaches(client, 1));
  ASSERT_TRUE(hold.release());
  EXPECT_EQ(patient.wait().code, 0);
}

}  // namespace
}  // namespace allot::harness
