#pragma once

#include "bench/harness/client.hpp"
#include "ledger/crypto/digest.hpp"
#include "tests/support/matchers.hpp"

#include <absl/strings/str_split.h>
#include <fmt/core.h>
#include <httplib.h>

#define REQUIRE_PROGRAM(name) \
  if (run({"sh", "-c", "command -v " name}).code != 0) GTEST_SKIP() << name " is not installed"

namespace allot::harness {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

// Each token is its principal's name. `more` may go on with keys of [monitor].
inline std::string watched_config(const std::string& more = "") {
  std::string config = R"(
quota = [{name = "tokens", limit = 1000, window = "3650d"}, {name = "tokens/*", limit = 600},
         {name = "jobs", limit = 1, kind = "concurrency"}, {name = "many/*", limit = 10},
         {name = "trial", limit = 1, mode = "shadow"}]
meter = [{name = "calls", unit = "call"}]
http = {port = 0}
)";
  for (const auto& [name, scope, tenant] :
       {std::array{"watcher", "monitor", "*"}, {"reader", "read", "*"}, {"narrow", "monitor", "acme"}}) {
    config +=
        fmt::format("[[principal]]\nname = '{}'\ntoken_sha256 = '{}'\nscopes = ['{}']\ntenants = ['{}']\n",
                    name, crypto::sha256_hex(name), scope, tenant);
  }
  return config + "[monitor]\n" + more;
}

inline httplib::Response fetch(const std::string& url, const std::string& path,
                               const std::string& token = "watcher") {
  httplib::Client client(url);
  client.set_url_encode(false);
  client.set_read_timeout(kPatience);
  if (!token.empty()) client.set_bearer_token_auth(token);
  const httplib::Result result = client.Get(path);
  return result ? *result : httplib::Response();
}

inline std::string address_of(const Daemon& daemon) { return daemon.ask({"status"}).at("http"); }

inline Words lines_of(const std::string& text) { return absl::StrSplit(text, '\n', absl::SkipEmpty()); }

// By name and labels, as written.
inline std::map<std::string, double> scrape(const std::string& url) {
  std::map<std::string, double> series;
  for (const std::string& line : lines_of(fetch(url, "/metrics").body)) {
    if (line[0] != '#') series[line.substr(0, line.rfind(' '))] = std::stod(line.substr(line.rfind(' ')));
  }
  return series;
}

inline bool spend(const Client& client, const std::string& quota, std::uint64_t amount) {
  return static_cast<bool>(client.consume(client.quota(quota), amount));
}

// More than one task of the statistics takes, and more than `allot top` lists. Only the last is nearly full.
inline void open_many(const Client& client) {
  for (int i = 0; i < 1100; ++i) ASSERT_TRUE(spend(client, fmt::format("many/{}", i), 1));
  ASSERT_TRUE(spend(client, "many/last", 9));
}

}  // namespace allot::harness
