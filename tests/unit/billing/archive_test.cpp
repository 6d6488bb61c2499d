#include "tests/unit/billing/fixture.hpp"

namespace allot::billing {
namespace {

class Archive : public Billing {
 protected:
  Archive() {
    limits = {.recent_identities = 16, .checked_bytes = 0};
    start(kAtOne);
    for (int batch = 0; batch < 100; ++batch) {
      for (int i = 0; i < 5; ++i) events.push_back(usage_event(std::to_string(events.size()), "2"));
      send({events.end() - 5, events.end()});
      projection->catch_up();
    }
  }

  std::vector<std::filesystem::path> files() const {
    return {std::filesystem::directory_iterator(folder + "/billing/identities"), {}};
  }
  bool knows_all() { return send(events) == Texts(events.size(), "duplicate"); }

  Texts events;
};

TEST_F(Archive, AStartLoadsOnlyRecentIdentitiesAndStillKnowsThemAll) {
  EXPECT_TRUE(knows_all());
  EXPECT_LE(files().size(), 6);
  start();
  EXPECT_EQ(projection->discard_reason(), "");
  EXPECT_LT(projection->db().number("SELECT sum(length(hashes)) / 8 FROM identities"), 16);
  EXPECT_TRUE(knows_all());
  EXPECT_THAT(send({usage_event("0", "2", "2024-05-01T00:00:00Z"), correction("r", "1", "-2")}),
              ElementsAre("conflict", "accepted"));
  EXPECT_EQ(total(), "998.00");
}

TEST_F(Archive, AFileThatIsMissingOrShortIsMadeAgainAtTheStart) {
  for (const bool missing : {true, false}) {
    start();
    const std::filesystem::path file = files().at(0);
    stop();
    missing ? void(std::filesystem::remove(file)) : std::filesystem::resize_file(file, 128);
    start();
    EXPECT_NE(projection->discard_reason(), "");
    EXPECT_TRUE(knows_all());
  }
}

TEST_F(Archive, DamageLetsNoEventCountTwiceAndARebuildMendsIt) {
  start();
  for (const std::filesystem::path& file : files())
    std::fstream(file, std::ios::in | std::ios::out) << std::string(128, '\0');
  EXPECT_THAT(send(events),
              testing::AllOf(testing::Contains("unavailable"), testing::Not(testing::Contains("accepted"))));
  EXPECT_TRUE(projection->archive().is_damaged());
  projection->rebuild();
  EXPECT_TRUE(knows_all());
  start();
  EXPECT_TRUE(knows_all());
}

TEST_F(Billing, AnIdentityFileFindsHashesThatOverflowTheirBlockAndItsEnd) {
  std::vector<IdentityEntry> all;
  for (const std::uint64_t hash : {std::uint64_t{0}, std::uint64_t{1} << 63, UINT64_MAX}) {
    for (Position record = 1; record <= 25; ++record)
      all.push_back(IdentityEntry::of(hash, record << 40 | record));
  }
  IdentityFileWriter writer(folder + "/file", 7, all.size());
  for (const IdentityEntry entry : all) writer.add(entry);
  writer.finish();
  const IdentityFile file(folder + "/file", 7, all.size());
  std::uint64_t slot = 0;
  for (const IdentityEntry entry : all) {
    std::vector<Position> found;
    file.find(entry.hash, found);
    EXPECT_THAT(found, testing::AllOf(testing::SizeIs(25), testing::Contains(entry.record)));
    EXPECT_EQ(file.next(slot), entry);
  }
  EXPECT_EQ(file.next(slot), std::nullopt);
}

}  // namespace
}  // namespace allot::billing
