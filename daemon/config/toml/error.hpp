#pragma once

#include <stdexcept>
#include <string>

namespace allot::config {

// A config that cannot be used. The message reads "file:line: reason", and is safe to print.
class ConfigError : public std::runtime_error {
 public:
  ConfigError(const std::string& place, const std::string& reason)
      : std::runtime_error(place + ": " + reason) {}
};

}  // namespace allot::config
