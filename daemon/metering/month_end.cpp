// Listing and closing the invoices of all tenants. A page is short, so other requests get their turn between.
#include "billing/facts/refused.hpp"
#include "billing/invoice/reports.hpp"
#include "daemon/metering/operations.hpp"

#include <fmt/core.h>

namespace allot::metering {
namespace {

constexpr std::size_t kMaxTenantsPerPage = 1000;
constexpr std::chrono::milliseconds kLongestPage(200);

std::size_t page_limit(const Call& call) {
  const Json limit = call.request.value("limit", Json(kMaxTenantsPerPage));
  if (!limit.is_number_unsigned() || limit == 0 || limit > kMaxTenantsPerPage)
    throw billing::BillingError(
        "invalid", fmt::format("limit is a number of tenants, from 1 to {}", kMaxTenantsPerPage));
  return limit;
}

// Returns the `after` of the next page, or null. That is never the name of a tenant out of reach.
Json visit_page(const Call& call, const std::function<void(const std::string&)>& visit) {
  const auto deadline = std::chrono::steady_clock::now() + kLongestPage;
  std::size_t left = page_limit(call);
  std::string visited;
  for (std::string after = call.text("after");;) {
    const std::vector<std::string> tenants = call.billing_state.tenants(after, kMaxTenantsPerPage + 1);
    if (tenants.empty()) return nullptr;
    after = tenants.back();
    for (const std::string& tenant : tenants) {
      if (!call.caller.has_tenant(tenant)) continue;
      if (left-- == 0 || (!visited.empty() && std::chrono::steady_clock::now() > deadline)) return visited;
      visit(visited = tenant);
    }
  }
}

}  // namespace

Json list_invoice_page(const Call& call) {
  const std::optional<billing::Period> period = call.period_if_given();
  call.billing_state.freshen();
  const billing::ReadTransaction reading(call.billing_state.projection().db());
  Json reply;
  Json& rows = reply["invoices"] = Json::array();
  reply["next"] = visit_page(call, [&](const std::string& tenant) {
    billing::TenantAccount account = call.billing_state.account(tenant);
    billing::add_invoice_rows(account, period, rows);
  });
  return reply;
}

Json close_invoice_page(const Call& call) {
  const billing::Period period = call.period();
  call.billing_state.freshen();
  billing::prepare_to_close(call.billing_state.projection());
  std::vector<billing::Invoice> drafts;
  std::size_t already_closed = 0;
  Json reply{{"period", billing::to_text(period)}, {"not_closed", Json::array()}};
  reply["next"] = visit_page(call, [&](const std::string& tenant) {
    billing::TenantAccount account = call.billing_state.account(tenant);
    if (account.is_closed(period)) return void(++already_closed);
    if (std::ranges::count(account.periods(), period) == 0) return;
    try {
      drafts.push_back(call.billing_state.checked_draft(tenant, period));
    } catch (const billing::BillingError& refusal) {
      reply["not_closed"].push_back(
          {{"tenant", tenant}, {"status", refusal.status()}, {"message", refusal.what()}});
    }
  });
  call.billing_state.store_final(drafts, call.caller.name);
  reply["closed"] = drafts.size();
  reply["already_closed"] = already_closed;
  return reply;
}

}  // namespace allot::metering
