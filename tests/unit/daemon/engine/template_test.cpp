#include "tests/unit/daemon/engine/rig.hpp"

namespace allot::engine {
namespace {

void idle_for(Rig& rig, std::chrono::milliseconds span) {
  rig.pass(span);
  for (int sweep = 0; sweep < 4; ++sweep) rig.pass(10ms);
}

bool is_live(Rig& rig, const std::string& name) {
  return rig.engine().context.ledger_state.find(name).has_value();
}

TEST(Template, AnExhaustedKeyStaysRefusedWhenTheTableFills) {
  for (const char* rule : {"limit = 5", "limit = 5; window = 'day'", "rate = '5/d'"}) {
    Rig rig(quota("k/*", rule));
    rig.consume("k/A", 5);
    unsigned keys = 0;
    while (rig.consume("k/" + std::to_string(keys), 1) == ResultCode::ok) ++keys;
    EXPECT_EQ(keys, 62);
    idle_for(rig, 1h);
    EXPECT_EQ(rig.consume("k/new", 1), ResultCode::no_record);
    EXPECT_EQ(rig.consume("k/A", 1), ResultCode::over_limit);
  }
}

TEST(Template, OnlyIdleEmptyQuotasAreEvictedAndTheirVersionsGoOnGrowing) {
  Rig rig(quota("k/*", "limit = 5") + quota("k/named", "limit = 5"));
  rig.release(rig.reserve("k/empty", 1));
  rig.consume("k/used", 1);
  rig.reserve("k/held", 0);
  const std::uint64_t version = rig.record("k/empty").version();
  idle_for(rig, 9min);
  EXPECT_TRUE(is_live(rig, "k/empty"));
  idle_for(rig, 2min);
  EXPECT_FALSE(is_live(rig, "k/empty"));
  EXPECT_TRUE(is_live(rig, "k/used") && is_live(rig, "k/held") && is_live(rig, "k/named"));
  rig.crash_and_restart();
  rig.consume("k/empty", 1);
  EXPECT_GT(rig.record("k/empty").version(), version);
}

TEST(Template, AFullTableGivesUpEmptyQuotasEarly) {
  Rig rig(quota("k/*", "limit = 5"));
  for (unsigned key = 0; rig.release(rig.reserve("k/" + std::to_string(key), 1)) == ResultCode::ok;) ++key;
  idle_for(rig, 1s);
  EXPECT_EQ(rig.consume("k/new", 5), ResultCode::ok);
}

TEST(Template, ANameMustMatchWholeAndAnOverrideOutlastsEviction) {
  Rig rig(quota("k/*", "limit = 5"));
  EXPECT_EQ(rig.consume("k", 1), ResultCode::unknown_quota);
  EXPECT_EQ(rig.consume("k/a/b", 1), ResultCode::unknown_quota);
  EXPECT_EQ(rig.standing("k/a").limit, 5);
  rig.engine().adjustments.set_limit({.name = "k/a", .limit = 9});
  idle_for(rig, 1h);
  EXPECT_FALSE(is_live(rig, "k/a"));
  EXPECT_EQ(rig.consume("k/a", 9), ResultCode::ok);
}

TEST(Template, AGuaranteeBelowOneStandsFromTheMomentThatItsParentDoes) {
  Rig rig(quota("k/*", "limit = 10") + quota("k/*/*", "limit = 10") + quota("k/*/search", "guarantee = 4"));
  EXPECT_EQ(rig.consume("k/a/batch", 7), ResultCode::guaranteed);
  EXPECT_EQ(rig.consume("k/a/batch", 6), ResultCode::ok);
  EXPECT_EQ(rig.consume("k/a/search", 4), ResultCode::ok);
}

TEST(Template, ATenantWithAnUnusedGuaranteeBelowItIsStillEvicted) {
  Rig rig(quota("k/*", "limit = 10") + quota("k/*/*", "limit = 10") + quota("k/*/search", "guarantee = 4"));
  rig.release(rig.reserve("k/gone/batch", 1));
  rig.consume("k/busy/batch", 1);
  for (int level = 0; level < 3; ++level) idle_for(rig, 11min);
  EXPECT_FALSE(is_live(rig, "k/gone"));
  for (const std::string tenant : {"k/gone", "k/busy"}) {
    EXPECT_EQ(rig.consume(tenant + "/batch", 7), ResultCode::guaranteed);
    EXPECT_EQ(rig.consume(tenant + "/search", 4), ResultCode::ok);
  }
}

}  // namespace
}  // namespace allot::engine
