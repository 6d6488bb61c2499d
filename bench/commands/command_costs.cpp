#include "bench/commands/command_costs.hpp"

#include <fmt/chrono.h>
#include <httplib.h>

#include "bench/harness/client.hpp"
#include "ledger/crypto/digest.hpp"

namespace allot::bench {
namespace {

using Costs = std::map<std::string, double>;

std::string crowd_config() {
  return fmt::format(R"(
quota = [{{name = "tokens", limit = "200T"}}, {{name = "tokens/*", limit = "200T"}}, {{name = "own", limit = "200T"}}]
meter = [{{name = "tokens", quota = "tokens/{{tenant}}"}}, {{name = "images"}}]
price = [{{meter = "tokens", version = "1", unit_price = "1"}}, {{meter = "images", version = "1", unit_price = "1"}}]
principal = [{{name = "all", token_sha256 = "{}", scopes = ["reserve", "ingest", "read", "export", "monitor"], quotas = ["*"], tenants = ["*"]}}]
http = {{port = 0}}
)",
                     crypto::sha256_hex("all"));
}

std::string event_line(const std::string& tenant, std::size_t id, std::size_t month) {
  return fmt::format(R"({{"specversion":"1.0","id":"{}","source":"s","type":"images","subject":"{}",)"
                     R"("time":"2024-{:02}-05T00:00:00Z","data":{{"quantity":1}}}})"
                     "\n",
                     id, tenant, month);
}

void insist_on(const harness::Finished& run) {
  if (run.code != 0) throw std::runtime_error("a command failed: " + run.out + run.err);
}

// Returns the id of a reservation that lived through all of the history.
std::string fill(const harness::Daemon& daemon, Crowd crowd) {
  const Client client = harness::connect_to(daemon);
  Hold old = client.reserve(client.quota("tokens/acme"), 1, {.ttl = std::chrono::hours(1)}).value();
  std::vector<Quota> quotas;
  quotas.reserve(crowd.tenants);
  for (std::size_t tenant = 0; tenant < crowd.tenants; ++tenant)
    quotas.push_back(client.quota(fmt::format("tokens/t{}", tenant)));
  std::string events = event_line("acme", 0, 1);
  for (std::size_t pair = 0; pair < crowd.pairs; ++pair) {
    if (!client.reserve(quotas[pair % quotas.size()], 9).value().commit(5))
      throw std::runtime_error("no commit");
    if (pair % 100 == 0)
      events += event_line(fmt::format("t{}", pair / 100 % crowd.tenants), pair, 1 + pair / 100 % 12);
  }
  insist_on(daemon.allot({"ingest", "-"}, events));
  if (!old.commit() || !client.sync()) throw std::runtime_error("no commit");
  return std::string(old.id());
}

double median_ms(const std::function<void()>& work, std::size_t times = 5) {
  std::vector<double> taken;
  while (taken.size() < times) {
    const auto began = std::chrono::steady_clock::now();
    work();
    taken.push_back(
        std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - began).count());
  }
  std::ranges::sort(taken);
  return taken[times / 2];
}

void measure_cli(const harness::Daemon& daemon, const std::string& id, const std::string& month,
                 Costs& costs) {
  const std::string data = daemon.data_dir();
  const std::map<std::string, harness::Words> commands{
      {"consume", {"consume", "own", "1"}},
      {"reserve", {"reserve", "own", "1"}},
      {"show", {"show", id}},
      {"commit_again", {"commit", id}},
      {"query", {"query", "tokens/acme"}},
      {"list_one", {"list", "tokens/acme"}},
      {"holds", {"holds", "own"}},
      {"explain", {"explain", "tokens/acme", "1"}},
      {"status", {"status"}},
      {"limit_set", {"limit", "set", "tokens/acme", "1000"}},
      {"reload", {"reload"}},
      {"usage", {"usage", "acme", month}},
      {"invoice_show", {"invoice", "show", "acme", "2024-01"}},
      {"invoice_list", {"invoice", "list", "acme"}},
      {"dead_letters", {"dead-letters", "list", "acme"}},
      {"dump_id", {"ledger", "dump", "--data-dir", data, "--id", id}},
      {"dump_since", {"ledger", "dump", "--data-dir", data, "--since", "1ms"}}};
  for (const auto& [name, words] : commands) costs[name] = median_ms([&] { insist_on(daemon.allot(words)); });
}

void measure_routes(const harness::Daemon& daemon, const std::string& id, const std::string& month,
                    Costs& costs) {
  httplib::Client web(daemon.ask({"status"}).at("http").get<std::string>());
  web.set_bearer_token_auth("all");
  web.set_read_timeout(harness::kPatience);
  const auto time = [&](const std::string& name, int code, const std::function<httplib::Result()>& request) {
    costs["http_" + name] = median_ms([&] {
      if (const httplib::Result result = request(); !result || result->status != code)
        throw std::runtime_error(name + " failed over HTTP: " + (result ? result->body : ""));
    });
  };
  const std::map<std::string, std::string> reads{{"show", "/v1/reservations/" + id},
                                                 {"query", "/v1/quotas/tokens/acme"},
                                                 {"usage", "/v1/tenants/acme/usage/" + month},
                                                 {"quotas", "/v1/tenants/acme/quotas"},
                                                 {"invoice", "/v1/tenants/acme/invoices/2024-01"},
                                                 {"lines", "/v1/tenants/acme/invoices/2024-01/lines/1"},
                                                 {"export", "/v1/tenants/acme/invoices/2024-01/export/csv"},
                                                 {"metrics", "/metrics"},
                                                 {"page", "/status"}};
  for (const auto& [name, path] : reads) time(name, 200, [&] { return web.Get(path); });
  time("unknown_id", 404, [&] { return web.Get("/v1/reservations/" + id + "f"); });
  time("consume", 200,
       [&] { return web.Post("/v1/consume", R"({"quota":"own","amount":1})", "application/json"); });
  std::size_t event = 0;
  time("event", 200,
       [&] { return web.Post("/v1/events", event_line("acme", ++event, 2), "application/x-ndjson"); });
}

}  // namespace

std::map<std::string, double> measure_commands(Crowd crowd) {
  harness::Daemon daemon(crowd_config());
  const std::string id = fill(daemon, crowd);
  const std::string month = fmt::format("{:%Y-%m}", fmt::gmtime(std::time(nullptr)));
  Costs costs;
  measure_cli(daemon, id, month, costs);
  measure_routes(daemon, id, month, costs);
  daemon.kill();
  costs["start"] = median_ms([&] { daemon.start(); }, 1);
  const std::string status = harness::read_file(fmt::format("/proc/{}/status", daemon.process().pid()));
  costs["start_mb"] = std::stod(status.substr(status.find("RssAnon:") + sizeof "RssAnon")) * 1024 / 1e6;
  return costs;
}

}  // namespace allot::bench
