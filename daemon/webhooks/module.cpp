#include "daemon/webhooks/module.hpp"

#include <absl/strings/numbers.h>

#include "base/text/printable.hpp"

namespace allot::webhooks {
namespace {

using ledger::DeliveryState;
using server::Json;
using server::Refused;

constexpr std::array<std::string_view, 4> kStateNames{"pending", "delivered", "failed", "skipped"};

bool has_receiver(const config::Config& config, const ledger::DeliveryQueued& delivery) {
  return std::ranges::count(config.webhooks, delivery.url, &config::Webhook::url) != 0;
}

bool may_see(const config::Principal& caller, const ledger::DeliveryQueued& delivery) {
  return delivery.tenant.empty() ? caller.has_all_tenants() : caller.has_tenant(delivery.tenant);
}

Json delivery_row(const ledger::DeliveryQueued& delivery, const config::Principal& caller) {
  const ledger::DeliveryTried& tried = delivery.tried;
  const bool is_pending = tried.state == DeliveryState::pending;
  // An address may have a secret in it.
  return {{"id", delivery.id},
          {"type", delivery.type},
          {"url", caller.has_all_tenants() ? Json(delivery.url) : Json()},
          {"time", text::format_time(delivery.wall_ms)},
          {"state", kStateNames.at(static_cast<std::size_t>(tried.state) % kStateNames.size())},
          {"attempts", tried.attempts},
          {"result", tried.result.empty() ? Json() : Json(tried.result)},
          {"next_attempt_at",
           is_pending ? Json(text::format_time(std::max(tried.next_wall_ms, delivery.wall_ms))) : Json()},
          {"data", Json::parse(delivery.body, nullptr, false)["data"]}};
}

Json list_deliveries(const tenants::OperatorCall& call) {
  std::uint64_t after = 0;
  if (const std::string written = server::text_of(call.request, "after", "");
      !written.empty() && !absl::SimpleAtoi(written, &after))
    throw Refused("invalid", "`after` must be the `next` of an earlier page");
  const std::string state = server::text_of(call.request, "state", "");
  if (!state.empty() && std::ranges::count(kStateNames, state) == 0)
    throw Refused("invalid", "`state` is pending, delivered, failed or skipped");
  using Deliveries = std::vector<ledger::DeliveryQueued>;
  const std::size_t limit = call.page_limit();
  const auto found =
      call.hosted.core.call<Deliveries>([=, caller = call.caller](engine::Engine& engine, const auto& done) {
        const auto& all = engine.context.ledger_state.outbox().all();
        Deliveries page;
        for (auto next = all.upper_bound(after); next != all.end() && page.size() < limit; ++next) {
          const bool has_state =
              state.empty() || state == kStateNames.at(static_cast<std::size_t>(next->second.tried.state) %
                                                       kStateNames.size());
          if (has_state && may_see(caller, next->second)) page.push_back(next->second);
        }
        done(page);
      });
  Json rows = Json::array();
  for (const ledger::DeliveryQueued& delivery : found) rows.push_back(delivery_row(delivery, call.caller));
  return {{"deliveries", std::move(rows)},
          {"next", found.size() == limit ? Json(std::to_string(found.back().tried.number)) : Json()}};
}

Json resend(const tenants::OperatorCall& call) {
  const std::string id = server::text_of(call.request, "id");
  tenants::change_ledger(
      call.hosted.core, [id, caller = call.caller, actor = call.actor](engine::Engine& engine) {
        const ledger::Outbox& outbox = engine.context.ledger_state.outbox();
        bool any = false;
        for (const config::Webhook& webhook : engine.context.config->webhooks) {
          const std::vector<std::uint64_t> numbers = outbox.numbers_of(id);
          if (numbers.empty() || !may_see(caller, outbox.all().at(numbers[0]))) break;
          ledger::DeliveryQueued again = outbox.all().at(numbers[0]);
          again.tried = {.number = outbox.next_number(), .result = "to be sent again for " + actor};
          again.url = webhook.url;
          const auto own = std::ranges::find(
              numbers, webhook.url, [&](std::uint64_t number) { return outbox.all().at(number).url; });
          if (own == numbers.end() && !webhook.events.contains(again.type)) continue;
          if (own != numbers.end()) again.tried.number = *own;
          // A receiver whose address has been corrected has no delivery yet.
          engine.context.recorder.record(own != numbers.end() ? ledger::Event(again.tried) : again);
          any = true;
        }
        if (!any)
          throw Refused("unknown_delivery", "no receiver has a message with the id " + text::quote(id));
      });
  return {{"id", id}};
}

void give_up_on_departed(engine::Engine& engine) {
  for (const auto& [number, delivery] : engine.context.ledger_state.outbox().all()) {
    if (delivery.tried.state != DeliveryState::pending || has_receiver(*engine.context.config, delivery))
      continue;
    engine.context.recorder.record(ledger::DeliveryTried{
        number, DeliveryState::failed, delivery.tried.attempts, 0, "its receiver has left the config"});
  }
}

}  // namespace

std::span<const tenants::OperatorRoute> delivery_routes() {
  static const std::vector<tenants::OperatorRoute> kRoutes{
      {"webhook_list",
       "GET",
       "/v1/webhooks/deliveries",
       nullptr,
       {"state", "after", "limit"},
       list_deliveries},
      {"webhook_resend", "POST", "/v1/webhooks/deliveries/{}/resend", "id", {}, resend},
  };
  return kRoutes;
}

WebhookModule::WebhookModule(const server::Domains& hosted_domains, tenants::SharedStore* fleet)
    : hosted_domains_(hosted_domains), fleet_(fleet) {
  follow_config();
}

void WebhookModule::stop() {
  const std::scoped_lock lock(mutex_);
  is_stopped_ = true;
  senders_.clear();
}

void WebhookModule::follow_config() {
  const std::scoped_lock lock(mutex_);
  if (is_stopped_) return;
  const std::vector<config::Webhook> wanted = hosted_domains_.front().whole_config()->webhooks;
  senders_.remove_if([&](const Sender& sender) { return std::ranges::count(wanted, sender.webhook()) == 0; });
  for (const config::Webhook& webhook : wanted) {
    if (std::ranges::count(senders_, webhook, &Sender::webhook) == 0)
      senders_.emplace_back(webhook, hosted_domains_, fleet_);
  }
  for (const server::HostedDomain& hosted : hosted_domains_) hosted.core.post(give_up_on_departed);
}

}  // namespace allot::webhooks
