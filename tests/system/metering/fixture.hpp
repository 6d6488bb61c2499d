#pragma once

#include "ledger/crypto/digest.hpp"
#include "tests/support/matchers.hpp"

#include <fmt/core.h>

namespace allot::harness {

using testing::HasSubstr;

inline const std::string kPriced = R"(
[billing]
idle_after = "0s"
[[price]]
meter = "tokens"
version = "2024a"
from = 2024-01-01T00:00:00Z
model = "graduated"
tiers = [{ up_to = 5, unit_price = "7" }, { up_to = 10, unit_price = "6.50" }, { unit_price = "6" }]
[[meter]]
name = "tokens"
unit = "token"
)";

// Its token is its name.
inline std::string principal(const std::string& name, const char* scopes, const char* tenants,
                             const char* more = "") {
  return fmt::format("[[principal]]\nname = '{}'\ntoken_sha256 = '{}'\nscopes = [{}]\ntenants = [{}]\n{}\n",
                     name, crypto::sha256_hex(name), scopes, tenants, more);
}

inline std::string event(const std::string& id, const char* quantity, const char* tenant = "acme",
                         const char* more_data = "") {
  return fmt::format(
      R"({{"specversion":"1.0","id":"{}","source":"gw","type":"tokens","subject":"{}","time":"2024-09-03T10:00:00Z","data":{{"quantity":"{}"{}}}}})"
      "\n",
      id, tenant, quantity, more_data);
}

inline Json ingest(const Daemon& daemon, const std::string& events) {
  return daemon.ask({"ingest", "-"}, events);
}
inline Json invoice(const Daemon& daemon, const char* verb = "show") {
  return daemon.ask({"invoice", verb, "acme", "2024-09"});
}
inline std::string gzipped(const std::string& bytes) { return Process({"gzip"}, bytes).wait().out; }
inline std::string url_of(const Daemon& daemon) { return daemon.ask({"status"}).at("http"); }

}  // namespace allot::harness
