#include "billing/invoice/audit.hpp"
#include "tests/unit/billing/fixture.hpp"

#include <sys/stat.h>
#include <unistd.h>

namespace allot::billing {
namespace {

using crypto::Keyring;

std::string all_bytes_under(const std::string& folder) {
  std::string bytes;
  for (const auto& file : std::filesystem::recursive_directory_iterator(folder))
    bytes += file.is_regular_file() ? file_bytes(file) : "";
  return bytes;
}

TEST_F(Billing, WithAKeyNoFileHoldsATenantsText) {
  const Texts events{usage_event("a", "5", "2024-01-15T10:00:00Z", "", "secret-tenant"), "secret-garbage"};
  start_on_real_disk(kAtOne);
  send(events);
  projection->catch_up();
  ASSERT_THAT(all_bytes_under(folder + "/facts"), HasSubstr("secret-"));
  ASSERT_THAT(all_bytes_under(folder + "/billing"), HasSubstr("secret-"));

  stop();
  std::filesystem::remove_all(folder + "/facts");
  crypto::add_key(folder + "/key");
  keys = Keyring::load(folder, folder + "/key", Keyring::Use::write);
  start();
  send(events);
  EXPECT_EQ(account("secret-tenant").invoice(month("2024-01")).total().text(), "5");
  EXPECT_EQ(all_bytes_under(folder).find("secret-"), std::string::npos);
}

TEST_F(Billing, AfterARotationOnlyTheNewKeyOpensAllTheFacts) {
  const std::string key = folder + "/key";
  const auto load = [&] { keys = Keyring::load(folder, key, Keyring::Use::write); };
  crypto::add_key(key);
  const std::string old_key = file_bytes(key);
  load();
  start(kAtOne);
  send({usage_event("a", "5")});
  crypto::add_key(key);
  const std::string new_key = file_bytes(key).substr(0, 65);
  load();
  EXPECT_EQ(keys->generation(), 2);

  const std::string keyring = file_bytes(folder + "/keyring");
  std::ofstream(key) << old_key;
  EXPECT_THAT(load, testing::ThrowsMessage<crypto::KeyError>(HasSubstr("wrong key")));
  EXPECT_THAT([&] { Keyring::load(folder, "", Keyring::Use::write); },
              testing::ThrowsMessage<crypto::KeyError>(HasSubstr("is encrypted")));
  EXPECT_EQ(file_bytes(folder + "/keyring"), keyring);

  std::ofstream(key) << new_key;
  load();
  start();
  EXPECT_THAT(send({usage_event("a", "5"), usage_event("b", "2")}), ElementsAre("duplicate", "accepted"));
  EXPECT_EQ(total(), "7.00");
}

TEST_F(Billing, ARotatedKeyFileKeepsItsOwnerItsModeAndItsLink) {
  const std::string key = folder + "/key", link = folder + "/link";
  crypto::add_key(key);
  const uid_t owner = geteuid() == 0 ? 60001 : geteuid();
  ASSERT_EQ(chown(key.c_str(), owner, getegid()), 0);
  ASSERT_EQ(chmod(key.c_str(), 0440), 0);
  std::filesystem::create_symlink(key, link);
  EXPECT_EQ(crypto::add_key(link), 2);
  struct stat after{};
  ASSERT_EQ(stat(key.c_str(), &after), 0);
  EXPECT_EQ(std::tuple(after.st_uid, after.st_mode & 0777, after.st_size), std::tuple(owner, 0440, 130));
}

TEST_F(Billing, SealedBytesOpenOnlyUnchangedAndForTheirPurpose) {
  crypto::add_key(folder + "/key");
  keys = Keyring::load(folder, folder + "/key", Keyring::Use::write);
  const std::string sealed = keys->seal("text", "one");
  EXPECT_EQ(keys->open(sealed, "one"), "text");
  EXPECT_NE(keys->seal("text", "one"), sealed);
  EXPECT_THROW(keys->open(sealed, "two"), crypto::KeyError);
  for (std::size_t at = 0; at < sealed.size(); ++at) {
    std::string altered = sealed;
    altered[at] ^= 1;
    EXPECT_THROW(keys->open(altered, "one"), crypto::KeyError);
    EXPECT_THROW(keys->open(sealed.substr(0, at), "one"), crypto::KeyError);
  }
}

TEST_F(Billing, AProjectionThatIsDamagedOrAheadOfRestoredFactsIsMadeAgain) {
  start(kAtOne);
  send({usage_event("a", "5")});
  stop();
  const log::CrashableDisk backup = disk;
  start();
  send({usage_event("b", "2")});
  ASSERT_EQ(total(), "7.00");
  stop();
  disk = backup;
  start();
  EXPECT_THAT(projection->discard_reason(), HasSubstr("ahead"));
  EXPECT_THAT(send({usage_event("b", "2")}), ElementsAre("accepted"));
  stop();
  std::ofstream(folder + "/billing/projection.db") << std::string(5000, 'x');
  start();
  EXPECT_EQ(total(), "7.00");
}

TEST_F(Billing, DamageToAnyPageOfTheProjectionIsMendedAtTheStart) {
  start(kAtOne);
  send({usage_event("a", "5"), "junk"});
  ASSERT_EQ(total(), "5.00");
  stop();
  const std::string path = folder + "/billing/projection.db", sound = file_bytes(path);
  constexpr std::size_t kPageBytes = 4096;
  ASSERT_GT(sound.size(), 10 * kPageBytes);
  for (std::size_t at = 0; at < sound.size(); at += kPageBytes) {
    std::ofstream(path) << std::string(sound).replace(at, kPageBytes, kPageBytes, '\0');
    start();
    EXPECT_NE(projection->discard_reason(), "") << at;
    EXPECT_EQ(total(), "5.00");
    stop();
  }
}

TEST_F(Billing, ARebuildMakesItsFolderAgainAndOneThatFailsIsTriedAgain) {
  start(kAtOne);
  send({usage_event("a", "5")});
  std::filesystem::remove_all(folder + "/billing");
  std::ofstream(folder + "/billing") << "a file in the way";
  EXPECT_THROW(projection->discard(), std::runtime_error);
  EXPECT_THROW(projection->db(), std::runtime_error);
  EXPECT_THROW(total(), std::runtime_error);
  std::filesystem::remove(folder + "/billing");
  EXPECT_EQ(total(), "5.00");
}

TEST_F(Billing, AFactThatTakesThePlaceOfATornRecordIsProjected) {
  start(kAtOne);
  send({usage_event("a", "5")});
  // Half of a long record is written before the disk fills, and the projection reads ahead into it.
  const std::string padding = R"(,"note":")" + std::string(8000, 'x') + '"';
  disk.fail_operation(disk.operations(), log::CrashableDisk::Fault::short_write);
  disk.fail_operation(disk.operations() + 1, log::CrashableDisk::Fault::no_space);
  ASSERT_THAT(send({usage_event("b", "100", "2024-01-15T10:00:00Z", padding)}), ElementsAre("unavailable"));
  ASSERT_EQ(total(), "5.00");
  ASSERT_THAT(send({usage_event("c", "2")}), ElementsAre("accepted"));
  EXPECT_EQ(total(), "7.00");
  start();
  EXPECT_THAT(send({usage_event("c", "2")}), ElementsAre("duplicate"));
}

TEST_F(Billing, RecordsBeforeOneThatIsRefusedAreSettledByARepair) {
  start(kAtOne);
  const Texts records{encode_facts("acme", {}, {}), std::string(log::kMaxPayloadBytes, 'x')};
  EXPECT_THROW(fact_log->append(records, now), std::length_error);
  fact_log->repair();
  const Position settled = fact_log->durable();
  const Position next = fact_log->append(records[0], now);
  RecordReader reader = fact_log->reader();
  FactRecord record;
  reader.seek(settled);
  ASSERT_TRUE(reader.next(record, fact_log->durable()));
  EXPECT_EQ(record.position, next);
}

TEST_F(Billing, AChargeCursorPastRestoredFactsHidesNoNewOne) {
  charged_through = 1 << 20;
  start(kMetered);
  const auto before = std::pair(charged, charged_through);
  send({usage_event("a", "5")});
  std::tie(charged, charged_through) = before;
  start();
  EXPECT_EQ(charged["q/acme"], 5);
}

TEST_F(Billing, LostIdentitiesAreNoticedBeforeAnEventCanCountTwice) {
  start(kAtOne);
  send({usage_event("a", "5"), correction("r", "a", "-1")});
  start();
  start();
  EXPECT_EQ(projection->discard_reason(), "");
  projection->db().run_script("DELETE FROM identities");
  start();
  EXPECT_THAT(send({usage_event("a", "5")}), ElementsAre("duplicate"));
}

TEST_F(Billing, ARowCannotLeadToAnotherTenantsRecord) {
  start(kAtOne);
  send({usage_event("a", "5"), usage_event("theirs", "5", "2024-01-15T10:00:00Z", "", "other"),
        usage_event("b", "1")});
  send({usage_event("c", "1")});
  projection->catch_up();
  projection->db().run_script("UPDATE records SET tenant = 'acme'");
  EXPECT_THROW(explained_ids("2024-01", 1), DatabaseError);
}

TEST_F(Billing, VerifyCountsTheFactsAndNoticesOneStoredTwice) {
  start_on_real_disk(kAtOne);
  send({usage_event("a", "5"), usage_event("b", "1"), "junk"});
  ASSERT_EQ(close(), "ok");
  const FactsReport report = verify_facts(facts_path, nullptr);
  EXPECT_EQ(std::tuple(report.facts, report.set_aside, report.invoices), std::tuple(2, 1, 1));
  fact_log->append(encode_facts("acme", projection->read("acme", entries[0].fact.position).facts, {}), now);
  EXPECT_THAT([&] { verify_facts(facts_path, nullptr); },
              testing::ThrowsMessage<log::Corrupt>(HasSubstr("twice")));
}

}  // namespace
}  // namespace allot::billing
