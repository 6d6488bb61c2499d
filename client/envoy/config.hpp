#pragma once

#include "client/envoy/rule.hpp"

#include <stdexcept>
#include <string>
#include <vector>

namespace allot::envoy {

// A config that cannot be used. The message reads "file:line: reason", and is safe to print.
class BadConfig : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct ServiceConfig {
  std::string listen;
  unsigned threads;
  bool headers;  // whether answers carry the rate-limit headers
  std::vector<Rule> rules;
};

ServiceConfig load_config(const std::string& path);

}  // namespace allot::envoy
