// What keeps the series and the history bounded.
#include "bench/harness/process.hpp"
#include "daemon/monitor/sampling/observer.hpp"

#include <gmock/gmock.h>

namespace allot::monitor {
namespace {

using testing::ElementsAre;

// The urgency of each index; a negative one has been evicted.
std::vector<std::uint32_t> choose(Watchlist& list, std::size_t places, const std::vector<double>& urgencies,
                                  int second = 0) {
  list.begin(places);
  for (std::uint32_t i = 0; i < urgencies.size(); ++i) {
    if (urgencies[i] >= 0) list.offer({i, 7}, urgencies[i]);
  }
  list.settle(std::chrono::steady_clock::time_point(std::chrono::seconds(second)));
  std::vector<std::uint32_t> chosen;
  for (const QuotaId id : list.ids()) chosen.push_back(id.index);
  return chosen;
}

TEST(Watchlist, KeepsAQuotaUntilAMuchFullerOneComesOrItIsEvicted) {
  Watchlist list;
  EXPECT_THAT(choose(list, 2, {0.5, 0.1, 0.6}), ElementsAre(0, 2));
  EXPECT_THAT(choose(list, 2, {0.5, 0.55, 0.6}), ElementsAre(0, 2));
  EXPECT_THAT(choose(list, 2, {0.5, 0.9, 0.6}), ElementsAre(1, 2));
  EXPECT_THAT(choose(list, 2, {0.5, -1, 0.6}), ElementsAre(0, 2));
  EXPECT_THAT(choose(list, 1, {0.5, 0.1, 0.6}), ElementsAre(2));
  EXPECT_THAT(choose(list, 0, {0.5, 0.1, 0.6}), ElementsAre());
}

TEST(Watchlist, RationsChangesOfPlaceButNotForANamedQuota) {
  const double named = Watchlist::urgency({.pattern = Slice::kNamed, .depth = 7}, false);
  Watchlist list;
  EXPECT_THAT(choose(list, 3, {0.1, 0.2, 0.3}), ElementsAre(0, 1, 2));
  EXPECT_THAT(choose(list, 3, {0.1, 0.2, 0.3, 1, 0.9}), ElementsAre(1, 2, 3));
  EXPECT_THAT(choose(list, 3, {0.1, 0.2, 0.3, 1, 0.9, named}, 59), ElementsAre(2, 3, 5));
  EXPECT_THAT(choose(list, 3, {0.1, 0.2, 0.3, 1, 0.9, named}, 60), ElementsAre(3, 4, 5));
}

TEST(Statistics, ShowsOnlyWholeWalksAndRestsBetweenThem) {
  const harness::TempDir segments("/dev/shm");
  const harness::TempDir data;
  std::string toml = "segment = {directory = '" + segments.path().string() + "'}\n";
  for (int i = 0; i < 1500; ++i) toml += "[[quota]]\nlimit = 1\nname = 'q" + std::to_string(i) + "'\n";
  core::Core core(data.path(), std::make_shared<const config::Config>(config::parse(toml, "test")), [] {});
  Statistics statistics;
  for (const auto& [rest_s, under_way, quotas] :
       {std::tuple{0, true, 0}, {1, false, 1500}, {1, false, 1500}, {0, true, 1500}, {0, false, 1500}}) {
    statistics.advance(core, std::chrono::seconds(rest_s), 1);
    EXPECT_EQ(statistics.under_way(), under_way);
    EXPECT_EQ(statistics.quotas(), quotas);
  }
  EXPECT_EQ(statistics.watched().size(), 500);
}

TEST(Observer, ReadsAnEngineAgainAfterGivingUpOnItOnce) {
  const harness::TempDir segments("/dev/shm");
  const harness::TempDir data;
  const std::string toml = "segment = {directory = '" + segments.path().string() + "'}";
  server::Dispatcher dispatcher;
  core::Core core(data.path(), std::make_shared<const config::Config>(config::parse(toml, "test")), [] {});
  server::MeteringModule metering(dispatcher, core, data.path());
  Observer observer({{.core = core, .metering = metering}}, [] { return Json::object(); });
  const auto has_figures = [&] {
    const auto seen = std::make_shared<std::promise<bool>>();
    std::future<bool> answer = seen->get_future();
    return observer.show([seen](const Views& views) { seen->set_value(!views[0].vitals.is_null()); }) &&
           answer.get();
  };
  std::promise<void> let_go;
  core.post([held = let_go.get_future().share()](engine::Engine&) { held.wait(); });
  EXPECT_FALSE(has_figures());
  let_go.set_value();
  EXPECT_TRUE(harness::eventually(has_figures));
}

TEST(Trace, StaysOfOneSizeAndKeepsAnOldSpike) {
  Trace trace;
  for (int i = 0; i < 20'000; ++i) trace.add(i == 15'000 ? 9 : i % 2 == 0 ? 1 : NAN);
  EXPECT_THAT(trace.points(Trace::Range::recent),
              testing::AllOf(testing::SizeIs(Trace::kPoints), testing::Contains(9).Times(0)));
  EXPECT_THAT(trace.points(Trace::Range::peaks),
              testing::AllOf(testing::Contains(1).Times(Trace::kPoints - 1), testing::Contains(9).Times(1)));
}

}  // namespace
}  // namespace allot::monitor
