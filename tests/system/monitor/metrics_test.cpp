#include "daemon/monitor/metric_table.hpp"
#include "daemon/monitor/sampling/disk_forecast.hpp"
#include "tests/system/monitor/fixture.hpp"

#include <absl/strings/str_replace.h>
#include <sys/resource.h>

#include <regex>

namespace allot::harness {
namespace {

using testing::IsSupersetOf;
using Series = std::map<std::string, double>;

const std::string kShipped = ALLOT_SOURCE_DIR "/daemon/monitor/";

TEST(Metrics, GiveUsageAndTheLevelThatRefused) {
  const Daemon daemon(watched_config());
  const Client client = connect_to(daemon);
  ASSERT_TRUE(spend(client, "tokens/a", 500) && spend(client, "trial", 5));
  const auto hold = client.reserve(client.quota("tokens/b"), 400, {.ttl = 1h});
  ASSERT_FALSE(spend(client, "tokens/c", 200) || spend(client, "tokens/c", 200));
  ASSERT_TRUE(spend(client, "many/x", 10));
  ASSERT_FALSE(spend(client, "many/x", 1));
  daemon.ask({"ingest", "-"}, "junk\n");
  const std::string url = address_of(daemon);
  ASSERT_TRUE(
      eventually([&] { return scrape(url)["allot_template_refusals_total{template=\"many/*\"}"] == 1; }));
  EXPECT_THAT(scrape(url),
              IsSupersetOf(Series{{R"(allot_quota_limit{quota="tokens",kind="capacity"})", 1000},
                                  {R"(allot_quota_committed{quota="tokens",kind="capacity"})", 500},
                                  {R"(allot_quota_reserved{quota="tokens/b",kind="capacity"})", 400},
                                  {R"(allot_quota_grants_total{quota="tokens",kind="capacity"})", 2},
                                  {R"(allot_quota_refusals_total{quota="tokens",kind="capacity"})", 2},
                                  {R"(allot_quota_refusals_total{quota="tokens/c",kind="capacity"})", 0},
                                  {R"(allot_quota_refusals_total{quota="many/x",kind="capacity"})", 1},
                                  {R"(allot_quota_shadow_refusals_total{quota="trial",kind="capacity"})", 1},
                                  {R"(allot_template_used{template="tokens/*"})", 900},
                                  {R"(allot_template_full_quotas{template="many/*"})", 1},
                                  {R"(allot_metering_events_total{verdict="invalid"})", 1},
                                  {"allot_refusals_total", 3},
                                  {"allot_holds", 1},
                                  {"allot_ready", 1}}));
}

TEST(Metrics, HaveABoundAndStillCountEveryQuota) {
  const Daemon daemon(watched_config("max_quotas = 6"));
  open_many(connect_to(daemon));
  const std::string url = address_of(daemon);
  ASSERT_TRUE(eventually([&] { return scrape(url)[R"(allot_template_used{template="many/*"})"] == 1109; }));
  const Series series = scrape(url);
  EXPECT_THAT(series, testing::Contains(testing::Key(testing::StartsWith("allot_quota_limit"))).Times(6));
  EXPECT_THAT(series, IsSupersetOf(Series{{R"(allot_quota_committed{quota="many/last",kind="capacity"})", 9},
                                          {R"(allot_quota_limit{quota="jobs",kind="concurrency"})", 1},
                                          {R"(allot_template_quotas{template="many/*"})", 1101},
                                          {"allot_unwatched_quotas", 1098}}));
}

TEST(Metrics, ATemplatesRefusalsOutlastAnEviction) {
  const Daemon daemon(watched_config("[templates]\nevict_after = '1s'"));
  const std::string url = address_of(daemon);
  const Client client = connect_to(daemon);
  for (const double refusals : {1, 2}) {
    auto hold = client.reserve(client.quota("many/x"), 10);
    ASSERT_FALSE(spend(client, "many/x", 1));
    const auto counted = [&] { return scrape(url)[R"(allot_template_refusals_total{template="many/*"})"]; };
    ASSERT_TRUE(eventually([&] { return counted() == refusals; }));
    ASSERT_TRUE(hold->release());
    ASSERT_TRUE(
        eventually([&] { return scrape(url).at(R"(allot_template_quotas{template="many/*"})") == 0; }));
    EXPECT_EQ(counted(), refusals);
  }
}

TEST(Metrics, AndThePageNeedTheScopeAndEveryTenant) {
  const Daemon daemon(watched_config());
  const std::string url = address_of(daemon);
  for (const char* path : {"/metrics", "/status"}) {
    for (const auto& [token, code] : {std::pair{"", 401}, {"guess", 401}, {"reader", 403}, {"narrow", 403}})
      EXPECT_EQ(fetch(url, path, token).status, code) << path << " " << token;
    EXPECT_EQ(fetch(url, path).status, 200);
  }
}

TEST(Health, AFullDiskIsAliveButNotReady) {
  Daemon daemon(watched_config());
  const std::string url = address_of(daemon);
  EXPECT_EQ(fetch(url, "/readyz", "").status, 200);
  const auto limit_files = [&](rlim_t bytes) {
    const rlimit limit{bytes, RLIM_INFINITY};
    ASSERT_EQ(prlimit(daemon.process().pid(), RLIMIT_FSIZE, &limit, nullptr), 0);
  };
  const Client client = connect_to(daemon);
  limit_files(1);
  ASSERT_TRUE(spend(client, "tokens", 1));
  ASSERT_TRUE(eventually([&] { return fetch(url, "/readyz", "").body.find("full") != std::string::npos; }));
  EXPECT_EQ(fetch(url, "/readyz", "").status, 503);
  EXPECT_EQ(fetch(url, "/healthz", "").status, 200);
  EXPECT_EQ(scrape(url).at("allot_ready"), 0);
  EXPECT_THAT(daemon.allot({"top", "--interval", "100ms"}).out,
              AllOf(HasSubstr("unavailable: "), HasSubstr("jobs")));
  limit_files(RLIM_INFINITY);
  EXPECT_TRUE(eventually([&] { return fetch(url, "/readyz", "").status == 200; }));
}

TEST(DiskForecast, FollowsTheLastHourAndStartsAgainWhenRoomIsMade) {
  monitor::DiskForecast disk;
  const auto after = [&](std::chrono::minutes time, std::uint64_t free_bytes) {
    disk.add(monitor::DiskForecast::Time(time), free_bytes);
    return disk.status().at("disk_full_in_ms");
  };
  EXPECT_EQ(after(0min, 1000), nullptr);
  EXPECT_EQ(after(10min, 900), 90 * 60'000);
  EXPECT_EQ(after(70min, 600), 120 * 60'000);
  EXPECT_EQ(after(130min, 610), nullptr) << "retention holds it level";
  EXPECT_EQ(after(131min, 5000), nullptr);
  EXPECT_EQ(after(132min, 4000), 4 * 60'000);
}

TEST(DiskForecast, IsInStatusAndMetricsWhileTheDiskFills) {
  const Daemon daemon(watched_config());
  const std::string url = address_of(daemon);
  int files = 0;
  EXPECT_TRUE(eventually([&] {
    daemon.folder().write(fmt::format("filler-{}", ++files), std::string(1 << 20, 'x'));
    std::this_thread::sleep_for(100ms);
    return daemon.ask({"status"}).at("disk_full_in_ms").is_number() &&
           scrape(url)["allot_disk_full_in_seconds"] > 0;
  }));
}

TEST(Prometheus, RulesFireWhenTheyShould) {
  REQUIRE_PROGRAM("promtool");
  const Finished tested =
      run({"promtool", "test", "rules", ALLOT_SOURCE_DIR "/tests/system/monitor/alerts_test.yml"});
  EXPECT_EQ(tested.code, 0) << tested;
}

std::set<std::string> metrics_named_in(const std::string& text) {
  const std::regex name("allot_[a-z_]+");
  return {std::sregex_token_iterator(text.begin(), text.end(), name), {}};
}

TEST(Prometheus, RulesDashboardAndManualNameOnlyRealMetrics) {
  const Daemon daemon(watched_config());
  std::set<std::string> real = metrics_named_in(fetch(address_of(daemon), "/metrics").body);
  for (const auto& metric : monitor::kVitalMetrics) {
    const std::string name = metric.name;
    if (name.starts_with("fleet_") || name.ends_with("_close_seconds") || name.ends_with("_age_seconds") ||
        name == "disk_full_in_seconds") {
      real.insert("allot_" + name);  // this daemon has no fleet, invoice or tenant, and no forecast yet
    } else {
      EXPECT_TRUE(real.contains("allot_" + name)) << name;
    }
  }
  EXPECT_THAT(real, IsSupersetOf(metrics_named_in(read_file(kShipped + "alerts.yml"))));
  EXPECT_THAT(real, IsSupersetOf(metrics_named_in(read_file(kShipped + "dashboard.json"))));
  EXPECT_EQ(real, metrics_named_in(read_file(ALLOT_SOURCE_DIR "/docs/guides/monitoring.md")));
}

class RealPrometheus {
 public:
  explicit RealPrometheus(const std::string& target)
      : process_({"prometheus", "--web.listen-address=127.0.0.1:0",
                  "--storage.tsdb.path=" + (folder_.path() / "data").string(),
                  "--config.file=" + folder_.write("config.yml", fmt::format(kConfig, kShipped, target))}) {}

  // Null until it is up.
  Json query(const std::string& expression) {
    std::smatch found;
    const std::string log = process_.err();
    if (!std::regex_search(log, found, std::regex(R"("Listening on" address=(\S+))"))) return {};
    const std::string path = "/api/v1/query?query=" + httplib::detail::encode_query_param(expression);
    const Json answer = Json::parse(fetch("http://" + found.str(1), path, "").body, nullptr, false);
    return answer.is_object() ? answer : Json();
  }
  Json series(const std::string& expression) { return query(expression)["data"]["result"]; }

 private:
  static constexpr std::string_view kConfig = R"(
global: {{scrape_interval: 500ms}}
rule_files: ["{}alerts.yml"]
scrape_configs:
  - {{job_name: allot, authorization: {{credentials: watcher}}, static_configs: [{{targets: ["{}"]}}]}}
)";
  TempDir folder_;
  Process process_;
};

TEST(Prometheus, ScrapesAnOddNameAndAnswersEachQueryOfTheDashboard) {
  REQUIRE_PROGRAM("prometheus");
  const Daemon daemon(watched_config());
  const std::string url = address_of(daemon);
  const std::string odd = R"(many/é"} 1 \n{\)";
  ASSERT_TRUE(spend(connect_to(daemon), odd, 7));
  const Finished linted = run({"promtool", "check", "metrics"}, fetch(url, "/metrics").body);
  EXPECT_EQ(linted.code, 0) << linted;

  RealPrometheus prometheus(url.substr(7));
  ASSERT_TRUE(eventually([&] { return !prometheus.series("rate(allot_grants_total[1m])").empty(); }));
  EXPECT_EQ(prometheus.series("last_over_time(allot_quota_committed[5m]) == 7")[0]["metric"]["quota"], odd);
  const Json dashboard = Json::parse(read_file(kShipped + "dashboard.json"));
  for (const Json& panel : dashboard.at("panels")) {
    for (const Json& target : panel.value("targets", Json::array())) {
      const std::string expression = absl::StrReplaceAll(
          target.at("expr").get<std::string>(),
          {{"$instance", ".*"}, {"$domain", ".*"}, {"$quota", ".*"}, {"$__rate_interval", "1m"}});
      Json answer;
      // A scrape that times out leaves every series stale until the next.
      ASSERT_TRUE(eventually([&] {
        answer = prometheus.query(expression);
        return answer["status"] == "success" &&
               answer["data"]["result"].empty() == (expression.find("fleet") != std::string::npos);
      })) << expression
          << answer;
    }
  }
}

}  // namespace
}  // namespace allot::harness
