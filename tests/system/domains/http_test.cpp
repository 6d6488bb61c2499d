#include "tests/system/domains/fixture.hpp"

#include <httplib.h>

#include <future>
#include <set>

namespace allot::harness {
namespace {

std::string quota_principal(const std::string& name, const std::string& more) {
  return fmt::format("[[principal]]\nname = '{}'\ntoken_sha256 = '{}'\n{}\n", name, crypto::sha256_hex(name),
                     more);
}

class HttpQuotas : public testing::Test {
 protected:
  static std::string config() {
    return edited(kTwoDomains, "{name = 'jobs',",
                  "{name = 'requests/*', rate = '1/h', burst = 2}, {name = 'jobs',") +
           "[http]\nport = 0\n" + quota_principal("all", "scopes = ['reserve', 'operate']\nquotas = ['*']") +
           quota_principal("one", "scopes = ['reserve']\nquotas = ['private/one', 'requests']") +
           quota_principal("viewer", "scopes = ['query']\nquotas = ['private']") +
           quota_principal(
               "acme",
               "domain = 'acme'\nscopes = ['reserve', 'read', 'ingest']\nquotas = ['*']\ntenants = ['*']") +
           kPriced + "quota = 'tokens/{tenant}'\n";
  }

  // The body, with the code as "http". A null `body` makes it a GET.
  Json send(const char* token, const std::string& path, const char* body,
            const httplib::Headers& headers = {}, const char* type = "application/json") const {
    httplib::Client client(url);
    client.set_bearer_token_auth(token);
    client.set_read_timeout(60);
    const httplib::Result result =
        body == nullptr ? client.Get(path) : client.Post(path, headers, body, type);
    if (!result) return {{"error", httplib::to_string(result.error())}};
    Json reply = Json::parse(result->body);
    reply["http"] = result->status;
    if (result->has_header("Retry-After"))
      reply["Retry-After"] = std::stoi(result->get_header_value("Retry-After"));
    return reply;
  }
  std::string hold(const char* token, const char* body) const {
    return "/v1/reservations/" + send(token, "/v1/reservations", body).at("id").get<std::string>();
  }

