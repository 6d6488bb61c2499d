// Queues `invoice.closed` for each receiver at its own pace. So a month's end pushes nothing out of the
// outbox, and waits for no receiver that is dead.
#pragma once

#include "daemon/engine/state/context.hpp"
#include "daemon/metering/quota_link.hpp"

namespace allot::server {

// Never empty: with no receiver, invoices are passed over.
std::vector<metering::Announced> announced_invoices(const engine::Context& context);
void announce_invoices(engine::Context& context, std::int64_t after,
                       const std::vector<metering::ClosedInvoice>& invoices);

}  // namespace allot::server
