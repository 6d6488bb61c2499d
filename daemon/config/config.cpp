#include "daemon/config/config.hpp"

#include "daemon/config/section.hpp"
#include "ledger/text/printable.hpp"

#include <fmt/core.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <fstream>

namespace allot::config {
namespace {

toml::table parse_toml(std::string_view text, const std::string& file_name) {
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    std::string reason = text::printable(error.description());
    if (reason.find("not representable") != std::string::npos) {
      reason += fmt::format(" (the range of a limit is 0 to {})", kMaxLimit);
    }
    throw Error(fmt::format("{}:{}", text::printable(file_name), error.source().begin.line), reason);
  }
}

void check_room(const Config& config, const Section& segment) {
  const std::size_t needed = config.exact_names().size();
  if (needed <= config.segment.max_quotas) return;
  segment.fail("max_quotas", fmt::format("the config names {} quotas, but max_quotas in [segment] is {}",
                                         needed, config.segment.max_quotas));
}

}  // namespace

std::vector<std::string> Config::exact_names() const {
  std::vector<std::string> names;
  for (const auto& rule : rules.all()) {
    if (!rule->is_template) names.push_back(rule->name);
  }
  return names;
}

Config parse(std::string_view text, const std::string& file_name) {
  const toml::table document = parse_toml(text, file_name);
  const Section root(document, "the config", file_name);
  root.allow({"quota", "segment", "keys", "templates", "ledger", "access", "reconcile", "billing", "meter",
              "price", "contract", "credit", "principal", "http", "encryption", "fleet", "monitor"});
  Config config;
  config.rules = RuleSet(root.tables("quota"));
  check_guarantees(config.rules);
  config.segment = read_segment(root.table("segment"));
  check_room(config, root.table("segment"));
  config.keys = read_keys(root.table("keys"));
  config.templates = read_templates(root.table("templates"));
  config.ledger = read_ledger(root.table("ledger"));
  config.access = read_access(root.table("access"));
  for (const Section& job : root.tables("reconcile")) config.reconcile.push_back(read_reconcile_job(job));
  config.metering = read_metering(root);
  config.principals = read_principals(root);
  config.http = read_http(root);
  config.fleet = read_fleet(root, config.rules);
  config.monitor = read_monitor(root.table("monitor"));
  config.key_file = read_key_file(root.table("encryption"));
  return config;
}

Config load(const std::filesystem::path& path) {
  const std::string place = text::printable(path.string());
  std::ifstream file(path, std::ios::binary);
  std::string content;
  for (std::array<char, 16'384> block{}; file;) {
    file.read(block.data(), block.size());
    content.append(block.data(), static_cast<std::size_t>(file.gcount()));
    if (content.size() > kMaxConfigBytes) {
      throw Error(place, "the config is larger than " + text::format_bytes(kMaxConfigBytes));
    }
  }
  if (!file.eof()) throw Error(place, fmt::format("cannot read the config: {}", std::strerror(errno)));
  return parse(content, path.string());
}

}  // namespace allot::config
