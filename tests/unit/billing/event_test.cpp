#include "billing/facts/splitter.hpp"
#include "tests/unit/billing/fixture.hpp"

#include <absl/strings/escaping.h>
#include <absl/strings/str_replace.h>

#include <random>

namespace allot::billing {
namespace {

std::string code_of(const std::string& text) { return std::string(EventParser().parse(text).problem.code); }
std::string changed(const char* from, const std::string& to) {
  return absl::StrReplaceAll(usage_event("a", "5"), {{from, to}});
}

Texts split(std::string_view text, std::size_t chunk) {
  Texts found;
  Splitter splitter(Splitter::layout_of(text), [&](std::string_view event, std::uint64_t line) {
    found.push_back(fmt::format("{}:{}", line, event));
  });
  for (std::size_t at = 0; at < text.size(); at += chunk) splitter.feed(text.substr(at, chunk));
  if (!splitter.finish()) found.emplace_back("open");
  return found;
}

TEST(Event, EnvelopesAreJudgedAsTheJavaSdkJudgesThem) {
  const std::filesystem::path samples = ALLOT_SOURCE_DIR "/../shared/data/cloudevents";
  if (!exists(samples)) GTEST_SKIP() << samples << " is absent";
  std::multiset<std::string> invalid;
  int usage_faults = 0;
  for (const auto& file : std::filesystem::directory_iterator(samples)) {
    if (file.path().extension() != ".json") continue;
    const std::string code = code_of(file_bytes(file));
    if (code == "invalid_envelope") invalid.insert(file.path().stem());
    usage_faults += code.empty() || code == "invalid_usage";
  }
  EXPECT_THAT(invalid, ElementsAre("fail_numeric_decimal", "fail_numeric_long", "json_data_with_ext_invalid",
                                   "json_data_with_ext_upper_case"));
  EXPECT_EQ(usage_faults, 13);
}

TEST(Event, ABareQuantityKeepsEveryDigit) {
  EXPECT_EQ(EventParser().parse(changed("\"5\"", "123456789012345678901.000000000000000001 ")).quantity,
            "123456789012345678901.000000000000000001");
}

TEST(Event, TheDigestIgnoresHowItWasWrittenAndCarried) {
  const auto digest = [](const std::string& text) {
    const Event event = EventParser().parse(text);
    EXPECT_EQ(event.problem.message, "");
    return event.digest;
  };
  const auto first = digest(usage_event("a", "5", "2024-01-15T10:00:00Z", R"(,"x":{"p":1.0,"q":"é"})"));
  const std::string envelope =
      R"("time":"2024-01-15T05:00:00.000-05:00", "traceparent":"7","subject":"acme","type":"tokens","source":"gw","id":"a","specversion":"1.0"})";
  const std::string data = R"({"x":{"q":"\u00e9","p":1},"quantity":5.00})";
  EXPECT_EQ(digest("{\"data\":" + data + "," + envelope), first);
  EXPECT_EQ(digest("{\"data_base64\":\"" + absl::Base64Escape(data) + "\"," + envelope), first);
  EXPECT_NE(digest(usage_event("a", "5", "2024-01-15T10:00:00Z", R"(,"x":{"p":2,"q":"é"})")), first);
  EXPECT_NE(digest(usage_event("a", "5", "2024-01-15T10:00:00.000000001Z", R"(,"x":{"p":1,"q":"é"})")),
            first);
}

TEST(Event, EachKindOfFaultHasItsCode) {
  for (const std::string& text :
       {changed("}}", "}"), changed("}}", "}}}"), changed("}}", "}} {}"), changed("acme", "\xff"),
        changed("\"5\"", "05"), changed("\"5\"", "NaN"), changed("\"5\"", "\"5\",\"quantity\":\"6\""),
        changed("\"5\"", "5,\"x\":nul"), std::string("[]"), std::string("7"), std::string()}) {
    EXPECT_EQ(code_of(text), "malformed_json") << text;
  }
  for (const std::string& text :
       {changed("1.0", "0.3"), changed("\"a\"", "\"\""), changed("\"a\"", "7"), changed("acme", "a\\u0000b"),
        changed("01-15", "02-30"), changed("00Z", "00"), changed("T10", "T24"),
        changed("2024-01-15T10:00:00Z", "infinite-future")}) {
    EXPECT_EQ(code_of(text), "invalid_envelope") << text;
  }
  for (const std::string& text :
       {changed("\"acme\"", "null"), changed("\"5\"", "true"), changed("\"5\"", "1e40"),
        changed("\"5\"", "5,\"dimensions\":{\"a\":[]}")}) {
    EXPECT_EQ(code_of(text), "invalid_usage") << text;
  }
}

TEST(Event, SizeAndNestingAreRefusedAtTheirLimits) {
  const auto nested = [](std::size_t depth) {
    return changed("\"5\"", "5,\"x\":" + std::string(depth - 2, '[') + std::string(depth - 2, ']'));
  };
  EXPECT_THAT((Texts{code_of(nested(16)), code_of(nested(17)), code_of(nested(30'000))}),
              ElementsAre("", "too_deep", "too_deep"));
  std::string event = usage_event("a", "5");
  event.resize(kMaxEventBytes, ' ');
  EXPECT_EQ(code_of(event), "");
  EXPECT_EQ(code_of(event + " "), "too_large");
}

TEST(Event, NoDamagedEventIsTakenUnlessItIsStillJson) {
  std::mt19937 random(5);
  EventParser parser;
  const std::string whole = usage_event("a", "5", "2024-01-15T10:00:00Z",
                                        R"(,"x":[1.5,true,null,{"y":"\n"}],"dimensions":{"k":2})");
  int taken = 0;
  for (int round = 0; round < 20'000; ++round) {
    std::string text = whole;
    for (unsigned edits = 1 + random() % 3; edits > 0; --edits)
      text.replace(random() % text.size(), random() % 3, random() % 2, "{}[]\",:\\0-e. x"[random() % 14]);
    if (parser.parse(text).problem) continue;
    ++taken;
    ASSERT_TRUE(json::accept(text)) << text;
  }
  EXPECT_GT(taken, 100);
}

TEST(Splitter, FindsTheSameEventsWhereverTheStreamIsCut) {
  for (const std::size_t chunk : {1, 2, 7, 1000}) {
    EXPECT_THAT(split("{\"a\":\r\n\n {\"b\":1}\r\n{}", chunk),
                ElementsAre("1:{\"a\":", "3:{\"b\":1}", "4:{}"));
    EXPECT_THAT(split("[{\"a\":\"}\\\"],\\\\\"},\n 7 , [1,2],{}]\n", chunk),
                ElementsAre("1:{\"a\":\"}\\\"],\\\\\"}", "2:7", "2:[1,2]", "2:{}"));
    EXPECT_THAT(split("{\n \"a\": 1\n}\n{\n \"b\": 2\n}", chunk),
                ElementsAre("1:{\n \"a\": 1\n}", "4:{\n \"b\": 2\n}"));
    EXPECT_THAT(split("[{},{\"a\"", chunk), ElementsAre("1:{}", "1:{\"a\"", "open"));
    EXPECT_THAT(split("[[[[\n{}", chunk), ElementsAre("1:[[[[", "2:{}"));
  }
}

TEST(Splitter, HoldsNoMoreOfAHugeEventThanItTakesToRefuseIt) {
  const Texts found = split("{\"" + std::string(1 << 20, 'x') + "\"}\n{}", 4096);
  ASSERT_EQ(found.size(), 2);
  EXPECT_EQ(found[0].size(), 2 + kMaxEventBytes + 1);
}

}  // namespace
}  // namespace allot::billing
