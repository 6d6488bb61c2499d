#include "daemon/orders/replies.hpp"

#include "base/text/printable.hpp"
#include "base/text/units.hpp"
#include "daemon/config/rules/name.hpp"

#include <absl/strings/str_replace.h>
#include <fmt/compile.h>

namespace allot::orders {
namespace {

std::string_view quota_of(const Refusal& refusal, const Call& call) {
  return refusal.quota.empty() && !call.names.empty() ? std::string_view(call.names.front())
                                                      : refusal.quota.view();
}

// What usage costs is not known here, so it never seems to fit.
bool seems_to_fit(const Refusal& refusal, const Call& call) {
  std::uint64_t asked = 0;
  for (std::size_t index = 0; index < std::min(call.names.size(), call.amounts.size()); ++index) {
    if (!config::is_at_or_under(call.names[index], refusal.quota)) continue;
    if (index == 0 && !call.usage.empty()) return false;
    asked += call.amounts[index];
  }
  return asked != 0 && asked <= refusal.available;
}

std::string usage_in_words(const Call& call) {
  std::string words = call.usage.size() > 1 ? "one or more of " : "";
  for (const char* comma = ""; const auto& [meter, quantity] : call.usage)
    words += std::exchange(comma, ", ") + text::quote(meter);
  if (call.dimensions.empty()) return words + " with no dimension";
  for (const char* comma = " with "; const auto& [name, value] : call.dimensions)
    words += std::exchange(comma, ", ") + text::quote(std::string(name).append("=").append(value));
  return words;
}

std::string what_is_left(std::string_view quota, const std::string& amount) {
  return fmt::format("{} has {} left", text::quote(quota), amount);
}

std::string refusal_message(const Refusal& refusal, const Call& call) {
  const std::string name = text::quote(quota_of(refusal, call));
  if (refusal.cause != Cause::none && refusal.status != Status::exhausted)
    return std::string(explain(refusal.cause));
  switch (refusal.status) {
    case Status::exhausted: {
      std::string message = what_is_left(quota_of(refusal, call), text::format_amount(refusal.available));
      if (refusal.queue_length != 0) message += fmt::format(", with {} waiting", refusal.queue_length);
      if (refusal.queue_length == 0 && seems_to_fit(refusal, call))
        message += ", which is kept for others by a guarantee or a share";
      if (refusal.cause != Cause::none) message += fmt::format("; {}", explain(refusal.cause));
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
      if (call.usage.empty() || quota_of(refusal, call) != call.names.front())
        return fmt::format("no [[price]] covers the meter of {} with no dimension, and its tenant is prepaid",
                           name);
      return fmt::format(
          "no price covers {}; check the meters' names and the dimensions against the config's "
          "[[price]]",
          usage_in_words(call));
    case Status::invalid:
      return fmt::format(
          "the request on {} is malformed; only a tenant's budget takes usage, of up to 255 bytes of "
          "meter and dimensions, and a call has one tenant's budget and up to 8 quotas and meters with it",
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

// Member by member: braces would build and copy an array for each.
Json limit_fields(const Limits& limits) {
  Json all = Json::array();
  for (const Limit& each : limits) {
    Json& fields = all.emplace_back();
    fields["limit"] = each.limit;
    fields["remaining"] = each.remaining;
    fields["resets_at"] = to_json_time(each.resets_at);
  }
  return all;
}

}  // namespace

std::string to_json_text(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json to_json_time(std::optional<Time> time) {
  return time ? Json(text::format_time(time->time_since_epoch().count())) : Json();
}

Json reply_for_current_exception() {
  try {
    throw;
  } catch (const Failure& failure) {
    return failure.reply();
  } catch (const Error& error) {
    return {{"status", to_string(error.status())}, {"message", error.what()}};
  } catch (const text::BadInput& error) {
    return {{"status", "invalid"}, {"message", error.what()}};
  } catch (const std::exception& error) {
    return {{"status", "unavailable"}, {"message", error.what()}};
  }
}

Json hold_fields(const Hold& hold) {
  return {{"id", hold.id()},
          {"state", to_string(hold.state())},
          {"expires_at", hold.state() == State::held ? to_json_time(hold.expires_at()) : Json()}};
}

Json change_fields(const Hold& hold, Outcome outcome, const std::string& id_label) {
  Json fields = hold_fields(hold);
  fields["id"] = id_label + hold.id();
  fields["charged"] = outcome.charged();
  if (outcome) return fields;
  fields["status"] = to_string(outcome.status());
  fields["message"] = fmt::format("{}: {}", hold_line(fields), why_unchanged(outcome.status()));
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

// Building and dumping a Json would cost more than all the rest of a consume. No value here is a user's text.
std::string balance_line(const Balance& balance) {
  fmt::memory_buffer line;
  const fmt::appender out(line);
  fmt::format_to(out, FMT_COMPILE(R"({{"available":{},"limits":[)"), balance.available);
  for (const char* comma = ""; const Limit& each : balance.limits) {
    fmt::format_to(out, FMT_COMPILE(R"({}{{"limit":{},"remaining":{},"resets_at":)"),
                   std::exchange(comma, ","), each.limit, each.remaining);
    if (each.resets_at) {
      fmt::format_to(out, FMT_COMPILE(R"("{}"}})"),
                     text::format_time(each.resets_at->time_since_epoch().count()));
    } else {
      fmt::format_to(out, "null}}");
    }
  }
  fmt::format_to(out, FMT_COMPILE(R"(],"replayed":{},"status":"ok","version":{}}}{})"), balance.replayed,
                 balance.version, '\n');
  return fmt::to_string(line);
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
  const std::string line = fields.value("id", "") + ' ' + fields.value("state", "");
  if (fields.value("charged", false)) return line + ", and its commit was charged all the same";
  return fields["expires_at"].is_null() ? line : line + " until " + fields.value("expires_at", "");
}

void make_durable(const Client& client, SyncPoint point) {
  if (!client.sync(point))
    throw Error(Status::unavailable, "the daemon did not confirm the change; it may have been made");
}

Json refusal_fields(const Refusal& refusal, const Call& call) {
  Json reply{{"status", to_string(refusal.status)},
             {"message", refusal_message(refusal, call)},
             {"quota", quota_of(refusal, call)},
             {"available", refusal.available},
             {"retry_after_ms", refusal.retry_after ? Json(refusal.retry_after->count()) : Json()},
             {"queue_length", refusal.queue_length},
             {"queue_position", refusal.queue_position},
             {"limits", limit_fields(refusal.limits)}};
  if (refusal.status == Status::elsewhere) reply["home"] = refusal.home.view();
  if (refusal.cause != Cause::none) reply["cause"] = to_string(refusal.cause);
  return reply;
}

void say_as_money(Json& reply, absl::FunctionRef<int(const std::string& quota)> money_places) {
  const auto field = [&](const char* name) { return reply.contains(name) ? reply[name] : Json(); };
  if (field("status") != "exhausted" || !field("quota").is_string() ||
      !field("available").is_number_unsigned() || !field("message").is_string())
    return;
  const std::string quota = reply["quota"];
  const std::uint64_t left = reply["available"];
  const int places = money_places(quota);
  if (places == 0) return;
  absl::StrReplaceAll({{what_is_left(quota, text::format_amount(left)),
                        what_is_left(quota, text::format_money(left, places))}},
                      reply["message"].get_ptr<std::string*>());
}

}  // namespace allot::orders
