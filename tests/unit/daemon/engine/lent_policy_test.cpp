// Thresholds and changes of window on a quota that several hosts share.
#include <gmock/gmock.h>

#include "tests/unit/daemon/engine/borrowers.hpp"

namespace allot::engine {
namespace {

class LentPolicy : public testing::Test {
 protected:
  void start(const std::string& keys) { hosts_.emplace(keys, 2); }
  Borrowers& hosts() { return *hosts_; }
  Rig& host(unsigned number) { return hosts()[number]; }

  void spend(unsigned number, std::uint64_t amount) {
    ASSERT_EQ(host(number).consume("q", amount), ResultCode::ok);
    hosts().pass_slowly(1500ms);
  }
  // As a reload on each host and `allot fleet apply` do.
  void change_to(const std::string& keys) {
    for (const unsigned number : {0, 1}) ASSERT_FALSE(host(number).reload(Borrowers::config(keys)));
    hosts().pass_slowly(200ms);
    hosts().pools.at("q").set_terms(lending::Terms::of(*host(0).engine().context.config->rule_for("q")),
                                    host(0).wall_ms());
    for (const unsigned number : {0, 1}) host(number).engine().allowances.nudge_all();
    hosts().pass_slowly(500ms);
  }
  std::size_t raised() { return host(0).raised_thresholds().size() + host(1).raised_thresholds().size(); }

 private:
  std::optional<Borrowers> hosts_;
};

TEST_F(LentPolicy, AThresholdIsRaisedOnceOnWhatAllHaveSpentAndAgainUnderAHigherLimit) {
  start("limit = 100; soft = 80");
  const Answer estimate = host(0).reserve("q", 90);
  hosts().pass_slowly(1500ms);
  ASSERT_EQ(host(0).commit(estimate, {40}), ResultCode::ok);
  hosts().pass_slowly(1500ms);
  EXPECT_EQ(raised(), 0);
  spend(1, 45);
  EXPECT_THAT(host(1).raised_thresholds(), testing::ElementsAre("q:80"));
  spend(0, 5);
  host(1).crash_and_restart();
  spend(1, 5);
  EXPECT_EQ(raised(), 1);

  change_to("limit = 1000; soft = 80");
  spend(0, 400);
  EXPECT_EQ(raised(), 1);
  spend(1, 400);
  EXPECT_EQ(raised(), 2);
}

TEST_F(LentPolicy, ACrossingWhoseAnswerIsLostIsStillAnnouncedOnce) {
  start("limit = 1000; soft = 80");
  spend(0, 799);
  hosts().links[0] = Borrowers::Link::loses_answers;
  spend(0, 1);
  spend(1, 1);
  ASSERT_EQ(raised(), 0);
  ASSERT_EQ(hosts().pools.at("q").thresholds.unannounced.size(), 1);
  host(0).lose_power();
  hosts().links[0] = Borrowers::Link::up;
  hosts().pass_slowly(2s);
  EXPECT_EQ(raised(), 1);
  EXPECT_THAT(hosts().pools.at("q").thresholds.unannounced, testing::IsEmpty());
}

TEST_F(LentPolicy, AnotherHostAnnouncesTheCrossingOfOneThatIsRetired) {
  start("limit = 1000; soft = 80");
  spend(0, 799);
  hosts().links[0] = Borrowers::Link::loses_answers;
  spend(0, 1);
  hosts().links[0] = Borrowers::Link::down;
  hosts().pools.at("q").retire("0");
  spend(1, 1);
  EXPECT_THAT(host(1).raised_thresholds(), testing::ElementsAre("q:80"));
}

TEST_F(LentPolicy, ACrossingThatIsFreedBeforeTheNextReportIsNotMissed) {
  start("limit = 1000; soft = 80");
  spend(0, 799);
  hosts().links[0] = Borrowers::Link::down;
  spend(0, 1);
  Engine& engine = host(0).engine();
  ASSERT_EQ(engine.adjustments.free(*engine.context.ledger_state.find("q"), 700, "", "test"),
            Adjustments::Freed::done);
  hosts().pass_slowly(500ms);
  hosts().links[0] = Borrowers::Link::up;
  hosts().pass_slowly(2s);
  EXPECT_EQ(raised(), 1);
  spend(1, 750);
  EXPECT_EQ(raised(), 2) << "the free armed it again";
}

TEST_F(LentPolicy, ARebuiltPoolRaisesNothingAgainUntilItsWindowTurns) {
  start("limit = 100; soft = 80; window = 'day'");
  spend(0, 40);
  spend(1, 45);
  lending::Pool rebuilt{hosts().pools.at("q").terms};
  for (const unsigned number : {0, 1})
    rebuilt.restore(std::to_string(number), host(number).engine().allowances.reports().at(0),
                    host(0).wall_ms());
  hosts().pools.at("q") = rebuilt;
  spend(0, 1);
  EXPECT_EQ(raised(), 1);
  hosts().pass(24h);
  spend(0, 80);
  EXPECT_EQ(raised(), 2);
}

TEST_F(LentPolicy, ARateRaisesItsThresholdOnWhatAllHaveDrawn) {
  start("rate = '100/h'; soft = 80");
  spend(0, 45);
  EXPECT_EQ(raised(), 0);
  spend(1, 45);
  EXPECT_EQ(raised(), 1);
}

TEST_F(LentPolicy, AnAddedWindowCountsOnlyWhatEachSpentWithinIt) {
  start("limit = 100");
  spend(0, 50);
  spend(1, 40);
  hosts().pass(24h * 60);
  spend(0, 7);
  spend(1, 3);
  change_to("limit = 100; window = 'month'");
  EXPECT_EQ(hosts().drain(1), 90);
  EXPECT_EQ(hosts().drain(0), 0);
}

}  // namespace
}  // namespace allot::engine
