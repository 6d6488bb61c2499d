#include "cli/common/context.hpp"

#include "base/text/bad_input.hpp"
#include "base/text/printable.hpp"
#include "client/src/control.hpp"

#include <fmt/core.h>

namespace allot::cli {
namespace {

// Empty if no domain has the quota, or the caller may not know.
std::string owner_of(const std::string& quota, const std::string& socket) try {
  return control::call(socket, {{"op", "locate"}, {"quotas", Json::array({quota})}}).value("domain", "");
} catch (const Error&) {
  return {};
}

int exit_code(std::string_view status) {
  if (status == "ok") return kExitDone;
  if (status == "invalid") return kExitBadInput;
  return status == "unavailable" ? kExitUnavailable : kExitRefused;
}

}  // namespace

Json CommandContext::call(const Json& request, std::chrono::milliseconds timeout) const {
  Json reply = control::call(socket, request, timeout);
  if (reply.at("status") != "ok") throw Failure(reply);
  return reply;
}

void CommandContext::each_page(Json request, const std::function<void(Json&)>& visit,
                               std::chrono::milliseconds timeout) const {
  do {
    Json page = call(request, timeout);
    visit(page);
    request["after"] = page["next"];
  } while (!request["after"].is_null());
}

void CommandContext::refuse(const Refusal& refusal, const orders::Call& call) const {
  Json reply = orders::refusal_fields(refusal, call);
  orders::say_as_money(reply, std::bind_front(&CommandContext::places_or_none, this));
  throw Failure(reply);
}

int CommandContext::places_of(const std::string& quota) const {
  return control::call(socket, {{"op", "limit_show"}, {"quota", quota}}, std::chrono::seconds(1))
      .value("money_places", 0);
}

int CommandContext::places_or_none(const std::string& quota) const try {
  return quota.empty() ? 0 : places_of(quota);
} catch (const Error&) {
  return 0;  // a query can outlast the daemon
}

int CommandContext::report(Json reply, std::string_view for_people) const {
  reply.emplace("status", "ok");
  if (json) {
    fmt::print("{}\n", to_json_text(reply));
  } else if (!for_people.empty()) {
    fmt::print("{}{}", for_people, for_people.ends_with('\n') ? "" : "\n");
  }
  return exit_code(reply["status"].get<std::string>());
}

int CommandContext::report_rows(const Json& rows, std::vector<std::string> columns,
                                const char* if_none) const {
  if (!json) return report({}, rows.empty() ? if_none : TextTable(std::move(columns)).lines(rows));
  for (const Json& row : rows) report(row, "");
  return kExitDone;
}

int CommandContext::report_failure(const Json& reply) const {
  const std::string status = reply.at("status");
  if (!json)
    fmt::print(stderr, "allot: {}: {}\n", status, text::printable(reply.value("message", "refused")));
  return report(reply, "");
}

std::string CommandContext::locate(const std::vector<std::string>& quotas, Intent intent) const {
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

int CommandContext::guard(const std::function<int()>& action) const {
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

}  // namespace allot::cli
