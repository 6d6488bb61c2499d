#include "base/text/units.hpp"
#include "base/text/number.hpp"
#include "base/text/printable.hpp"

#include <gmock/gmock.h>

#include <random>

namespace allot::text {
namespace {

using namespace std::chrono_literals;

auto refused_as(const char* cause) { return testing::ThrowsMessage<BadInput>(testing::HasSubstr(cause)); }

TEST(Amount, ReadsUnitsExactly) {
  EXPECT_EQ(parse_amount("0"), 0U);
  EXPECT_EQ(parse_amount(" 1_000 "), 1000U);
  EXPECT_EQ(parse_amount("5MB"), 5'000'000U);
  EXPECT_EQ(parse_amount("2k"), 2000U);
  EXPECT_EQ(parse_amount("10TiB"), 10ULL << 40);
  EXPECT_EQ(parse_amount("1.5 GiB"), 3U << 29);
  EXPECT_EQ(parse_amount("4808.000"), 4808U);
  EXPECT_EQ(parse_amount("18446744073709551615"), UINT64_MAX);
}

TEST(Amount, NamesWhyItIsRefused) {
  EXPECT_THAT([] { parse_amount("-5"); }, refused_as("negative"));
  EXPECT_THAT([] { parse_amount("18446744073709551616"); }, refused_as("overflows"));
  EXPECT_THAT([] { parse_amount("16EiB"); }, refused_as("overflows"));
  EXPECT_THAT([] { parse_amount(std::string(400, '9') + "EiB"); }, refused_as("overflows"));
  EXPECT_THAT([] { parse_amount("1.5"); }, refused_as("whole"));
  for (const char* text : {"5m", "5XB"}) EXPECT_THAT([&] { parse_amount(text); }, refused_as("unknown unit"));
  for (const char* text : {"", "abc", "1e6", "0x10", "1.", "_1", "1 2", "1,000"}) {
    EXPECT_THAT([&] { parse_amount(text); }, refused_as("not an amount")) << text;
  }
}

TEST(Amount, IsShownWithGroupsOrUnits) {
  EXPECT_EQ(format_amount(999), "999");
  EXPECT_EQ(format_amount(18'305'870), "18,305,870");
  EXPECT_EQ(format_bytes(12 << 20), "12 MiB");
  EXPECT_EQ(format_bytes(1536), "1.5 KiB");
}

TEST(Duration, ReadsCompoundForms) {
  EXPECT_EQ(parse_duration("250ms"), 250ms);
  EXPECT_EQ(parse_duration("1h30m"), 90min);
  EXPECT_EQ(parse_duration("0.5s"), 500ms);
  EXPECT_EQ(parse_duration("7 days"), 168h);
  EXPECT_EQ(parse_duration("0"), 0ms);
}

TEST(Duration, NamesWhyItIsRefused) {
  EXPECT_THAT([] { parse_duration("30"); }, refused_as("with a unit"));
  EXPECT_THAT([] { parse_duration("-1s"); }, refused_as("negative"));
  EXPECT_THAT([] { parse_duration("0.5ms"); }, refused_as("whole"));
  EXPECT_THAT([] { parse_duration("99999999999999999999999d"); }, refused_as("100 years"));
}

TEST(Duration, ReadsBackWhatItShows) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 1000; ++i) {
    const std::chrono::milliseconds duration(static_cast<std::int64_t>(random() >> (23 + i % 40)));
    ASSERT_EQ(parse_duration(format_duration(duration)), duration);
  }
}

TEST(Time, IsTheSameInstantInAnyOffset) {
  EXPECT_EQ(parse_time("2024-09-03T10:00:00Z"), 1'725'357'600'000);
  EXPECT_EQ(format_time(parse_time("2024-09-03T19:00:00.1239+09:00")), "2024-09-03T10:00:00.123Z");
  EXPECT_EQ(format_time(parse_time("2024-09-03")), "2024-09-03T00:00:00.000Z");
  for (const char* text : {"2024-09-03T10:00:00", "2024-02-30T10:00:00Z", "infinite-future", "yesterday"}) {
    EXPECT_THAT([&] { parse_time(text); }, refused_as("not a time")) << text;
  }
}

TEST(PlainNumber, UngroupsWhatReadsOneWay) {
  for (const char* text :
       {"1,234,567", "1.234.567", "1 234 567", "1'234'567", "12,34,567", "1\u202f234\u202f567"}) {
    EXPECT_EQ(plain_number(text, DecimalMark::unknown), "1234567") << text;
  }
  EXPECT_EQ(plain_number("-1.234,50", DecimalMark::unknown), "-1234.50");
  EXPECT_EQ(plain_number("0,125", DecimalMark::unknown), "0.125");
  EXPECT_EQ(plain_number("1,23,4", DecimalMark::point), "1,23,4");
}

TEST(PlainNumber, NeverGuessesBetweenThousandsAndDecimals) {
  EXPECT_THAT([] { plain_number("1.000", DecimalMark::unknown); }, refused_as("ambiguous"));
  EXPECT_EQ(plain_number("1.000", DecimalMark::comma), "1000");
  EXPECT_EQ(plain_number("1.000", DecimalMark::point), "1.000");
}

TEST(Printable, EscapesWhatCouldDriveATerminal) {
  EXPECT_EQ(printable("a\x1b[2J\n\xff\u009b\u202e"), R"(a\x1b[2J\x0a\xff\u009b\u202e)");
  EXPECT_EQ(printable("東京 é"), "東京 é");
  EXPECT_LT(quote(std::string(10'000, 'x')).size(), 300U);
}

TEST(Printable, KnowsMalformedUtf8) {
  EXPECT_TRUE(is_utf8("\U0010ffff"));
  for (const char* text : {"\xc0\xaf", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xe6\x9d", "\x80"})
    EXPECT_FALSE(is_utf8(text));
}

}  // namespace
}  // namespace allot::text