  Daemon daemon{config()};
  std::string url = url_of(daemon);
};

TEST_F(HttpQuotas, AHoldIsExtendedAndCommittedDurably) {
  const std::string path = hold(
      "all",
      R"({"quotas":[{"quota":"private/é","amount":9},{"quota":"private/b","amount":5}],"ttl_ms":600000})");
  EXPECT_THAT(send("viewer", "/v1/quotas/private/%C3%A9", nullptr), Has(R"({"http":200, "reserved":9})"));
  EXPECT_GT(send("all", path + "/extend", R"({"ttl_ms":9000000})").at("expires_at"),
            send("all", "/v1/reservations", R"({"quota":"private/c","amount":1,"ttl_ms":700000})")
                .at("expires_at"));
  EXPECT_THAT(send("all", path + "/commit", R"({"amounts":[10,5]})"),
              Has(R"({"http":409, "status":"exceeds_hold"})"));
  for (int repeat = 0; repeat < 2; ++repeat)
    EXPECT_THAT(send("all", path + "/commit", R"({"amounts":[4,5]})"),
                Has(R"({"http":200, "state":"committed"})"));
  EXPECT_THAT(send("all", path + "/release", ""), Has(R"({"http":409, "status":"already_committed"})"));
  EXPECT_THAT(send("all", "/v1/free", R"({"quota":"private/b","amount":2})"), Has(R"({"http":200})"));
  daemon.kill();
  EXPECT_THAT(daemon.verify(),
              Has(R"({"quotas":{"private/é":{"committed":4}, "private/b":{"committed":3}}})"));
}

TEST_F(HttpQuotas, ARefusalSaysWhenToRetryAndAKeySpendsOnce) {
  const char* const two = R"({"quota":"requests/a","amount":2})";
  EXPECT_THAT(send("one", "/v1/consume", two, {{"Idempotency-Key", "k"}}),
              Has(R"({"http":200, "replayed":false})"));
  EXPECT_THAT(send("one", "/v1/consume", two, {{"Idempotency-Key", "\"k\""}}),
              Has(R"({"http":200, "replayed":true})"));
  EXPECT_THAT(send("one", "/v1/consume", R"({"quota":"requests/a","amount":1})", {{"Idempotency-Key", "k"}}),
              Has(R"({"http":422, "status":"key_conflict"})"));
  const Json refusal = send("one", "/v1/reservations", two);
  EXPECT_THAT(refusal, Has(R"({"http":429, "status":"exhausted", "quota":"requests/a"})"));
  EXPECT_NEAR(refusal.value("Retry-After", 0), 7200, 300);
  EXPECT_THAT(send("one", "/v1/consume", R"({"quota":"requests/a","amount":3})"),
              Has(R"({"http":422, "status":"never_fits"})"));
  EXPECT_THAT(send("all", "/v1/quotas/nothing", nullptr), Has(R"({"http":404, "status":"unknown_quota"})"));
}

TEST_F(HttpQuotas, AReleasedKeyIsNoGrantUntilItIsReservedAgain) {
  const auto reserve = [&](const char* body) {
    return send("one", "/v1/reservations", body, {{"Idempotency-Key", "k"}});
  };
  const char* const once = R"({"quota":"requests/a","amount":1})";
  const Json granted = reserve(once);
  EXPECT_THAT(granted["limits"][0], Has(R"({"limit":2, "remaining":1})"));
  EXPECT_TRUE(granted["limits"][0]["resets_at"].is_string());
  EXPECT_THAT(send("one", "/v1/reservations/" + granted.value("id", "") + "/release", ""),
              Has(R"({"http":200})"));
  EXPECT_THAT(reserve(once), Has(R"({"http":409, "status":"already_released"})"));
  EXPECT_THAT(reserve(R"({"quota":"requests/a","amount":1,"reserve_again":true})"),
              Has(R"({"http":200, "state":"held", "replayed":false})"));
}

TEST_F(HttpQuotas, AWaiterHoldsUpNoOtherRequest) {
  const std::string path = hold("one", R"({"quota":"private/one","amount":1000000,"ttl_ms":600000})");
  auto waiter = std::async(std::launch::async, [&] {
    return send("one", "/v1/reservations", R"({"quota":"private/one","amount":1,"wait_ms":60000})");
  });
  ASSERT_TRUE(
      eventually([&] { return send("one", "/v1/quotas/private/one", nullptr)["queue_length"] == 1; }));
  EXPECT_THAT(send("one", path + "/release", ""), Has(R"({"http":200, "state":"released"})"));
  EXPECT_THAT(waiter.get(), Has(R"({"http":200, "state":"held"})"));
  EXPECT_THAT(send("one", path + "/release", ""), Has(R"({"http":200})"));
}

TEST_F(HttpQuotas, ATokenReachesOnlyItsOwnQuotasAndTheirHolds) {
  const char* const other = R"({"quota":"private/ones","amount":1,"ttl_ms":600000})";
  EXPECT_THAT(send("stranger", "/v1/reservations", other), Has(R"({"http":401})"));
  for (const char* token : {"one", "viewer", "acme"})
    EXPECT_THAT(send(token, "/v1/reservations", other), Has(R"({"http":403})")) << token;
  EXPECT_THAT(send("one", "/v1/free", R"({"quota":"private/one","amount":1})"), Has(R"({"http":403})"));
  const std::string rivals = hold("all", R"({"quota":"private/rival","amount":1,"ttl_ms":600000})");
  EXPECT_THAT(rivals, HasSubstr("/rival:"));
  for (const std::string& path : {hold("all", other), rivals}) {
    for (const char* state : {"held", "released"}) {
      for (const char* token : {"one", "acme"}) {
        EXPECT_THAT(send(token, path + "/commit", ""), Has(R"({"http":404})")) << token;
        EXPECT_THAT(send(token, path, nullptr), Has(R"({"http":404})")) << token;
      }
      EXPECT_EQ(send("viewer", path, nullptr)["state"], state);
      EXPECT_THAT(send("all", path + "/release", ""), Has(R"({"http":200})"));
    }
  }
}

TEST_F(HttpQuotas, ADomainsTokenStaysInItsDomain) {
  EXPECT_THAT(send("acme", "/v1/consume", R"({"quota":"tokens/acme","amount":2})"), Has(R"({"http":200})"));
  EXPECT_THAT(send("acme", "/v1/consume", R"({"quota":"tokens","amount":2})"), Has(R"({"http":403})"));
  EXPECT_THAT(send("acme", "/v1/quotas/tokens/rival", nullptr), Has(R"({"http":403})"));
  const char* const type = "application/cloudevents+json";
  EXPECT_THAT(send("acme", "/v1/events", event("1", "3").c_str(), {}, type), Has(R"({"http":200})"));
  EXPECT_THAT(send("acme", "/v1/events", event("1", "3", "rival").c_str(), {}, type), Has(R"({"http":403})"));
  EXPECT_THAT(send("acme", "/v1/tenants/acme/invoices/2024-09", nullptr), Has(R"({"total":"21.00"})"));
  EXPECT_THAT(send("acme", "/v1/tenants/rival/invoices/2024-09", nullptr), Has(R"({"http":403})"));
}

TEST_F(HttpQuotas, ADomainThatCutsItsSegmentShortIsServedAgain) {
  const char* const body = R"({"quota":"private/acme","amount":1})";
  ASSERT_THAT(send("acme", "/v1/consume", body), Has(R"({"http":200})"));
  ASSERT_EQ(ftruncate(segment_of(daemon, "acme").get(), 0), 0);
  EXPECT_TRUE(eventually([&] { return send("acme", "/v1/consume", body)["http"] == 200; }));
  EXPECT_EQ(daemon.stop().code, 0);
}

TEST_F(HttpQuotas, TheGateNeverPassesAnAmountOfZeroOrADoubledHeader) {
  ASSERT_THAT(send("one", "/v1/gate", "", {{"Allot-Quota", "requests/a"}, {"Allot-Amount", "2"}}),
              Has(R"({"http":200})"));
  for (const httplib::Headers& more : {httplib::Headers{{"Allot-Amount", "0"}},
                                       {{"Allot-Amount", "000"}},
                                       {{"Allot-Amount", "1"}, {"Allot-Amount", "2"}},
                                       {{"Allot-Quota", "requests/b"}}}) {
    httplib::Headers headers = more;
    headers.emplace("Allot-Quota", "requests/a");
    EXPECT_THAT(send("one", "/v1/gate", "", headers), Has(R"({"http":403, "status":"invalid"})"));
  }
}

TEST_F(HttpQuotas, ANameIsBuiltFromPartsThatStayOnePartEach) {
  EXPECT_THAT(send("all", "/v1/consume", R"({"quota":["private","vendor/small"],"amount":2})"),
              Has(R"({"http":200})"));
  hold("all", R"({"quotas":[{"quota":["private","vendor/small"],"amount":5}]})");
  EXPECT_THAT(send("all", "/v1/gate", "", {{"Allot-Quota", "private"}, {"Allot-Quota-Part", "vendor/small"}}),
              Has(R"({"http":200})"));
  EXPECT_THAT(send("all", "/v1/quotas/private?part=vendor/small", nullptr),
              Has(R"({"quota":"private/vendor%2Fsmall", "committed":3, "reserved":5})"));
  EXPECT_THAT(send("all", "/v1/quotas/private?prat=x", nullptr), Has(R"({"http":400})"));
  EXPECT_THAT(send("all", "/v1/consume", R"({"quota":["private",1],"amount":2})"), Has(R"({"http":400})"));
}

TEST_F(HttpQuotas, RefusalsAreShownToATokenThatHasTheQuota) {
  ASSERT_THAT(send("acme", "/v1/consume", R"({"quota":"private/acme","amount":1000000})"),
              Has(R"({"http":200})"));
  ASSERT_THAT(send("acme", "/v1/consume", R"({"quota":"private/acme","amount":1})"), Has(R"({"http":429})"));
  for (const char* token : {"acme", "viewer"}) {
    EXPECT_THAT(
        send(token, "/v1/refusals/private/acme?since=2h", nullptr),
        Has(R"({"http":200, "refused":[{"quota":"private/acme", "reason":"over_limit", "count":1}]})"));
  }
  EXPECT_THAT(send("one", "/v1/refusals/private/acme", nullptr), Has(R"({"http":403})"));
  EXPECT_THAT(send("acme", "/v1/refusals/private/rival", nullptr), Has(R"({"http":403})"));
  EXPECT_THAT(send("all", "/v1/refusals/nothing", nullptr), Has(R"({"http":404})"));
  EXPECT_THAT(send("all", "/v1/refusals/private/acme?since=soon", nullptr), Has(R"({"http":400})"));
}

TEST_F(HttpQuotas, BadInputIsNamed) {
  const std::string path = hold("all", R"({"quota":"private/a","amount":5})");
  const std::vector<std::array<std::string, 3>> cases{
      {"/v1/consume", "{", "not JSON"},
      {"/v1/consume", "[]", "JSON object"},
      {"/v1/consume", R"({"quota":"private/a","amount":-1})", "`amount`"},
      {"/v1/consume", R"({"quota":"private/a","amount":18446744073709551616})", "`amount`"},
      {"/v1/consume", R"({"quota":[[[[[]]]]]})", "too deep"},
      {"/v1/consume", R"({"quota":"private//a","amount":1})", "empty part"},
      {"/v1/consume", R"({"quota":"private/a","amount":1,"wait_ms":60001})", "`wait_ms`"},
      {"/v1/reservations", R"({"quotas":[]})", "1 to 8"},
      {"/v1/reservations", R"({"quota":"private/a","amount":1,"ttl_ms":0})", "`ttl_ms`"},
      {"/v1/reservations/x/release", "", "not a reservation's id"},
      {path + "/commit", R"({"amuont":1})", "unknown field"},
      {path + "/commit?amount=1", "", "JSON body"},
      {path + "/commit", R"({"amounts":[1,1]})", "each quota"}};
  for (const auto& [target, body, cause] : cases) {
    const Json reply = send("all", target, body.c_str());
    EXPECT_EQ(reply["http"], 400) << body;
    EXPECT_THAT(reply.value("message", ""), HasSubstr(cause));
  }
  EXPECT_THAT(send("all", path, nullptr), Has(R"({"state":"held"})"));
}

TEST_F(HttpQuotas, TheOpenApiFileHasJustTheRoutesAndTheirFields) {
  const Json api = Json::parse(read_file(ALLOT_SOURCE_DIR "/docs/openapi.json"));
  std::set<std::string> described;
  for (const auto& [pattern, methods] : api.at("paths").items()) {
    for (const auto& [method, operation] : methods.items()) {
      SCOPED_TRACE(pattern);
      const std::string id = send("all", "/v1/reservations", R"({"quota":"tokens/x","amount":9})").at("id");
      const std::string path = absl::StrReplaceAll(pattern, {{"{id}", id}, {"{quota}", "tokens/x"}});
      const std::string example =
          operation.value("/requestBody/content/application~1json/example"_json_pointer, Json::object())
              .dump();
      Json reply =
          send("all", path, method == "get" ? nullptr : example.c_str(), {{"Allot-Quota", "tokens/x"}});
      EXPECT_THAT(reply, Has(R"({"http":200})"));
      reply.erase("http");
      const std::string schema =
          operation.at("/responses/200/content/application~1json/schema/$ref"_json_pointer);
      Json properties = api.at(Json::json_pointer(schema.substr(1))).at("properties");
      if (method == "get" || pattern == "/v1/reservations") properties.erase("charged");
      EXPECT_EQ(reply.size(), properties.size());
      for (const auto& [field, value] : reply.items()) EXPECT_TRUE(properties.contains(field)) << field;
      described.insert(absl::StrReplaceAll(pattern, {{"{id}", "{}"}, {"{quota}", "{*}"}}));
    }
  }
  const std::string source = read_file(ALLOT_SOURCE_DIR "/daemon/gateway/module.cpp");
  std::set<std::string> routed;
  for (std::size_t at = 0; (at = source.find("/v1/", at + 1)) != std::string::npos;)
    routed.insert(source.substr(at, source.find('"', at) - at));
  EXPECT_EQ(described, routed);
}

TEST_F(HttpQuotas, BehindNginxTheEndUserGetsThe429) {
  const TempDir folder;
  const std::string docs = read_file(ALLOT_SOURCE_DIR "/docs/reference/http.md");
  const std::size_t begin = docs.find('\n', docs.find("```nginx"));
  httplib::Server app;
  app.Get("/", [](const httplib::Request&, httplib::Response& response) { response.body = "served"; });
  app.Post("/", [](const httplib::Request& request, httplib::Response& response) {
    response.body = request.body;
  });
  const int app_port = app.bind_to_any_port("127.0.0.1");
  const std::string address = url.substr(url.rfind('/') + 1);
  // Another loopback address, so that the application's port is free there too.
  const std::string front = fmt::format("127.0.0.2:{}", app_port);
  const std::string domain = absl::StrReplaceAll(docs.substr(begin, docs.find("```", begin) - begin),
                                                 {{"listen 80;", "listen " + front + ";"},
                                                  {"location / {", "location / { client_max_body_size 8m;"},
                                                  {"127.0.0.1:8780", address},
                                                  {"127.0.0.1:3000", fmt::format("127.0.0.1:{}", app_port)},
                                                  {"TOKEN", "one"},
                                                  // It must be safe without this.
                                                  {"proxy_pass_request_headers off;", ""}});
  ASSERT_THAT(domain, testing::HasSubstr(address)) << "nginx must call only this test's daemon";
  std::string paths;
  for (const char* kind : {"client_body", "proxy", "fastcgi", "uwsgi", "scgi"})
    paths += fmt::format("{0}_temp_path {0};\n", kind);
  const std::string file = folder.write(
      "nginx.conf", "daemon off; master_process off; pid nginx.pid; events {}\nhttp { access_log off;\n" +
                        paths + domain + "}\n");
  Process nginx({"/usr/sbin/nginx", "-e", "stderr", "-p", folder.path(), "-c", file});
  [[maybe_unused]] const std::future<bool> serving =
      std::async(std::launch::async, [&] { return app.listen_after_bind(); });
  ASSERT_TRUE(eventually([&] { return app.is_running(); }));
  const std::shared_ptr<void> settlement(nullptr, [&](void*) { app.stop(); });
  httplib::Client user("http://" + front);
  user.set_read_timeout(60);
  const auto code = [](const httplib::Result& result) { return result ? result->status : 0; };
  int first = 0;
  ASSERT_TRUE(eventually([&] { return (first = code(user.Get("/"))) != 0 || !nginx.running(); }));
  ASSERT_EQ(first, 200) << nginx.err();
  const std::string upload(2 << 20, 'x');
  const httplib::Response served = user.Post("/", upload, "text/plain").value();
  EXPECT_EQ(served.body.size(), upload.size()) << nginx.err();
  EXPECT_EQ(served.get_header_value("X-RateLimit-Limit"), "2");
  EXPECT_FALSE(served.has_header("Retry-After"));
  const httplib::Result refused = user.Get("/", {{"Allot-Amount", "0"},
                                                 {"Allot-Quota", "private/one"},
                                                 {"Allot-Quota-Part", "x"},
                                                 {"Allot-Wait-Ms", "x"}});
  ASSERT_EQ(code(refused), 429) << nginx.err();
  EXPECT_NEAR(std::stoi(refused->get_header_value("Retry-After")), 3600, 300);
  EXPECT_EQ(refused->get_header_value("X-RateLimit-Remaining"), "0");
  EXPECT_EQ(refused->get_header_value("RateLimit-Policy"), R"("default";q=2)");
  const Finished kept = run({"ss", "-Htn", "state", "established", "dst", address});
  EXPECT_EQ(std::ranges::count(kept.out, '\n'), 1) << kept;
  daemon.write_config(
      edited(config(), crypto::sha256_hex("one").c_str(), crypto::sha256_hex("its successor").c_str()));
  ASSERT_EQ(daemon.ask({"reload"}).at("status"), "ok");
  const httplib::Result revoked = user.Get("/");
  ASSERT_EQ(code(revoked), 500);
  EXPECT_FALSE(revoked->has_header("WWW-Authenticate"));
  daemon.stop();
  EXPECT_EQ(code(user.Get("/")), 500);
}

}  // namespace
}  // namespace allot::harness
