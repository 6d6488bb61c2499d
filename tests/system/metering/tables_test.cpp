// Tables as providers export them.
#include "tests/system/metering/fixture.hpp"

#include <absl/strings/str_replace.h>

namespace allot::harness {
namespace {

const std::string kExport =
    "day_start,project,key,model,input_tokens,output_tokens\n"
    "1743465600,,,,,\n"
    "1743552000,p1,k1,small,1200.0,300.0\n"
    "1743552000,p1,k2,small,50.0,5.0\n";

class Tables : public testing::Test {
 protected:
  Json load(const std::string& table, const Words& more) const {
    Words words{"ingest", "-", "--map", "tenant=project,time=day_start"};
    words.insert(words.end(), more.begin(), more.end());
    return daemon.ask(words, table);
  }
  Json usage() const { return daemon.ask({"usage", "p1", "2025-04", "--by", "day"})["usage"]; }

  const Words each_meter{"--map",      "id=day_start+key+model", "--quantity", "in=input_tokens",
                         "--quantity", "out=output_tokens"};
  const Daemon daemon{
      "[[quota]]\nname = 'q'\nlimit = 10_000\n[[meter]]\nname = 'in'\n[[meter]]\nname = 'out'\n"
      "[[meter]]\nname = 'calls'\naggregation = 'count'"};
};

TEST_F(Tables, AReplaySkipsAndCountsADayWithNoUsage) {
  for (const std::string& table : {kExport, gzipped(kExport)}) {
    EXPECT_THAT(daemon.ask({"replay", "-", "--quota", "q", "--amount", "input_tokens+output_tokens"}, table),
                Has(R"({"exit": 0, "requests": 2, "committed": 1555, "empty": 1})"));
  }
}

TEST_F(Tables, EachRowGivesAnEventForEachMeterAndTheSameOnesHoweverItIsSaved) {
  EXPECT_THAT(load(kExport, each_meter), Has(R"({"exit": 0, "accepted": 4, "empty": 1})"));
  const auto with = [](const char* from, const char* to) {
    return absl::StrReplaceAll(kExport, {{from, to}});
  };
  for (const std::string& table :
       {kExport, gzipped(kExport.substr(0, 90)) + gzipped(kExport.substr(90)),
        "\xEF\xBB\xBF" + with("\n", "\r\n"), absl::StrReplaceAll(kExport, {{",", ";"}, {".", ","}}),
        with("1743552000", "1743552000000"), with("1743552000", "1743552000.0"),
        with("1743552000", "\"1,743,552,000\""), with("1743552000", "2025-04-02T02:00:00+02:00")}) {
    EXPECT_THAT(load(table, each_meter), Has(R"({"exit": 0, "duplicate": 4, "empty": 1})")) << table;
  }
  EXPECT_THAT(usage(),
              Has(R"([{"meter": "in", "start": "2025-04-02", "quantity": "1250"}, {"quantity": "305"}])"));
}

TEST_F(Tables, ColumnsAddUpAndDifferentRowsNeverShareAnId) {
  const std::string table =
      "day_start,project,a,b,x,y\n1743552000,p1,1+2,3,0.5,\n1743552000,p1,1,2+3,1,2\n"
      "1743552000,p1,1\\,+3,4,0\n1743552000,p1,1\\+,3,8,0\n1743552000,p1,5,6,1,many\n";
  EXPECT_THAT(load(table, {"--map", "id=a+b,quantity=x+y", "--set", "meter=in,reason=late, as ever"}),
              Has(R"({"accepted": 4, "invalid": 1, "not_taken": [{"line": 6}]})"));
  EXPECT_THAT(usage(), Has(R"([{"quantity": "15.5"}])"));
  EXPECT_THAT(
      load("day_start,project,id,x+y\n1743552000,p1,z,2\n", {"--map", "quantity=x+y", "--set", "meter=in"}),
      Has(R"({"accepted": 1})"));
}

TEST_F(Tables, ARowOfAMeterThatCountsNeedsNoQuantity) {
  EXPECT_THAT(load("id,day_start,project,type,quantity\n1,1743552000,p1,calls,\n2,1743552000,p1,in,\n", {}),
              Has(R"({"exit": 0, "accepted": 1, "empty": 1})"));
}

TEST_F(Tables, WhatCannotBeReadWithoutGuessingIsRefusedWithItsCure) {
  EXPECT_THAT(load(kExport, {"--quantity", "in=input_tokens"}), IsInvalid("--map id="));
  EXPECT_THAT(load(kExport, {"--quantity", "in=input_tokens", "--set", "meter=in"}),
              IsInvalid("leave them out"));
  for (const char* time : {"20250402", "202504021030", "1.74355E+09"}) {
    EXPECT_THAT(load(absl::StrReplaceAll(kExport, {{"1743552000", time}}), each_meter),
                Has(R"({"exit": 2, "accepted": 0, "invalid": 2})"));
  }
  const std::string packed = gzipped(kExport);
  EXPECT_THAT(load(packed.substr(0, packed.size() - 4), each_meter)["not_taken"].dump(),
              HasSubstr("cut short"));
}

TEST(Ingest, ReadsGzippedEvents) {
  const Daemon daemon(kPriced);
  std::string events;
  for (int i = 0; i < 3000; ++i) events += event(std::to_string(i), "1");
  const std::string packed = gzipped(events);
  EXPECT_THAT(ingest(daemon, packed), Has(R"({"exit": 0, "accepted": 3000})"));
  EXPECT_THAT(ingest(daemon, packed.substr(0, packed.size() / 2)), IsInvalid("cut short"));
}

}  // namespace
}  // namespace allot::harness
