#include "tests/system/metering/fixture.hpp"

#include <httplib.h>

#include <future>

namespace allot::harness {
namespace {

constexpr const char* kOne = "application/cloudevents+json";
constexpr const char* kMany = "application/cloudevents-batch+json";

class Http : public testing::Test {
 protected:
  static std::string config(const std::string& http = "") {
    return "[http]\nport = 0\n" + http + "\n[[quota]]\nname = 'tokens/*'\nlimit = 100\n" +
           principal("gateway", "'ingest'", "'acme'", "sources = ['gw']") +
           principal("reader", "'read'", "'acme'") + principal("clerk", "'export'", "'acme'") +
           principal("rival", "'ingest', 'read', 'export', 'operate'", "'rival'") + kPriced +
           "quota = 'tokens/{tenant}'\n";
  }

  httplib::Client as(const char* token) const {
    httplib::Client client(url);
    if (*token != 0) client.set_bearer_token_auth(token);
    client.set_read_timeout(60);
    return client;
  }

  // The body, with the code as "http".
  static Json answer(const httplib::Result& result) {
    if (!result) return {{"error", httplib::to_string(result.error())}};
    Json reply = result->body.starts_with('{') ? Json::parse(result->body) : Json{{"body", result->body}};
    reply["http"] = result->status;
    return reply;
  }
  Json post(const std::string& body, const char* type = kOne, const char* token = "gateway") const {
    return answer(as(token).Post("/v1/events", body, type));
  }
  Json get(const char* token, const std::string& path) const {
    return answer(as(token).Get("/v1/tenants/acme" + path));
  }

  void restart_with(const std::string& toml) {
    daemon.write_config(toml);
    daemon.restart();
    url = url_of(daemon);
  }

