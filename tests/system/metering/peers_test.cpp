// Other people's programs and accounts against the daemon.
#include "tests/support/browser.hpp"
#include "tests/system/metering/fixture.hpp"

#include <unistd.h>

namespace allot::harness {
namespace {

const std::string kHere = ALLOT_SOURCE_DIR "/tests/system/metering";

TEST(CloudEventsSdk, PostsInEachMode) {
  if (!exists(Path(kHere) / "node_modules/cloudevents")) GTEST_SKIP() << "run ./dev test --all";
  const Daemon daemon("[http]\nport = 0\n" + principal("sdk", "'ingest'", "'acme'") + kPriced);
  const Finished posted = run({"node", kHere + "/post_with_sdk.mjs", url_of(daemon) + "/v1/events", "sdk"});
  EXPECT_EQ(posted.out, "accepted\naccepted\nduplicate\nduplicate,duplicate,accepted\n") << posted;
  EXPECT_THAT(invoice(daemon), Has(R"({"total": "41.50"})"));
}

TEST(InvoicePage, ShowsATenantsMarkupAsTextInChromium) {
  if (run({"sh", "-c", "command -v chromium"}).code != 0) GTEST_SKIP() << "run ./dev deps";
  const Daemon daemon("[http]\nport = 0\n" + principal("clerk", "'export'", "'*'") + kPriced);
  ingest(daemon, event("a", "6", "<img src=x><b>"));
  const std::string url = url_of(daemon).insert(7, "any:clerk@") +
                          "/v1/tenants/%3Cimg%20src=x%3E%3Cb%3E/invoices/2024-09/export/html";
  EXPECT_THAT(page_in_chromium(url), AllOf(HasSubstr("<bdi>&lt;img src=x&gt;&lt;b&gt;</bdi>"),
                                           HasSubstr("41.50 USD</td>"), HasSubstr("</rect>")));
}

TEST(PeerCredentials, LimitAUserToItsTenantInEveryCommand) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can act as other users";
  const Daemon daemon(
      "[access]\nusers = [60002]\n[[principal]]\nname = 'acme-ops'\nusers = [60001]\nscopes = ['ingest', "
      "'read', 'operate']\ntenants = ['acme']\n" +
      kPriced);
  permissions(daemon.folder().path(), std::filesystem::perms::others_exec,
              std::filesystem::perm_options::add);
  const auto as = [&](const char* user, Words words, const std::string& input = "") {
    words.insert(words.begin(), "--json");
    words = daemon.command(words);
    words.insert(words.begin(), {"setpriv", "--reuid", user, "--regid", user, "--clear-groups"});
    return run(words, input).json_lines();
  };
  const std::string theirs =
      ingest(daemon, event("a", "1", "rival") + event("b", "NaN", "rival"))["not_taken"][0]["set_aside"];
  const Json sent = as("60001", {"ingest", "-"}, event("a", "5") + event("c", "1", "rival") + "junk");
  EXPECT_THAT(sent, Has(R"([{"accepted": 1, "forbidden": 1, "invalid": 1}])"));
  for (const Words& words : {Words{"usage", "rival", "2024-09"},
                             {"invoice", "show", "rival", "2024-09"},
                             {"invoice", "close", "rival", "2024-09"},
                             {"invoice", "explain", "rival", "2024-09", "1"},
                             {"invoice", "export", "acme", "2024-09"},
                             {"dead-letters", "list", "rival"},
                             {"billing", "rebuild"},
                             {"reload"},
                             {"query", "tokens"},
                             {"list"}}) {
    EXPECT_THAT(as("60001", words), Has(R"([{"status": "forbidden"}])")) << words[0];
  }
  EXPECT_THAT(as("60001", {"dead-letters", "discard", theirs}), Has(R"([{"status": "invalid"}])"));
  EXPECT_THAT(as("60001", {"dead-letters", "retry", sent[0]["not_taken"][1]["set_aside"], "--event",
                           daemon.folder().write("e", event("z", "1", "rival"))}),
              Has(R"([{"status": "forbidden"}])"));
  for (const Words& words : {Words{"dead-letters", "list"}, {"invoice", "list"}}) {
    const Json rows = as("60001", words);
    ASSERT_EQ(rows.size(), 1);
    EXPECT_EQ(rows[0]["tenant"], "acme");
  }
  EXPECT_THAT(as("60002", {"ingest", "-"}, event("d", "1")), Has(R"([{"status": "forbidden"}])"));
  EXPECT_THAT(as("60002", {"invoice", "show", "acme", "2024-09"}), Has(R"([{"status": "forbidden"}])"));
  EXPECT_THAT(daemon.ask({"invoice", "explain", "acme", "2024-09"}), Has(R"({"actor": "acme-ops"})"));
}

}  // namespace
}  // namespace allot::harness
