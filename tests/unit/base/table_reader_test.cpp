#include "base/table/table_reader.hpp"

#include <gmock/gmock.h>
#include <sys/mman.h>
#include <unistd.h>

namespace allot::text {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// Each row as "line name=amount", or as its error.
std::vector<std::string> rows_of(const std::string& content,
                                 const std::string& amount_column = "InputTokens") {
  const int file = memfd_create("table", 0);
  EXPECT_EQ(write(file, content.data(), content.size()), static_cast<ssize_t>(content.size()));
  std::vector<std::string> rows;
  try {
    TableReader table("/proc/self/fd/" + std::to_string(file), {{"name"}, {amount_column}, {"note", false}},
                      {.name = "t", .max_row_bytes = 1024});
    for (bool more = true; more;) {
      try {
        more = table.next();
        if (!more) break;
        const std::uint64_t amount = table.amount(1);
        rows.push_back(std::to_string(table.line()) + " " + table.text(0) + "=" + std::to_string(amount));
      } catch (const BadInput& error) {
        rows.emplace_back(error.what());
      }
    }
  } catch (const BadInput& error) {
    rows.emplace_back(error.what());
  }
  close(file);
  return rows;
}

TEST(Csv, SpreadsheetHabitsChangeNothing) {
  for (const char* content : {
           "name,InputTokens\na,4808\nb,7\n",
           "\xef\xbb\xbfname,InputTokens\r\na,4808\r\nb,7",
           "name,InputTokens\ra,4808\rb,7\r",
           "name;InputTokens\na;4808,00\nb;7\n",
           "InputTokens\tname\t\n4 808\ta\t\n7\tb\n",
           "name | InputTokens\na | 4808.0\nb | 7\n",
           " NAME ,input tokens\n\"a\",\"4,808\"\nb,\" 7 \"\n,\n\n",
       }) {
    EXPECT_THAT(rows_of(content), ElementsAre("2 a=4808", "3 b=7")) << content;
  }
}

TEST(Csv, LinesAreCountedPastTitlesGapsAndQuotedBreaks) {
  EXPECT_THAT(rows_of("Usage; 5\" disks, May\n\nname,InputTokens\n\"a\nb\",1\n,\nc,2\n"),
              ElementsAre("4 a\nb=1", "7 c=2"));
}

TEST(Csv, AMissingOrDoubledColumnIsNamed) {
  EXPECT_THAT(rows_of("title\nname;Output\na;1\n"),
              ElementsAre(R"(t:2: no column "InputTokens"; the header has "name, Output")"));
  EXPECT_THAT(rows_of("name,InputTokens,InputTokens\n"), ElementsAre(HasSubstr("t:1: two columns")));
  EXPECT_THAT(rows_of("\n\n"), ElementsAre("t:1: the file is empty"));
}

TEST(Csv, EachBrokenRowIsNamedAndTheRestAreRead) {
  EXPECT_THAT(rows_of("name,InputTokens\na\nb,4,808\nc,\nd,-1\n\"e\"x,1\n" + std::string(5000, 'x') +
                      "\nf,1\n\"g,1\n"),
              ElementsAre(HasSubstr("t:2: the row has 1 field,"), HasSubstr("t:3: the row has 3 fields"),
                          HasSubstr("t:4: column \"InputTokens\": it is empty"), HasSubstr("negative"),
                          HasSubstr("t:6: a stray quote"), "t:7: the line is longer than 1 KiB", "8 f=1",
                          "t:9: a quote opens here and never closes"));
}

TEST(Csv, AGroupThatCouldBeDecimalsIsRefused) {
  EXPECT_THAT(rows_of("name;InputTokens\na;1.000\n"), ElementsAre(HasSubstr("\"1.000\" is ambiguous")));
}

TEST(Csv, AnExponentIsTakenOnlyIfNoDigitIsLost) {
  EXPECT_THAT(rows_of("name,InputTokens\na,4.808E+03\nb,4.00E+01\nc,1.23457E+11\n"),
              ElementsAre("2 a=4808", "3 b=40", HasSubstr("may have been rounded")));
}

TEST(Csv, AClosingTotalIsNotCountedAsARow) {
  EXPECT_THAT(rows_of("firm,name,InputTokens\nTotal,a,1\nOther,b,2\nTotal,,3\n,,\n"),
              ElementsAre("2 a=1", "3 b=2", HasSubstr("t:4: the last row looks like a total")));
}

TEST(Csv, Utf16IsRefusedWithTheCure) {
  EXPECT_THAT(rows_of(std::string("\xff\xfen\0a\0", 6)), ElementsAre(HasSubstr("save it as CSV UTF-8")));
}

TEST(JsonLines, ReadsNestedMembersWithoutRounding) {
  EXPECT_THAT(rows_of(R"({"x":[{"name":"no"}],"usage":{"in":9007199254740993.0},"name":"a"}

{"name":"b","Usage":{"out":1,"IN":"7"}})",
                      "usage.in"),
              ElementsAre("1 a=9007199254740993", "3 b=7"));
}

TEST(JsonLines, EachBrokenLineIsNamedAndTheRestAreRead) {
  const std::string deep = "{\"a\":" + std::string(100, '[');
  EXPECT_THAT(
      rows_of("{\"name\":\"a\"}\n{\"name\":\n7\n" + deep +
                  "\n{\"name\":\"a\",\"n\":1,\"n\":2}\n{\"name\":\"z\",\"n\":1}",
              "n"),
      ElementsAre("t:1: no member \"n\"", HasSubstr("t:2: broken JSON"), HasSubstr("t:3: the line is not"),
                  HasSubstr("t:4: nested deeper"), HasSubstr("t:5: two members"), "6 z=1"));
}

}  // namespace
}  // namespace allot::text
