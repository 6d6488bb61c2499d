#include "daemon/metering_link/invoice_notices.hpp"

#include "daemon/engine/state/notices.hpp"
#include "ledger/crypto/digest.hpp"

namespace allot::server {
namespace {

// The furthest that any receiver has come. One that is behind has a cursor below this, with its next number.
const std::string kAnnounced = "invoices_announced";
// With one more batch, sixteen such queues still fit in the outbox.
constexpr std::size_t kMostPending = ledger::Outbox::kMaxDeliveries / 25;

std::string cursor_of(const config::Webhook& webhook) {
  return kAnnounced + '/' + crypto::sha256_hex(webhook.url);
}

std::int64_t furthest(const engine::Context& context) {
  return static_cast<std::int64_t>(context.ledger_state.cursor(kAnnounced));
}

metering::Announced announced_to(const engine::Context& context, const config::Webhook& webhook) {
  const auto next = static_cast<std::int64_t>(context.ledger_state.cursor(cursor_of(webhook)));
  return {next != 0 ? next - 1 : furthest(context),
          context.ledger_state.outbox().pending_for(webhook.url) < kMostPending};
}

engine::Notice notice_of(const metering::ClosedInvoice& invoice) {
  return {config::kInvoiceEvent,
          invoice.tenant + '\n' + invoice.period,
          invoice.tenant,
          {{"period", json_string(invoice.period)},
           {"number", std::to_string(invoice.number)},
           {"total", json_string(invoice.total)},
           {"currency", json_string(invoice.currency)}}};
}

}  // namespace

std::vector<metering::Announced> announced_invoices(const engine::Context& context) {
  std::vector<metering::Announced> receivers;
  for (const config::Webhook& webhook : context.config->webhooks) {
    if (webhook.events.contains(config::kInvoiceEvent)) receivers.push_back(announced_to(context, webhook));
  }
  if (receivers.empty()) receivers.push_back({furthest(context), true});
  return receivers;
}

void announce_invoices(engine::Context& context, std::int64_t after,
                       const std::vector<metering::ClosedInvoice>& invoices) {
  if (invoices.empty()) return;
  const std::int64_t last = std::max(furthest(context), invoices.back().number);
  for (const config::Webhook& webhook : context.config->webhooks) {
    if (!webhook.events.contains(config::kInvoiceEvent)) continue;
    auto [number, has_room] = announced_to(context, webhook);
    if (number == after && has_room) {
      for (const metering::ClosedInvoice& invoice : invoices)
        engine::queue_notice(context, notice_of(invoice), webhook.url);
      number = invoices.back().number;
    }
    const auto next = static_cast<std::uint64_t>(number < last ? number + 1 : 0);
    if (context.ledger_state.cursor(cursor_of(webhook)) != next)
      context.recorder.record(ledger::CursorSet{cursor_of(webhook), next});
  }
  context.recorder.record(ledger::CursorSet{kAnnounced, static_cast<std::uint64_t>(last)});
}

}  // namespace allot::server
