// Listing and resolving dead letters and conflicts.
#include "base/text/printable.hpp"
#include "billing/facts/refused.hpp"
#include "billing/ingest/set_aside.hpp"
#include "daemon/clock/wall_clock.hpp"
#include "daemon/metering/operations.hpp"

#include <fmt/core.h>

#include <future>

namespace allot::metering {
namespace {

constexpr std::size_t kItemsPerPage = 50;

billing::TenantFilter reach_of(const Call& call) {
  return [&caller = call.caller, only = call.text("tenant")](std::string_view tenant) {
    return caller.has_tenant(tenant) && (only.empty() || only == tenant);
  };
}

// Goes the way of any event, with the operator as its producer, so that no rule is passed by.
Json send_as_caller(const Call& call, const std::string& event) {
  auto actor = std::make_shared<config::Principal>(call.caller);
  const auto answered = std::make_shared<std::promise<std::string>>();
  call.billing_state.ingest().submit(
      std::move(actor), {event},
      [answered](const std::shared_ptr<const Batch>& batch) { answered->set_value(batch->answer()); });
  return Json::parse(answered->get_future().get()).at("results").at(0);
}

// What the action sends, if anything.
std::optional<std::string> event_for(const Call& call, const billing::SetAside& item,
                                     const std::string& action) {
  if (action == "retry") return call.request.contains("event") ? call.text("event") : item.text;
  if (action == "discard") return std::nullopt;
  if (action != "accept" || item.kind != billing::kConflict) {
    throw billing::BillingError("invalid", "the action is retry or discard, or accept for a conflict");
  }
  return billing::correction_for(call.billing_state.projection(), item, call.text("reason"));
}

}  // namespace

Json list_for_review(const Call& call) {
  const std::string tenant = call.text("tenant");
  if (!tenant.empty()) std::ignore = call.account(tenant);
  billing::Projection& projection = call.billing_state.projection();
  projection.catch_up();
  const billing::SetAsideQuery query{call.text("kind"), call.request.value("all", false),
                                     call.request.value("after", Position{0}), kItemsPerPage};
  const auto items = billing::list_set_aside(projection, query, reach_of(call));
  Json reply{{"items", Json::array()},
             {"next", items.size() == kItemsPerPage ? Json(items.back().position) : Json()}};
  for (const billing::SetAside& item : items) reply["items"].push_back(billing::describe(projection, item));
  return reply;
}

Json resolve_reviewed(const Call& call) {
  billing::Projection& projection = call.billing_state.projection();
  projection.catch_up();
  const std::string id = call.text("id");
  const auto item = billing::find_set_aside(projection, id, reach_of(call));
  if (!item || item->kind != call.text("kind"))
    throw billing::BillingError("invalid", "there is no such item: " + text::quote(id));
  const std::string action = call.text("action");
  billing::Resolution resolution{action, action == "retry" ? "retried" : action + "ed", call.caller.name,
                                 call.text("reason")};
  if (item->state == resolution.state) return billing::describe(projection, *item);
  const bool waiting = item->state == billing::kWaiting;
  if (waiting && action != "discard")
    throw billing::BillingError("invalid",
                                "it is applied by itself when its original comes, and can only be discarded");
  if (!waiting && item->state != billing::kOpen && item->state != "discarded")
    throw billing::BillingError("invalid", "it was already " + item->state);

  std::string refusal;
  if (const auto event = event_for(call, *item, action)) {
    const Json result = send_as_caller(call, *event);
    const std::string status = result.at("status");
    if (status != "accepted" && status != "duplicate") refusal = status;
    // A discarded correction whose original is still missing is the same item again.
    if (refusal.empty() && result.value("set_aside", "") == id) resolution.state = billing::kWaiting;
    const std::string taken_as = result.contains("fact")
                                     ? "fact " + result.value("fact", "")
                                     : "the waiting correction " + result.value("set_aside", "");
    resolution.outcome =
        refusal.empty() ? fmt::format("{} as {}", status, taken_as) : result.value("message", "");
  }
  if (!refusal.empty()) resolution.state = item->state;
  call.billing_state.ingest().resolve(*item, resolution);
  projection.catch_up();
  Json reply = billing::describe(projection, *billing::find_set_aside(projection, id, reach_of(call)));
  if (!refusal.empty()) reply.update({{"status", refusal}, {"message", resolution.outcome}});
  return reply;
}

}  // namespace allot::metering
