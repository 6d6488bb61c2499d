#include "ledger/search/ended_keys.hpp"

#include "tests/unit/ledger/log/support.hpp"
#include "tests/unit/ledger/quota/support.hpp"

namespace allot::ledger {
namespace {

using testing::ElementsAre;

class EndedKeys : public testing::Test {
 protected:
  EndedKeys() { record(0, {SegmentStarted{.quotas = 1, .slots = 4}, QuotaOpened{0, kNoParent, 1, "q"}}); }

  static Reserved reserve(std::uint32_t slot, std::optional<RecordedKey> key) {
    return {{slot, 1, 0}, 50, {{0, 1, 5}}, key};
  }
  static Ended release(std::uint32_t slot, std::uint64_t time_ms) {
    return {slot, SettlementKind::released, time_ms};
  }

  void record(std::int64_t time_ms, const Events& events) {
    for (const Event& event : events) ledger_state.apply(event, time_ms);
    writer.append(encoded(events), time_ms);
    if (builder) builder->add_frame(encoded(events));
  }
  void begin_checkpoint() { builder.emplace(ledger_state, Keys()); }
  void rotate(std::int64_t time_ms) {
    writer.rotate(builder->advance(100).value(), time_ms);
    builder.reset();
  }
  std::vector<std::uint64_t> keys_since(std::uint64_t time_ms) {
    EXPECT_TRUE(writer.flush());
    log::Reader reader(log::dir, disk);
    std::vector<std::uint64_t> keys;
    find_ended_keys(reader, Keys(), time_ms, [&](const KeyRestored& key) { keys.push_back(key.use.low); });
    return keys;
  }

  log::CrashableDisk disk;
  log::Writer writer = log::open_writer(disk);
  LedgerState ledger_state;
  std::optional<CheckpointBuilder> builder;
};

TEST_F(EndedKeys, AreFoundOnceWhereverTheirReservesAndSettlementsLieAmongCheckpoints) {
  record(10, {reserve(0, RecordedKey{1}), reserve(1, RecordedKey{2}), reserve(2, RecordedKey{3}),
              release(0, 10)});
  begin_checkpoint();
  record(20, {release(1, 20), reserve(0, RecordedKey{4}), reserve(3, RecordedKey{5})});
  rotate(25);
  record(30, {release(2, 30), reserve(1, std::nullopt), release(1, 30)});
  begin_checkpoint();
  rotate(35);
  record(40, {release(0, 40)});

  EXPECT_THAT(keys_since(0), ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(keys_since(20), ElementsAre(2, 3, 4));
  EXPECT_THAT(keys_since(26), ElementsAre(3, 4));
  EXPECT_THAT(keys_since(40), ElementsAre(4));
  EXPECT_THAT(keys_since(41), ElementsAre());
}

}  // namespace
}  // namespace allot::ledger
