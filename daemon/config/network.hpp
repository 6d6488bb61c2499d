// What [http] and [fleet] share: addresses and certificates. All throw ConfigError.
#pragma once

#include "daemon/config/toml/section.hpp"

namespace allot::config {

struct Url {
  std::string text;  // without a last slash
  bool secure = false;
  bool loopback = false;
};

bool is_host_name_character(char c);

// `written` is the value of `key`, or one of them.
Url read_url(const Section& section, std::string_view key, const std::string& written);

// `certificate` and `private_key`: both or neither.
std::pair<std::filesystem::path, std::filesystem::path> read_certificate(const Section& section);

}  // namespace allot::config
