#include "tests/fuzz/target.hpp"

#include <gtest/gtest.h>

#include <random>

namespace allot::fuzz {
namespace {

std::string mutated(std::string input, std::mt19937& random) {
  for (unsigned changes = 1 + random() % 3; changes > 0 && !input.empty(); --changes) {
    const std::size_t at = random() % input.size();
    switch (random() % 4) {
      case 0:
        input[at] = static_cast<char>(input[at] ^ 1 << random() % 8);
        break;
      case 1:
        input[at] = static_cast<char>(random());
        break;
      case 2:
        input.erase(at, 1 + random() % 8);
        break;
      default:
        input.insert(at, input.substr(random() % input.size(), 1 + random() % 8));
    }
  }
  return input;
}

void replay(const Target& target) {
  ASSERT_FALSE(target.seeds.empty());
  for (const std::string& seed : target.seeds) EXPECT_TRUE(target.run(seed)) << testing::PrintToString(seed);
  std::mt19937 random(1);
  std::array<int, 2> outcomes{};
  for (int round = 0; round < 3000; ++round) {
    const std::string input = mutated(target.seeds[random() % target.seeds.size()], random);
    ASSERT_NO_THROW(++outcomes.at(target.run(input) ? 1 : 0)) << testing::PrintToString(input);
  }
  EXPECT_GT(outcomes[0], 0) << "nothing was refused";
  EXPECT_GT(outcomes[1], 0) << "nothing was taken";
}

TEST(MutatedInput, AmountsDurationsAndTimes) { replay(amounts()); }
TEST(MutatedInput, Configs) { replay(config_file()); }
TEST(MutatedInput, ControlMessages) { replay(control()); }
TEST(MutatedInput, EventsAndCheckpoints) { replay(events()); }
TEST(MutatedInput, Ids) { replay(ids()); }
TEST(MutatedInput, JournalEntries) { replay(journal()); }
TEST(MutatedInput, LedgerFiles) { replay(ledger_file()); }

}  // namespace
}  // namespace allot::fuzz
