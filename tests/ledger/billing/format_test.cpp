// golden/ holds a facts log of format version 1, plain at first and then encrypted, with its keyring and key.
// Every release must go on reading it. ALLOT_WRITE_GOLDEN=1 writes it afresh.
#include "ledger/billing/audit.hpp"
#include "tests/ledger/billing/fixture.hpp"

#include <absl/strings/escaping.h>

namespace allot::billing {
namespace {

const std::string kGolden = ALLOT_SOURCE_DIR "/tests/ledger/billing/golden";
const Texts kGoldenEvents{
    usage_event("a", "10", "2024-01-15T10:00:00Z", R"(,"dimensions":{"k":"v"},"note":[1])"), "junk",
    usage_event("late", "2.5"), correction("r", "a", "-1.5")};

class Golden : public Billing {
 protected:
  void write() {
    start_on_real_disk(kByVolume);
    send({kGoldenEvents[0], kGoldenEvents[1]});
    close();
    crypto::add_key(folder + "/key");
    keys = crypto::Keyring::load(folder, folder + "/key", crypto::Keyring::Use::write);
    start();
    send({kGoldenEvents[2], kGoldenEvents[3]});
    stop();
    std::filesystem::remove_all(folder + "/billing");
    std::filesystem::remove_all(kGolden);
    std::filesystem::copy(folder, kGolden, std::filesystem::copy_options::recursive);
  }
};

TEST_F(Golden, FactsOfVersion1StillGiveTheirInvoicesAndDigests) {
  if (std::getenv("ALLOT_WRITE_GOLDEN")) write();
  std::filesystem::copy(
      kGolden, folder,
      std::filesystem::copy_options::recursive | std::filesystem::copy_options::overwrite_existing);
  keys = crypto::Keyring::load(folder, folder + "/key", crypto::Keyring::Use::read);
  start_on_real_disk(kTokens);
  EXPECT_EQ(verify_facts(facts_path, keys).facts, 3);
  EXPECT_THAT((Texts{invoice()["state"], total(), total("2024-02")}), ElementsAre("final", "65.00", "1.00"));
  EXPECT_THAT(send(kGoldenEvents), ElementsAre("duplicate", "malformed_json", "duplicate", "duplicate"));
}

TEST(FactsRecord, HasTheDocumentedBytesAndRefusesAnyPrefixOfThem) {
  const std::array facts{Fact{.source = "s", .id = "a", .time_ns = 1, .hour = {2, -1}},
                         Fact{.source = "s", .id = "b"}};
  const std::string bytes = encode_facts("t", facts, std::array{Charge{"q", -2, "0"}});
  EXPECT_EQ(absl::BytesToHexString(bytes),
            "01017402"
            "0301730161020401"
            "020162000000"
            "010171030130");
  Record record;
  record.decode(bytes);
  EXPECT_EQ(record.facts[1].source, "s");
  for (std::size_t size = 0; size < bytes.size(); ++size)
    EXPECT_THROW(record.decode(bytes.substr(0, size)), std::invalid_argument);
}

}  // namespace
}  // namespace allot::billing