  Daemon daemon{config()};
  std::string url = url_of(daemon);
};

TEST_F(Http, TheThreeModesCarryTheSameEvent) {
  EXPECT_THAT(post(event("é 1", "5")), Has(R"({"http": 200, "accepted": 1})"));
  const httplib::Headers headers{{"CE-SpecVersion", "1.0"}, {"ce-id", "%C3%A9%201"},
                                 {"ce-source", "\"gw\""},   {"ce-type", "tokens"},
                                 {"ce-subject", "acme"},    {"ce-time", "2024-09-03T12:00:00+02:00"}};
  const auto binary = [&](const char* body) {
    return answer(as("gateway").Post("/v1/events", headers, body, "application/json; charset=utf-8"));
  };
  EXPECT_THAT(binary(R"({"quantity":5})"), Has(R"({"http": 200, "duplicate": 1})"));
  EXPECT_THAT(binary(R"({"quantity":6})"), Has(R"({"http": 409, "conflict": 1})"));
  EXPECT_THAT(binary(R"({"quantity":5},"extra":"x")"), Has(R"({"http": 400, "invalid": 1})"));
  EXPECT_THAT(
      post("[" + event("é 1", "5") + ",{\"id\":tru}," + event("b", "1") + "]", kMany),
      Has(R"({"http": 200, "results": [{"status": "duplicate"}, {"status": "invalid"}, {"status": "accepted"}]})"));
  EXPECT_THAT(post("[]", kMany), Has(R"({"http": 200, "accepted": 0})"));
  EXPECT_THAT(get("reader", "/invoices/2024-09"), Has(R"({"total": "41.50", "state": "provisional"})"));
}

TEST_F(Http, AProducerWritesOnlyToItsOwnTenantsAndSources) {
  std::string other_source = event("c", "1"), ledger_source = event("d", "1", "rival");
  other_source.replace(other_source.find("gw"), 2, "zz");
  ledger_source.replace(ledger_source.find("gw"), 2, "allot:ledger");
  EXPECT_THAT(post(event("a", "1", "rival")), Has(R"({"http": 403, "status": "forbidden"})"));
  EXPECT_THAT(post(event("a", "NaN", "rival") + other_source + event("b", "1"), "application/x-ndjson"),
              Has(R"({"http": 200, "forbidden": 2, "accepted": 1})"));
  EXPECT_THAT(post(ledger_source, kOne, "rival"), Has(R"({"http": 403})"));
  EXPECT_THAT(post(event("e", "1"), kOne, "reader"), Has(R"({"http": 403})"));
  for (const std::string& token : {std::string(), std::string("guess"), crypto::sha256_hex("gateway")})
    EXPECT_THAT(post(event("e", "1"), kOne, token.c_str()), Has(R"({"http": 401})"));
  EXPECT_THAT(daemon.verify(), Has(R"({"facts": 1, "set_aside": 0})"));
}

TEST_F(Http, EachRouteNeedsItsScopeAndItsTenantAndIsLogged) {
  post(event("private-id", "5"));
  for (const std::string path :
       {"/usage/2024-09", "/quotas", "/invoices", "/adjustments", "/invoices/2024-09",
        "/invoices/2024-09/lines/1", "/invoices/2024-09/export/csv", "/invoices/2024-09/export/html",
        "/invoices/2024-09/export/json"}) {
    const std::string allowed = path.find("export") == std::string::npos ? "reader" : "clerk";
    for (const char* token : {"reader", "clerk", "gateway", "rival"})
      EXPECT_EQ(get(token, path)["http"], token == allowed ? 200 : 403) << token << path;
    EXPECT_EQ(get("", path)["http"], 401);
  }
  for (const char* token : {"reader", "rival"})
    EXPECT_EQ(answer(as(token).Post("/v1/tenants/acme/invoices/2024-09/close"))["http"], 403);
  EXPECT_THAT(answer(as("rival").Post("/v1/tenants/rival/invoices/2024-09/close")),
              Has(R"({"http": 400, "message": "no usage, contract or price names the tenant \"rival\""})"));
  EXPECT_THAT(get("reader", "/quotas"),
              Has(R"({"quotas": [{"quota": "tokens/acme", "committed": 5, "available": 95}]})"));
  const Json usage = get("reader", "/usage/2024-09?by=day");
  EXPECT_THAT(usage, Has(R"({"state": "provisional", "usage": [{"start": "2024-09-03", "quantity": "5"}]})"));
  EXPECT_TRUE(usage["as_of"].is_string() && usage["watermark"].is_string());

  const std::string log = read_file(Path(daemon.data_dir()) / "access.log");
  EXPECT_THAT(
      log,
      HasSubstr(R"("op":"invoice_export","period":"2024-09","status":"ok","tenant":"acme","who":"clerk")"));
  EXPECT_THAT(log, HasSubstr(R"("status":"forbidden","tenant":"acme","who":"rival")"));
  EXPECT_THAT(log, HasSubstr(R"(export/csv","status":"forbidden","who":"reader")"));
  EXPECT_THAT(log, Not(AnyOf(HasSubstr("private-id"), HasSubstr("35.00"))));
}

TEST_F(Http, AParameterThatARouteDoesNotTakeIsRefusedByName) {
  EXPECT_THAT(get("reader", "/usage/2024-09?goup=model"),
              Has(R"({"http": 400, "message": "unknown parameter \"goup\"; this takes by, group, meter"})"));
  EXPECT_THAT(get("reader", "/invoices/2024-09?tenant=rival"), Has(R"({"http": 400})"));
}

TEST_F(Http, AllInvoicesComeInPagesThatNameNoTenantOutOfReach) {
  restart_with(config() + principal("some", "'read', 'operate'", "'a', 'c', 'd'"));
  for (const char* tenant : {"a", "b", "c", "d", "e"}) ingest(daemon, event("x", "1", tenant));
  const Json first = answer(as("some").Get("/v1/invoices?limit=2&period=2024-09"));
  EXPECT_THAT(first,
              Has(R"({"invoices": [{"tenant": "a", "total": "7.00"}, {"tenant": "c"}], "next": "c"})"));
  EXPECT_THAT(answer(as("some").Post("/v1/invoices/2024-09/close")), Has(R"({"closed": 3, "next": null})"));
  EXPECT_THAT(answer(as("some").Get("/v1/invoices?limit=2&after=c")),
              Has(R"({"invoices": [{"tenant": "d", "state": "final", "number": 3}], "next": null})"));
  EXPECT_EQ(answer(as("some").Get("/v1/invoices?limit=many"))["http"], 400);
}

TEST_F(Http, GzipIsReadWithTheLimitsOnWhatItUnpacksTo) {
  const auto post_packed = [&](const std::string& body, const char* type) {
    return answer(as("gateway").Post("/v1/events", {{"Content-Encoding", "gzip"}}, body, type));
  };
  std::string many = "[" + event("first", "1");
  for (int i = 0; i < 2000; ++i) many += "," + event(std::to_string(i), "1");
  const std::string packed = gzipped(many + "]");
  EXPECT_THAT(post_packed(packed.substr(0, packed.size() - 1), kMany), Has(R"({"http": 400})"));
  EXPECT_THAT(post_packed(packed, kMany), Has(R"({"http": 200, "accepted": 2001})"));
  EXPECT_THAT(post_packed(gzipped(event("a", "1")), kOne), Has(R"({"http": 200, "accepted": 1})"));
  EXPECT_THAT(post_packed(gzipped(event("a", "1")), "application/x-ndjson"), Has(R"({"duplicate": 1})"));
  EXPECT_THAT(post_packed(event("a", "1"), kOne), Has(R"({"http": 400})"));
  const std::string large = gzipped("[" + std::string(8 << 20, ' ') + "]");
  for (const char* type : {kOne, kMany}) EXPECT_THAT(post_packed(large, type), Has(R"({"http": 413})"));
}

TEST_F(Http, AHeaderThatIsNotPercentEncodedUtf8IsRefused) {
  const auto with_id = [&](const char* id) {
    const httplib::Headers headers{{"ce-specversion", "1.0"}, {"ce-id", id},
                                   {"ce-source", "gw"},       {"ce-type", "tokens"},
                                   {"ce-subject", "acme"},    {"ce-time", "2024-09-03T10:00:00Z"}};
    return answer(as("gateway").Post("/v1/events", headers, R"({"quantity":1})", "application/json"));
  };
  post("[" + event("Müller", "1") + "," + event("a%40b", "1") + "]", kMany);
  for (const char* id : {"M%C3%BCller", "a%2540b"}) EXPECT_THAT(with_id(id), Has(R"({"duplicate": 1})"));
  for (const char* id : {"M\xFCller", "M%FCller", "%C0%A0", "100%"})
    EXPECT_THAT(with_id(id).value("message", ""), HasSubstr("ce-id is not percent-encoded")) << id;
}

TEST_F(Http, AReloadRevokesAToken) {
  daemon.write_config("[http]\nport = 0\n" + kPriced);
  ASSERT_THAT(daemon.ask({"reload"}), Has(R"({"exit": 0})"));
  EXPECT_THAT(post(event("a", "1")), Has(R"({"http": 401})"));
}

TEST_F(Http, WhatIsTooBigOrOfAnotherKindIsRefusedWithItsReason) {
  EXPECT_THAT(post(std::string((8 << 20) + 1, ' '), kMany), Has(R"({"http": 413})"));
  EXPECT_THAT(post(std::string(70'000, '[')), Has(R"({"http": 413, "results": [{"code": "too_large"}]})"));
  EXPECT_THAT(post("[" + event("a", "1"), kMany), Has(R"({"http": 400})"));
  EXPECT_THAT(post(event("a", "1"), kMany), Has(R"({"http": 400})"));
  EXPECT_THAT(post(event("a", "1"), "text/plain"), Has(R"({"http": 415})"));
  EXPECT_EQ(
      answer(as("reader").Get("/v1/tenants/acme/quotas", {{"X-Long", std::string(20'000, 'x')}}))["http"],
      431);
  EXPECT_EQ(answer(as("reader").Get("/v1/events"))["http"], 405);
  EXPECT_EQ(get("reader", "/invoices/2024-09/lines/x")["http"], 400);
  const auto chunked = [&](const std::string& chunk, std::size_t count) {
    return answer(as("gateway").Post(
        "/v1/events",
        [&](std::size_t offset, httplib::DataSink& sink) {
          offset < count* chunk.size() ? static_cast<void>(sink.write(chunk.data(), chunk.size()))
                                       : sink.done();
          return true;
        },
        "application/x-ndjson"));
  };
  EXPECT_THAT(chunked(std::string(1 << 20, ' '), 9), Has(R"({"http": 413})"));
  EXPECT_THAT(chunked(event("a", "1"), 2), Has(R"({"accepted": 1, "duplicate": 1})"));
}

TEST_F(Http, AFloodIsToldWhenToComeBack) {
  std::string toml = config();
  restart_with(toml.insert(toml.find("idle_after"), "tenant_queue = 1024\n"));
  std::string batch;
  for (int i = 0; i < 2000; ++i) batch += event(std::to_string(i), "1");
  const auto flood = [&] {
    const httplib::Result result = as("gateway").Post("/v1/events", batch, "application/x-ndjson");
    return result && result->status == 429 && result->get_header_value("Retry-After") == "1";
  };
  EXPECT_TRUE(eventually([&] {
    std::array others{std::async(std::launch::async, flood), std::async(std::launch::async, flood)};
    EXPECT_THAT(post(event("q", "1", "rival"), kOne, "rival"), Has(R"({"http": 200})"));
    return others[0].get() + others[1].get() > 0;
  }));
  EXPECT_THAT(get("reader", "/usage/2024-09"), Has(R"({"usage": [{"quantity": "2000"}]})"));
}

TEST_F(Http, IdleConnectionsCannotShutOthersOut) {
  restart_with(config("max_connections = 2"));
  std::vector<httplib::Client> idle;
  for (int i = 0; i < 5; ++i) {
    idle.push_back(as("reader"));
    idle.back().set_keep_alive(true);
    EXPECT_EQ(answer(idle.back().Get("/v1/tenants/acme/invoices"))["http"], 200);
  }
}

TEST_F(Http, ServesTlsWithItsCertificate) {
  const std::string key = daemon.folder().path() / "key.pem",
                    certificate = daemon.folder().path() / "certificate.pem";
  ASSERT_EQ(run({"openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
                 "-subj", "/CN=allot", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out",
                 certificate})
                .code,
            0);
  restart_with(config("certificate = 'certificate.pem'\nprivate_key = 'key.pem'"));
  ASSERT_TRUE(url.starts_with("https://127.0.0.1:"));
  httplib::Client client = as("gateway");
  client.set_ca_cert_path(certificate);
  EXPECT_THAT(answer(client.Post("/v1/events", event("a", "1"), kOne)), Has(R"({"accepted": 1})"));
  url.erase(4, 1);
  EXPECT_TRUE(post(event("b", "1")).contains("error"));
}

}  // namespace
}  // namespace allot::harness
