#pragma once

#include "cli/common/output.hpp"
#include "daemon/orders/order.hpp"

#include <allot/allot.hpp>

#include <chrono>
#include <string>
#include <vector>

namespace allot::cli {

inline constexpr int kExitDone = 0;
inline constexpr int kExitRefused = 1;
inline constexpr int kExitBadInput = 2;
inline constexpr int kExitUnavailable = 3;
inline constexpr int kExitNeverStarted = 125;

using orders::Failure;
using orders::reply_for_current_exception;

// What every command is given.
struct CommandContext {
  bool json = false;
  std::string socket;
  std::string domain;            // empty unless the user named one
  std::vector<std::string> job;  // what follows the `--` of `allot run`

  // To `located`, if that is not empty.
  [[nodiscard]] Client connect(const std::string& located = {}) const {
    return Client::connect({.socket = socket, .domain = located});
  }
  // For an admin who named no domain, the one that has these quotas; else empty. Throws Failure if there is
  // no one such, or if the caller wants to spend a pool directly.
  enum class Intent { read, spend };
  [[nodiscard]] std::string locate(const std::vector<std::string>& quotas, Intent intent) const;
  // For showing a quota's amounts to people: nonzero if they are a budget's.
  [[nodiscard]] int money_places(const std::string& quota) const { return json ? 0 : places_or_none(quota); }
  // The same with --json too, where a message has an amount in words.
  [[nodiscard]] int places_or_none(const std::string& quota) const;
  // The same for input, so it throws if the daemon does not answer.
  [[nodiscard]] int places_of(const std::string& quota) const;
  // Throws Failure, with the level that refused, what it has left, and when to retry.
  [[noreturn]] void refuse(const Refusal& refusal, const orders::Call& call) const;
  // One request on the control socket. Throws Failure unless the reply is `ok`.
  [[nodiscard]] Json call(const Json& request,
                          std::chrono::milliseconds timeout = std::chrono::seconds(60)) const;
  // The same for a listing: it asks again, after each page's `next`, until that is null.
  void each_page(Json request, const std::function<void(Json&)>& visit,
                 std::chrono::milliseconds timeout = std::chrono::seconds(60)) const;

  // Prints `reply`, whose status is `ok` unless it has one, or else `for_people`. Returns the exit code.
  int report(Json reply, std::string_view for_people) const;
  // A table or, with --json, one row a line.
  int report_rows(const Json& rows, std::vector<std::string> columns, const char* if_none) const;
  // Prints `reply`, or else its message on standard error. Returns the exit code.
  int report_failure(const Json& reply) const;
  // Runs `action`, and reports whatever it throws.
  int guard(const std::function<int()>& action) const;
};

}  // namespace allot::cli
