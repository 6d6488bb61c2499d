#include "client/cli/context.hpp"

#include "client/control.hpp"
#include "daemon/config/name.hpp"
#include "ledger/text/printable.hpp"
#include "ledger/text/units.hpp"

#include <fmt/core.h>
#include <pwd.h>
#include <unistd.h>

namespace allot::cli {
namespace {

std::string refusal_message(const Refusal& refusal, std::string_view asked_quota) {
  const std::string name = text::quote(refusal.quota.empty() ? asked_quota : refusal.quota.view());
  switch (refusal.status) {
    case Status::exhausted: {
      std::string message = fmt::format("{} has {} left", name, text::format_amount(refusal.available));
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
    case Status::exceeds_usage:
      return fmt::format("the amount is more than {} has in use", name);
    case Status::table_full:
      return "a table of quotas, holds or keys is full; see [segment] and [keys] in the config";
    case Status::unavailable:
      return "the daemon is not running, or does not answer";
    case Status::elsewhere:
      return fmt::format("{} is served only by the host {}", name, text::quote(refusal.home.view()));
    default:
      return fmt::format("the request on {} was not taken", name);
  }
}

// Empty if no domain has the quota, or the caller may not know.
std::string owner_of(const std::string& quota, const std::string& socket) try {
  return control::call(socket, {{"op", "locate"}, {"quotas", Json::array({quota})}}).value("domain", "");
} catch (const Error&) {
  return {};
}

}  // namespace

int exit_code(std::string_view status) {
  if (status == "ok") return kExitDone;
  if (status == "invalid") return kExitBadInput;
  return status == "unavailable" ? kExitUnavailable : kExitRefused;
}

Json Context::call(const Json& request, std::chrono::milliseconds timeout) const {
  Json reply = control::call(socket, request, timeout);
  if (reply.at("status") != "ok") throw Failure(reply);
  return reply;
}

int Context::report(Json reply, std::string_view for_people) const {
  reply.emplace("status", "ok");
  if (json) {
    fmt::print("{}\n", to_json_text(reply));
  } else if (!for_people.empty()) {
    fmt::print("{}{}", for_people, for_people.ends_with('\n') ? "" : "\n");
  }
  return exit_code(reply["status"].get<std::string>());
}

int Context::report_failure(const Json& reply) const {
  const std::string status = reply.at("status");
  if (!json)
    fmt::print(stderr, "allot: {}: {}\n", status, text::printable(reply.value("message", "refused")));
  return report(reply, "");
}

std::string Context::locate(const std::vector<std::string>& quotas, Intent intent) const {
  Json reply;
  try {
    reply = control::call(socket, {{"op", "locate"}, {"quotas", quotas}, {"spend", intent == Intent::spend}},
                          std::chrono::seconds(1));
  } catch (const Error&) {
    return {};  // the attempt to attach says what is wrong
  }
  if (reply["status"] != "ok") throw Failure(reply);
  return domain.empty() ? reply.value("domain", "") : "";
}

int Context::guard(const std::function<int()>& action) const {
  Json reply;
  try {
    return action();
  } catch (const std::exception&) {
    reply = reply_for_current_exception();
  }
  if (reply["status"] == "unknown_quota" && reply.value("quota", Json()).is_string()) {
    const std::string owner = owner_of(reply["quota"], socket);
    if (!owner.empty() && owner != domain)
      reply["message"] =
          fmt::format("{0}; it would be in the domain {1} (--domain {1})", reply.value("message", ""), owner);
  }
  return report_failure(reply);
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

void make_durable(const Client& client) {
  if (!client.sync())
    throw Error(Status::unavailable, "the daemon did not confirm the change; it may have been made");
}

void throw_refusal(const Refusal& refusal, std::string_view asked_quota) {
  Json reply{{"status", to_string(refusal.status)},
             {"message", refusal_message(refusal, asked_quota)},
             {"quota", refusal.quota.empty() ? asked_quota : refusal.quota.view()},
             {"available", refusal.available},
             {"retry_after_ms", refusal.retry_after ? Json(refusal.retry_after->count()) : Json()},
             {"queue_length", refusal.queue_length},
             {"queue_position", refusal.queue_position}};
  if (refusal.status == Status::elsewhere) reply["home"] = refusal.home.view();
  throw Failure(reply);
}

std::string checked_name(const std::string& name) {
  if (const std::optional<std::string> problem = config::name_problem(name)) {
    throw text::BadInput(fmt::format("{} cannot name a quota: {}", text::quote(name), *problem));
  }
  return name;
}

std::chrono::milliseconds checked_ttl(const std::string& ttl) {
  const std::chrono::milliseconds parsed = text::parse_duration(ttl);
  if (parsed.count() == 0 || parsed > kMaxTtl) {
    throw text::BadInput("--ttl must be from 1ms to " + text::format_duration(kMaxTtl));
  }
  return parsed;
}

std::string_view checked_key(const std::optional<std::string>& key) {
  if (!key) return {};
  // An empty key is most often an unset shell variable, and would silently turn idempotency off.
  if (key->empty() || key->size() > kMaxKeyBytes) {
    throw text::BadInput(fmt::format("--key must have 1 to {} bytes", kMaxKeyBytes));
  }
  return *key;
}

Request::Request(const std::vector<std::string>& words) {
  if (words.empty() || words.size() % 2 != 0) throw text::BadInput("give each QUOTA an AMOUNT");
  if (words.size() > 2 * kMaxQuotasPerReserve) {
    throw text::BadInput(fmt::format("one reserve can name at most {} quotas", kMaxQuotasPerReserve));
  }
  for (std::size_t i = 0; i < words.size(); i += 2) {
    names_.push_back(checked_name(words[i]));
    amounts_.push_back(text::parse_amount(words[i + 1]));
  }
}

Result<Hold> Request::reserve(const Client& client, const ReserveOptions& options) const {
  std::vector<Quota> quotas;
  std::vector<Demand> demands;
  quotas.reserve(names_.size());
  demands.reserve(names_.size());
  for (std::size_t index = 0; index < names_.size(); ++index)
    demands.push_back({quotas.emplace_back(client.quota(names_[index])), amounts_.at(index)});
  return client.reserve(demands, options);
}

std::string user_name() {
  const passwd* user = getpwuid(geteuid());
  return user != nullptr ? user->pw_name : std::to_string(geteuid());
}

}  // namespace allot::cli
