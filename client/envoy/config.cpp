#include "client/envoy/config.hpp"

#include "base/text/bad_input.hpp"
#include "base/text/edit_distance.hpp"
#include "base/text/printable.hpp"
#include "client/envoy/server.hpp"

#include <fmt/format.h>
#include <toml++/toml.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <filesystem>
#include <fstream>

namespace allot::envoy {
namespace {

using Names = std::initializer_list<std::string_view>;

[[noreturn]] void fail_at(const toml::source_region& place, std::string_view reason) {
  throw BadConfig(fmt::format("{}:{}: {}", text::printable(place.path ? *place.path : "config"),
                              std::max(place.begin.line, 1U), reason));
}

std::string suggestion(std::string_view wrong, Names known) {
  const auto distance = [&](std::string_view name) { return text::edit_distance(wrong, name); };
  const std::string_view nearest = std::ranges::min(known, {}, distance);
  if (distance(nearest) <= 2) return fmt::format("did you mean \"{}\"?", nearest);
  return fmt::format("use one of {}", fmt::join(known, ", "));
}

void allow_only(const toml::table& table, Names known) {
  for (const auto& [key, value] : table) {
    if (std::ranges::find(known, key.str()) != known.end()) continue;
    fail_at(value.source(),
            fmt::format("unknown key {}; {}", text::quote(key.str()), suggestion(key.str(), known)));
  }
}

const toml::node& required(const toml::table& descriptor, std::string_view key) {
  if (!descriptor.contains(key)) fail_at(descriptor.source(), fmt::format("[[descriptor]] needs {}", key));
  return *descriptor.get(key);
}

std::string read_text(const toml::node& node, std::string_view what) {
  if (!node.is_string()) fail_at(node.source(), fmt::format("{} must be text in quotes", what));
  const std::string& value = node.as_string()->get();
  if (value.empty() || text::has_control_character(value))
    fail_at(node.source(), fmt::format("{} cannot be empty or have a control character", what));
  return value;
}

bool is_host_and_port(std::string_view address) {
  const std::size_t colon = address.rfind(':');
  if (colon == std::string_view::npos || colon == 0) return false;
  const std::string_view host = address.substr(0, colon);
  if (host.find_first_of(":/") != std::string_view::npos && !(host.starts_with('[') && host.ends_with(']')))
    return false;
  std::uint16_t port = 0;
  const auto [end, error] =
      std::from_chars(address.data() + colon + 1, address.data() + address.size(), port);
  return error == std::errc() && end == address.data() + address.size();
}

std::string read_listen(const toml::node* node) {
  if (node == nullptr) return "127.0.0.1:8081";
  std::string address = read_text(*node, "listen");
  if (!address.starts_with("unix:/") && !is_host_and_port(address))
    fail_at(node->source(), R"(listen must be like "127.0.0.1:8081", "[::1]:8081" or "unix:/PATH")");
  return address;
}

unsigned read_threads(const toml::node* node) {
  constexpr std::int64_t kMost = 256;
  if (node == nullptr) return Server::default_threads();
  const std::int64_t threads = node->value_exact<std::int64_t>().value_or(0);
  if (threads < 1 || threads > kMost)
    fail_at(node->source(), fmt::format("threads must be a whole number in the range 1 to {}", kMost));
  return static_cast<unsigned>(threads);
}

bool read_headers(const toml::node* node) {
  if (node == nullptr) return true;
  if (!node->is_boolean()) fail_at(node->source(), "headers must be true or false, without quotes");
  return node->as_boolean()->get();
}

rls::Unit read_unit(const toml::node* node) {
  if (node == nullptr) return rls::NO_UNIT;
  const Names units = {"second", "minute", "hour", "day", "month", "year", "week"};  // in rls::Unit's order
  const std::string unit = read_text(*node, "unit");
  const auto* const found = std::ranges::find(units, unit);
  if (found == units.end())
    fail_at(node->source(), fmt::format("unit cannot be {}; {}", text::quote(unit), suggestion(unit, units)));
  return static_cast<rls::Unit>(rls::SECOND + (found - units.begin()));
}

std::vector<std::string> read_keys(const toml::node& node) {
  if (!node.is_array() || node.as_array()->empty())
    fail_at(node.source(), R"(keys must list the descriptor's keys in order, like ["tenant"])");
  std::vector<std::string> keys;
  for (const toml::node& key : *node.as_array()) keys.push_back(read_text(key, "each of keys"));
  return keys;
}

Rule read_rule(const toml::table& table) {
  allow_only(table, {"domain", "keys", "quota", "unit"});
  std::string domain = read_text(required(table, "domain"), "domain");
  std::vector<std::string> keys = read_keys(required(table, "keys"));
  const std::string quota = read_text(required(table, "quota"), "quota");
  try {
    return {std::move(domain), std::move(keys), quota, read_unit(table.get("unit"))};
  } catch (const text::BadInput& error) {
    fail_at(table.get("quota")->source(), fmt::format("quota {}: {}", text::quote(quota), error.what()));
  }
}

std::vector<Rule> read_rules(const toml::table& document) {
  const toml::node* const node = document.get("descriptor");
  if (node == nullptr) fail_at(document.source(), "there is no [[descriptor]], so nothing would be limited");
  if (!node->is_array_of_tables())
    fail_at(node->source(), "write each descriptor as a [[descriptor]] section, in double brackets");
  const toml::array& tables = *node->as_array();
  std::vector<Rule> rules;
  for (const toml::node& table : tables) {
    Rule rule = read_rule(*table.as_table());
    for (std::size_t earlier = 0; earlier < rules.size(); ++earlier) {
      if (!rule.matches_same_as(rules[earlier])) continue;
      fail_at(table.source(), fmt::format("the descriptor on line {} has the same domain and keys",
                                          tables[earlier].source().begin.line));
    }
    rules.push_back(std::move(rule));
  }
  return rules;
}

toml::table parse_file(const std::string& path) {
  std::ifstream file(path);
  if (!file || std::filesystem::is_directory(path)) {
    const int error = file ? EISDIR : errno;
    throw BadConfig(fmt::format("{}: cannot read it: {}", text::printable(path), std::strerror(error)));
  }
  try {
    return toml::parse(std::string(std::istreambuf_iterator<char>(file), {}), std::string_view(path));
  } catch (const toml::parse_error& error) {
    fail_at(error.source(), text::printable(error.description()));
  }
}

}  // namespace

ServiceConfig load_config(const std::string& path) {
  const toml::table document = parse_file(path);
  allow_only(document, {"listen", "threads", "headers", "descriptor"});
  return {.listen = read_listen(document.get("listen")),
          .threads = read_threads(document.get("threads")),
          .headers = read_headers(document.get("headers")),
          .rules = read_rules(document)};
}

}  // namespace allot::envoy
