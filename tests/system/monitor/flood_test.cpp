#include "tests/system/monitor/fixture.hpp"

namespace allot::harness {
namespace {

// Returns how many more names it opened.
int flood(const Client& client, int first) {
  for (int name = first;; ++name) {
    const Status status = client.consume(client.quota(fmt::format("many/{}", name)), 1).status();
    if (status == Status::ok) continue;
    EXPECT_EQ(status, Status::table_full);
    return name - first;
  }
}

TEST(FloodOfNames, IsRefusedAloneAndIsForetoldByTheLogAndTheMetrics) {
  Daemon daemon(watched_config("[segment]\njournal_size = '1MiB'\nmax_memory = '5MiB'\n"));
  const Client client = connect_to(daemon);
  const std::string url = address_of(daemon);
  // What AllotTableNearlyFull watches.
  const auto fullness = [&] {
    const std::map<std::string, double> series = scrape(url);
    return series.at("allot_quotas") / series.at("allot_max_quotas");
  };
  int names = 0;
  while (fullness() <= 0.82) {
    for (const int next_look = names + 100; names < next_look; ++names)
      ASSERT_TRUE(spend(client, fmt::format("many/{}", names), 1));
  }
  EXPECT_TRUE(eventually([&] { return daemon.log().find("raise max_memory") != std::string::npos; }));

  const int more = flood(client, names);
  EXPECT_GT(more, names / 20) << "the warning came too late";
  names += more;
  EXPECT_LE(scrape(url).at("allot_memory_bytes"), 5 << 20);
  EXPECT_TRUE(spend(client, "many/0", 1));

  // A restart must not give the flood another share.
  for (int restarts = 0; restarts < 2; ++restarts) {
    daemon.restart();
    EXPECT_EQ(flood(client, names), 0);
  }
  for (int tenant = 0; tenant < names / 50; ++tenant)
    ASSERT_TRUE(spend(client, fmt::format("tokens/{}", tenant), 1)) << tenant;
}

}  // namespace
}  // namespace allot::harness
