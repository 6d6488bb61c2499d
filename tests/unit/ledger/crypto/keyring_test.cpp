// golden/ has a key, its keyring, and a record of format version 2. The golden facts have records of
// version 1.
#include "ledger/crypto/keyring.hpp"

#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>
#include <set>

namespace allot::crypto {
namespace {

const std::string kGolden = ALLOT_SOURCE_DIR "/tests/unit/ledger/crypto/golden";

std::shared_ptr<const Keyring> golden_keyring(Keyring::Lifetime lifetime = Keyring::kLifetime) {
  return Keyring::load(kGolden, kGolden + "/key", Keyring::Use::read, lifetime);
}

// Seals that many records, checks that another process could open each, and counts their subkeys.
std::size_t subkeys_used(const Keyring& keys, int records, const std::string& text) {
  const auto reader = golden_keyring();
  std::set<std::string> headers;
  while (records-- > 0) {
    const std::string sealed = keys.seal(text, "test");
    EXPECT_EQ(reader->open(sealed, "test"), text);
    headers.insert(sealed.substr(0, 12));
  }
  return headers.size();
}

TEST(Keyring, TheSealingKeyTurnsOverByItselfAfterSoManyRecordsOrBytes) {
  EXPECT_EQ(subkeys_used(*golden_keyring(), 100, "text"), 1);
  EXPECT_EQ(subkeys_used(*golden_keyring({.records = 10, .bytes = 1000}), 100, "text"), 10);
  EXPECT_EQ(subkeys_used(*golden_keyring({.records = 10, .bytes = 1000}), 100, std::string(400, 'x')), 50);
}

TEST(Keyring, EachStartHasASealingKeyOfItsOwnSoNoCountIsKept) {
  std::string first = golden_keyring()->seal("text", "test");
  const std::string second = golden_keyring()->seal("text", "test");
  EXPECT_THROW(golden_keyring()->open(first.replace(0, 12, second, 0, 12), "test"), KeyError);
}

TEST(Keyring, ARecordOfVersion2StillOpens) {
  std::ifstream file(kGolden + "/sealed-2.bin", std::ios::binary);
  EXPECT_EQ(golden_keyring()->open(std::string(std::istreambuf_iterator<char>(file), {}), "golden"),
            "some text");
}

TEST(Keyring, AHugeKeyFileIsRefusedUnread) {
  const std::string path = testing::TempDir() + "/huge-key-" + std::to_string(getpid());
  std::ofstream(path) << '#';
  std::filesystem::resize_file(path, std::uint64_t{1} << 36);
  EXPECT_THAT([&] { add_key(path); }, testing::ThrowsMessage<KeyError>(testing::HasSubstr("1 MiB")));
  std::filesystem::remove(path);
}

}  // namespace
}  // namespace allot::crypto
