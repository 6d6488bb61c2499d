// The library's results as JSON, the same on the command line and over HTTP.
#pragma once

#include <absl/functional/function_ref.h>

#include "daemon/orders/order.hpp"

namespace allot::orders {

// One line. Bytes that are not UTF-8 are replaced.
std::string to_json_text(const Json& value);
// RFC 3339, or null.
Json to_json_time(std::optional<Time> time);

// A reply that is not `ok`, on its way to the user. It has `status` and `message`.
class Failure : public std::runtime_error {
 public:
  explicit Failure(const Json& reply) : std::runtime_error(to_json_text(reply)) {}
  [[nodiscard]] Json reply() const { return Json::parse(what()); }
};

// The reply for the exception that is being handled.
Json reply_for_current_exception();

Json hold_fields(const Hold& hold);
// Of a commit, a release or an extend, with `status` and `message` if it failed.
Json change_fields(const Hold& hold, Outcome outcome, const std::string& id_label = "");
Json grant_fields(const Hold& hold);
// As a line of JSON, with its `status`.
std::string balance_line(const Balance& balance);
Json usage_fields(const std::string& quota, const Usage& usage);
// With the level that refused, what it has left, and when to retry.
Json refusal_fields(const Refusal& refusal, const Call& call);
// Rewords the reply if a budget is exhausted. A client cannot tell that a quota counts money.
void say_as_money(Json& reply, absl::FunctionRef<int(const std::string& quota)> money_places);

// "ID held until TIME", from `hold_fields`.
std::string hold_line(const Json& fields);
// Throws `unavailable` unless all that the client did is on disk.
void make_durable(const Client& client, SyncPoint point = {});

}  // namespace allot::orders
