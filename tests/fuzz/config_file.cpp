#include "daemon/config/config.hpp"
#include "tests/fuzz/target.hpp"

namespace allot::fuzz {
namespace {

bool read_config(std::string_view input) {
  try {
    const config::Config parsed = config::parse(input, "allot.toml");
    for (const std::string& name : parsed.exact_names())
      insist(parsed.rule_for(name) != nullptr, "each quota that it names has a rule");
    return true;
  } catch (const config::ConfigError& error) {
    const std::string_view message = error.what();
    insist(message.starts_with("allot.toml:") && message.find('\n') == std::string_view::npos,
           "a refusal names its place, on one line");
    return false;
  }
}

}  // namespace

Target config_file() {
  return {read_config,
          {R"(quota = [{name = 't', limit = "1GiB", window = 'day'}, {name = "t/\u0061cme", limit = 1_000}]
segment.max_quotas = 0x100  # a comment
[[domain]]
name = '''acme'''
users = [54331]
quotas = ["""t/acme"""]
)",
           R"([[meter]]
name = "tokens"
unit = "token"
[[price]]
meter = "tokens"
version = "a"
from = 2024-01-01T00:00:00Z
model = "graduated"
tiers = [{ up_to = 5, unit_price = "7" }, { unit_price = "6.50" }]
)",
           R"([fleet]
host = "a"
endpoints = ["http://[fd00::a]:2379"]
[http]
port = 0
[[quota]]
name = "r/*"
rate = "10/min"
scope = "fleet"
)"}};
}

}  // namespace allot::fuzz
