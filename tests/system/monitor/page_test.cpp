#include "tests/support/browser.hpp"
#include "tests/system/monitor/fixture.hpp"

namespace allot::harness {
namespace {

const std::string kMarkup = R"(many/"><img src=x onerror=alert(1)>&amp;)";

TEST(StatusPage, DrawsUsageOverTimeAndNarrowsToAQuota) {
  const Daemon daemon(watched_config("sample_every = '100ms'"));
  const std::string url = address_of(daemon);
  const Client client = connect_to(daemon);
  const auto comes_to_show = [&](const char* pattern) {
    return eventually(
        [&] { return testing::Value(fetch(url, "/status?quota=many%2Fa").body, ContainsRegex(pattern)); });
  };
  ASSERT_TRUE(spend(client, "many/a", 2) && spend(client, "many/ab", 1));
  ASSERT_TRUE(comes_to_show("M1000 80.0h0"));  // a line begins at the present, and counts down from the top
  ASSERT_TRUE(spend(client, "many/a", 5));
  EXPECT_TRUE(comes_to_show("M1000 30.0h0[^\"]*L[0-9]+ 80.0"));

  EXPECT_THAT(fetch(url, "/status?quota=many%2Fa&range=long").body,
              AllOf(HasSubstr("<td>70%</td>"), Not(HasSubstr("many/ab")), Not(HasSubstr("tokens"))));
  EXPECT_EQ(fetch(url, "/status?range=year").status, 400);
  EXPECT_EQ(fetch(url, "/status?quota=a%2F%2Fb").status, 400);
  EXPECT_EQ(fetch(url, "/status?domain=none").status, 404);
}

TEST(StatusPage, TakesATokenAsAPasswordAndShowsMarkupAsTextInChromium) {
  REQUIRE_PROGRAM("chromium");
  const Daemon daemon(watched_config("sample_every = '100ms'"));
  ASSERT_TRUE(spend(connect_to(daemon), kMarkup, 9));
  const std::string url = address_of(daemon);
  ASSERT_TRUE(eventually([&] { return fetch(url, "/status").body.find("<b>90%</b>") != std::string::npos; }));
  const std::string as_text = R"("&gt;&lt;img src=x onerror=alert(1)&gt;&amp;amp;</bdi>)";
  EXPECT_THAT(page_in_chromium("http://any:watcher@" + url.substr(7) + "/"),
              AllOf(HasSubstr("<span>many/</span>" + as_text), HasSubstr("<bdi>many/" + as_text),
                    HasSubstr("</path></svg>"), Not(HasSubstr("<img"))));

  const httplib::Response narrowed =
      fetch(url, "/status?quota=" + httplib::detail::encode_query_param(kMarkup));
  EXPECT_THAT(narrowed.body, AllOf(HasSubstr("<td>90%</td>"), Not(HasSubstr("<img"))));
  EXPECT_THAT(narrowed.get_header_value("Content-Security-Policy"), HasSubstr("default-src 'none'"));
}

}  // namespace
}  // namespace allot::harness
