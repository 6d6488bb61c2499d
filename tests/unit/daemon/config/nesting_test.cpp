#include "daemon/config/config.hpp"

#include <gmock/gmock.h>

namespace allot::config {
namespace {

std::string repeated(const std::string& part, int times) {
  std::string all;
  while (times-- > 0) all += part;
  return all;
}

std::string refusal_of(const std::string& text) try {
  parse(text, "a.toml");
  return "none";
} catch (const ConfigError& error) {
  return error.what();
}

TEST(ConfigNesting, AKeyOfManyPartsIsRefusedWithItsLineWhereverItStands) {
  for (const char* part : {"a.", "'a' . ", R"("\"=,".)", "1."}) {
    const std::string key = repeated(part, 200'000) + "a";
    for (const std::string& line : {key + "=1", "[" + key + "]", "[[" + key + "]]", "x = {" + key + "=1}",
                                    R"(x = ["""a"""", '\', '''b''''', {)" + key + "=1}]"})
      EXPECT_EQ(refusal_of("# it's \"odd\n" + line), "a.toml:2: a key may have 16 parts")
          << line.substr(0, 60);
  }
}

TEST(ConfigNesting, DeepArraysAndTablesAreRefusedWithTheirLine) {
  EXPECT_EQ(refusal_of("x = " + repeated("[\n", 200'000)), "a.toml:17: arrays and tables may nest 16 deep");
  EXPECT_EQ(refusal_of("x = " + repeated("{a.b=", 200'000)), "a.toml:1: arrays and tables may nest 16 deep");
}

TEST(ConfigNesting, DotsAndBracketsInTextCommentsAndNumbersDoNotCount) {
  const std::string noise = repeated(".[{", 100);
  EXPECT_EQ(refusal_of("# " + noise + "\n[[reconcile]]\nevery = '1m'\ncommand = ['" + noise + R"(', "\")" +
                       noise + "\", '''\n'" + noise + "''']"),
            "none");
  EXPECT_THAT(refusal_of("x = [" + repeated("1.5,", 100) + "]"), testing::HasSubstr("unknown key"));
  EXPECT_THAT(refusal_of(repeated("a.", 15) + "a = 1.5"), testing::HasSubstr("unknown key"));
}

}  // namespace
}  // namespace allot::config
