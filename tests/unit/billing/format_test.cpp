// golden/ holds a facts log of format version 1, plain at first and then encrypted, with its keyring and key,
// and golden-N/ one of version N. Every release must go on reading them. ALLOT_WRITE_GOLDEN=1 writes the
// latest afresh.
#include "billing/invoice/audit.hpp"
#include "tests/unit/billing/fixture.hpp"

#include <boost/algorithm/hex.hpp>

namespace allot::billing {
namespace {

const std::string kGolden = ALLOT_SOURCE_DIR "/tests/unit/billing/golden";
const Texts kGoldenEvents{
    usage_event("a", "10", "2024-01-15T10:00:00Z", R"(,"dimensions":{"k":"v"},"note":[1])"), "junk",
    usage_event("late", "2.5"), correction("r", "a", "-1.5")};

const std::string kMonthly =
    "quota = [{name = 'q/*', limit = 1, window = 'month'}]\n" + kTokens + "quota = 'q/{tenant}'";

const std::string kBudgeted =
    "quota = [{name = 'spend/*', kind = 'budget', limit = '1', window = 'month'}]\n"
    "billing.budget = 'spend/{tenant}'\n" +
    kAtOne;

class Golden : public Billing {
 protected:
  void write_version_3() {
    start_on_real_disk(kBudgeted);
    send({usage_event("a", "10.5", "2024-06-01T00:00:00Z")});
    stop();
    std::filesystem::remove_all(folder + "/billing");
    std::filesystem::remove_all(kGolden + "-3");
    std::filesystem::copy(folder, kGolden + "-3", std::filesystem::copy_options::recursive);
  }
  void copy_from(const std::string& golden) {
    std::filesystem::copy(
        golden, folder,
        std::filesystem::copy_options::recursive | std::filesystem::copy_options::overwrite_existing);
  }
};

TEST_F(Golden, FactsOfVersion3StillGiveWhatTheyChargedTheBudget) {
  if (std::getenv("ALLOT_WRITE_GOLDEN")) write_version_3();
  copy_from(kGolden + "-3");
  charged_by_window.clear();
  charged_through = 0;
  start_on_real_disk(kBudgeted);
  EXPECT_THAT(charged_by_window,
              ElementsAre(testing::Pair(QuotaWindow(1'719'792'000'000, "spend/acme"), 10'500'000)));
}

TEST_F(Golden, FactsOfVersion2StillGiveTheirChargesAndWaitingCorrections) {
  copy_from(kGolden + "-2");
  charged_by_window.clear();
  charged_through = 0;
  start_on_real_disk(kMonthly);
  send({usage_event("b", "3.5", "2024-06-01T00:00:00Z")});
  EXPECT_THAT(charged_by_window, ElementsAre(testing::Pair(QuotaWindow(1'719'792'000'000, "q/acme"), 13)));
}

TEST_F(Golden, FactsOfVersion1StillGiveTheirInvoicesAndDigests) {
  copy_from(kGolden);
  keys = crypto::Keyring::load(folder, folder + "/key", crypto::Keyring::Use::read);
  start_on_real_disk(kTokens);
  EXPECT_EQ(verify_facts(facts_path, keys).facts, 3);
  EXPECT_THAT((Texts{invoice()["state"], total(), total("2024-02")}), ElementsAre("final", "65.00", "1.00"));
  EXPECT_THAT(send(kGoldenEvents), ElementsAre("duplicate", "malformed_json", "duplicate", "duplicate"));
}

TEST(FactsRecord, HasTheDocumentedBytesAndRefusesAnyPrefixOfThem) {
  const std::array facts{Fact{.source = "s", .id = "a", .time_ns = 1, .hour = {2, -1}},
                         Fact{.source = "s", .id = "b"}};
  const std::string bytes = encode_facts("t", facts, std::array{Charge{"q", -2, "0", 3}});
  EXPECT_EQ(absl::BytesToHexString(bytes),
            "01017402"
            "030173016102040102"
            "02016200000002"
            "01017103013006");
  FactRecord record;
  record.decode(bytes);
  EXPECT_EQ(record.facts[1].source, "s");
  for (std::size_t size = 0; size < bytes.size(); ++size)
    EXPECT_THROW(record.decode(bytes.substr(0, size)), std::invalid_argument);
}

TEST(FactsRecord, AChargeOfVersion1CountsAtEveryLevelOfItsName) {
  FactRecord record;
  record.decode(boost::algorithm::unhex(std::string("010174000103712f74030130")), 1);
  EXPECT_THAT(record.charges,
              ElementsAre(testing::FieldsAre("q", -2, "0", 0), testing::FieldsAre("q/t", -2, "0", 0)));
}

}  // namespace
}  // namespace allot::billing
