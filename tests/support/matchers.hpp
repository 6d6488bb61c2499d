#pragma once

#include "bench/harness/daemon.hpp"

#include <gmock/gmock.h>

namespace allot::harness {

// EXPECT_THAT(reply, Has(R"({"status": "ok", "exit": 0})")): these members, at any depth, and any others.
MATCHER_P(Has, members, std::string("has ") + members) {
  *result_listener << "in " << arg.dump();
  const Json actual = arg.flatten();
  const Json wanted = Json::parse(members).flatten();
  for (const auto& [path, value] : wanted.items()) {
    if (!actual.contains(path) || actual[path] != value) return false;
  }
  return true;
}

// Exit code 2, with `cause` in the message.
MATCHER_P(IsInvalid, cause, std::string("is invalid for ") + cause) {
  *result_listener << "in " << arg.dump();
  return arg.at("status") == "invalid" && arg.at("exit") == 2 &&
         arg.value("message", "").find(cause) != std::string::npos;
}

}  // namespace allot::harness
