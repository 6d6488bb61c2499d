#include "client/cli/replies.hpp"

#include <fmt/core.h>

namespace allot::cli {
namespace {

std::string_view why_unchanged(Status status) {
  switch (status) {
    case Status::exceeds_hold:
      return "an amount is more than was reserved";
    case Status::invalid:
      return "give no amounts, or one in range for each quota of the reserve";
    case Status::expired:
      return "its time ran out";
    case Status::already_committed:
    case Status::already_released:
      return "it has already ended in another way";
    default:
      return "the change was not confirmed";
  }
}

}  // namespace

Json hold_fields(const Hold& hold) {
  return {{"id", hold.id()},
          {"state", to_string(hold.state())},
          {"expires_at", hold.state() == State::held ? to_json_time(hold.expires_at()) : Json()}};
}

Json grant_fields(const Hold& hold) {
  Json fields = hold_fields(hold);
  fields.update(
      {{"version", hold.version()}, {"available", hold.available()}, {"replayed", hold.replayed()}});
  return fields;
}

Json balance_fields(const Balance& balance) {
  return {{"available", balance.available}, {"version", balance.version}, {"replayed", balance.replayed}};
}

Json usage_fields(const std::string& quota, const Usage& usage) {
  return {{"quota", quota},
          {"limit", usage.limit},
          {"committed", usage.committed},
          {"reserved", usage.reserved},
          {"available", usage.available},
          {"version", usage.version},
          {"updated_at", to_json_time(usage.updated_at)},
          {"resets_at", to_json_time(usage.resets_at)},
          {"as_of", to_json_time(usage.as_of)},
          {"metered_as_of", to_json_time(usage.metered_as_of)},
          {"stale", usage.stale},
          {"queue_length", usage.queue_length}};
}

std::string hold_line(const Json& fields) {
  const std::string line = shown(fields["id"]) + ' ' + shown(fields["state"]);
  return fields["expires_at"].is_null() ? line : line + " until " + shown(fields["expires_at"]);
}

void check_change(Json fields, Outcome outcome) {
  if (outcome) return;
  fields["status"] = to_string(outcome.status());
  fields["message"] = fmt::format("{}: {}", hold_line(fields), why_unchanged(outcome.status()));
  throw Failure(fields);
}

}  // namespace allot::cli
