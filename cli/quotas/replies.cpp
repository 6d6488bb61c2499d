#include "cli/quotas/replies.hpp"

#include "base/text/printable.hpp"
#include "base/text/units.hpp"

#include <fmt/core.h>

namespace allot::cli {
namespace {

std::string refusal_message(const Refusal& refusal, std::string_view asked_quota, int money_places) {
  const std::string name = text::quote(refusal.quota.empty() ? asked_quota : refusal.quota.view());
  if (refusal.cause != Cause::none) return std::string(explain(refusal.cause));
  switch (refusal.status) {
    case Status::exhausted: {
      std::string message =
          fmt::format("{} has {} left", name, shown_amount(refusal.available, money_places));
      if (refusal.queue_length != 0) message += fmt::format(", with {} waiting", refusal.queue_length);
      if (refusal.retry_after) message += "; retry in " + text::format_duration(*refusal.retry_after);
      return message;
    }
    case Status::never_fits:
      return fmt::format("the amount is more than {} can ever grant", name);
    case Status::unknown_quota:
      return fmt::format("no quota or template matches {}", name);
    case Status::key_conflict:
      return "the key was already used for another request";
    case Status::already_released:
    case Status::expired:
      return fmt::format(
          "the key's reservation {}, so nothing is held; use a new key, or ask to reserve again",
          refusal.status == Status::expired ? "has expired" : "was released");
    case Status::exceeds_usage:
      return fmt::format(
          "the amount is more than {} has in use; what a quota below it has spent is freed there", name);
    case Status::table_full:
      return "a table of quotas, holds or keys is full; see max_memory in the config";
    case Status::busy:
      return "the daemon is behind; try again";
    case Status::forbidden:
      return fmt::format("the daemon's config does not let you do that to {}", name);
    case Status::unavailable:
      return "the daemon does not answer, or cannot write its ledger; `allot status` says which";
    case Status::unpriced:
      return "no price covers that usage; check the meters' names and the dimensions against the config's "
             "[[price]]";
    case Status::invalid:
      return fmt::format(
          "the request on {} is malformed; only a tenant's budget takes usage, of up to 255 bytes of "
          "meter and dimensions",
          name);
    case Status::elsewhere:
      return fmt::format("{} is served only by the host {}", name, text::quote(refusal.home.view()));
    default:
      return fmt::format("the request on {} was not taken", name);
  }
}

std::string_view why_unchanged(Status status) {
  switch (status) {
    case Status::exceeds_hold:
      return "an amount is more than was reserved";
    case Status::invalid:
      return "give no amounts, or what the reserve had: an amount in range for each quota, and usage for a "
             "budget";
    case Status::unpriced:
      return "no price covers a meter that it names";
    case Status::expired:
      return "its time ran out";
    case Status::already_committed:
    case Status::already_released:
      return "it has already ended in another way";
    default:
      return "the change was not confirmed";
  }
}

Json limit_fields(const Limits& limits) {
  Json fields = Json::array();
  for (const Limit& each : limits)
    fields.push_back(
        {{"limit", each.limit}, {"remaining", each.remaining}, {"resets_at", to_json_time(each.resets_at)}});
  return fields;
}

}  // namespace

Json hold_fields(const Hold& hold) {
  return {{"id", hold.id()},
          {"state", to_string(hold.state())},
          {"expires_at", hold.state() == State::held ? to_json_time(hold.expires_at()) : Json()}};
}

Json change_fields(const Hold& hold, Outcome outcome) {
  Json fields = hold_fields(hold);
  fields["charged"] = outcome.charged();
  return fields;
}

Json grant_fields(const Hold& hold) {
  Json fields = hold_fields(hold);
  fields.update({{"version", hold.version()},
                 {"available", hold.available()},
                 {"replayed", hold.replayed()},
                 {"limits", limit_fields(hold.limits())}});
  return fields;
}

Json balance_fields(const Balance& balance) {
  return {{"available", balance.available},
          {"version", balance.version},
          {"replayed", balance.replayed},
          {"limits", limit_fields(balance.limits)}};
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
  if (fields.value("charged", false)) return line + ", and its commit was charged all the same";
  return fields["expires_at"].is_null() ? line : line + " until " + shown(fields["expires_at"]);
}

void check_change(Json fields, Outcome outcome) {
  if (outcome) return;
  fields["status"] = to_string(outcome.status());
  fields["message"] = fmt::format("{}: {}", hold_line(fields), why_unchanged(outcome.status()));
  throw Failure(fields);
}

Balance consume_units(const Client& client, const CallArguments& call, const ReserveOptions& options,
                      int money_places) {
  const Result<Balance> balance = call.consume(client, options);
  if (!balance) throw_refusal(balance.error(), call.names.front(), money_places);
  return *balance;
}

Balance free_units(const Client& client, const CallArguments& call, const ReserveOptions& options,
                   int money_places) {
  const std::string& name = call.names.front();
  if (!call.usage.empty())
    throw Error(Status::invalid, "free takes an amount; usage is refunded by a correction");
  const Result<Balance> balance = client.free(client.quota(name), call.amounts.front(), options);
  // The name and the key were checked, so it is the quota's kind.
  if (balance.status() == Status::invalid)
    throw Error(Status::invalid,
                text::quote(name) + " is a rate or a concurrency; only a capacity can be freed");
  if (!balance) throw_refusal(balance.error(), name, money_places);
  return *balance;
}

void make_durable(const Client& client) {
  if (!client.sync())
    throw Error(Status::unavailable, "the daemon did not confirm the change; it may have been made");
}

void throw_refusal(const Refusal& refusal, std::string_view asked_quota, int money_places) {
  Json reply{{"status", to_string(refusal.status)},
             {"message", refusal_message(refusal, asked_quota, money_places)},
             {"quota", refusal.quota.empty() ? asked_quota : refusal.quota.view()},
             {"available", refusal.available},
             {"retry_after_ms", refusal.retry_after ? Json(refusal.retry_after->count()) : Json()},
             {"queue_length", refusal.queue_length},
             {"queue_position", refusal.queue_position},
             {"limits", limit_fields(refusal.limits)}};
  if (refusal.status == Status::elsewhere) reply["home"] = refusal.home.view();
  if (refusal.cause != Cause::none) reply["cause"] = to_string(refusal.cause);
  throw Failure(reply);
}

}  // namespace allot::cli
