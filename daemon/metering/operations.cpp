#include "daemon/metering/operations.hpp"

#include "base/text/edit_distance.hpp"
#include "base/text/printable.hpp"
#include "base/text/units.hpp"
#include "billing/facts/refused.hpp"
#include "billing/invoice/export.hpp"
#include "billing/invoice/reports.hpp"
#include "daemon/clock/wall_clock.hpp"

#include <absl/strings/ascii.h>

namespace allot::metering {
namespace {

using billing::BillingError;
using billing::TenantAccount;

std::string time_text(absl::Time time) { return text::format_time(absl::ToUnixMillis(time)); }

// Events that are still queued have not been acknowledged, but they are what the answer lacks.
std::string fresh_as_of(const Call& call) {
  return text::format_time(call.billing_state.ingest().behind_since_ms().value_or(wall_clock::now_ms()));
}

Json with_freshness(Json reply, const Call& call, TenantAccount& account) {
  reply["tenant"] = account.tenant();
  reply["as_of"] = fresh_as_of(call);
  reply["watermark"] = time_text(std::max(account.watermark(), absl::UnixEpoch()));
  if (const std::string host = call.billing_state.placement(account.tenant()).elsewhere; !host.empty())
    reply["billing_host"] = host;
  return reply;
}

// Another host's draft would hold only this host's part.
TenantAccount invoiced_account(const Call& call) {
  TenantAccount account = call.account();
  if (!account.is_closed(call.period())) call.billing_state.check_billed_here(account.tenant());
  return account;
}

// A final invoice is the same bytes each time, so it says nothing of now.
Json invoice_reply(const Call& call, TenantAccount& account, billing::Period period) {
  Json document = account.document(period);
  return account.is_closed(period) ? document : with_freshness(std::move(document), call, account);
}

Json show_usage(const Call& call) {
  // This is how an operator has a host send on its last commits.
  if (!call.billing_state.placement(call.account().tenant()).elsewhere.empty()) call.billing_state.roll_up();
  TenantAccount account = call.billing_state.account(call.text("tenant"));
  billing::UsageQuery query{.period = call.period(), .meter = call.text("meter")};
  if (call.request.contains("by")) query.bucket = call.text("by");
  query.group_by = call.request.value("group", std::vector<std::string>());
  Json reply;
  reply["period"] = billing::to_text(query.period);
  reply["state"] = account.is_closed(query.period) ? "final" : "provisional";
  reply["usage"] = billing::usage_report(account, query);
  return with_freshness(std::move(reply), call, account);
}

Json show_quotas(const Call& call) {
  TenantAccount account = call.account();
  Json quotas = Json::array();
  for (const auto& [name, meter] : call.billing_state.catalog().meters) {
    if (meter.quota.empty() || account.tenant().find('/') != std::string::npos) continue;
    Json quota = call.billing_state.link().query(billing::quota_for(meter.quota, account.tenant()));
    if (quota.is_null()) continue;
    quota["meter"] = name;
    quotas.push_back(std::move(quota));
  }
  if (const std::string& budget = account.catalog().budget; !budget.empty()) {
    Json quota = call.billing_state.link().query(billing::quota_for(budget, account.tenant()));
    if (!quota.is_null()) quotas.push_back(std::move(quota));
  }
  return with_freshness({{"quotas", std::move(quotas)}}, call, account);
}

Json show_invoice(const Call& call) {
  TenantAccount account = invoiced_account(call);
  return invoice_reply(call, account, call.period());
}

[[noreturn]] void refuse_unknown_tenant(const Call& call, const std::string& tenant) {
  std::vector<std::string> known = call.billing_state.tenants();
  for (const auto& [name, contract] : call.billing_state.catalog().contracts) known.push_back(name);
  std::pair<std::size_t, std::string> nearest(SIZE_MAX, "");
  for (const std::string& name : known) {
    if (!call.caller.has_tenant(name)) continue;
    nearest = std::min(
        nearest, {text::edit_distance(absl::AsciiStrToLower(tenant), absl::AsciiStrToLower(name)), name});
  }
  throw BillingError(
      "invalid", "no usage, contract or price names the tenant " + text::quote(tenant) +
                     (nearest.second.empty() ? "" : "; did you mean " + text::quote(nearest.second) + "?"));
}

Json close_invoice(const Call& call) {
  TenantAccount open = invoiced_account(call);
  if (!open.is_known()) refuse_unknown_tenant(call, open.tenant());
  call.billing_state.close(open.tenant(), call.period(), call.caller.name);
  return call.billing_state.account(open.tenant()).document(call.period());
}

Json list_invoices(const Call& call) {
  TenantAccount account = call.account();
  Json rows = Json::array();
  billing::add_invoice_rows(account, call.period_if_given(), rows);
  return with_freshness({{"invoices", std::move(rows)}}, call, account);
}

Json list_adjustments(const Call& call) {
  TenantAccount account = call.account();
  return with_freshness({{"adjustments", billing::adjustment_ledger(account)}}, call, account);
}

Json list_visible_tenants(const Call& call) {
  call.billing_state.freshen();
  std::vector<std::string> tenants = call.billing_state.tenants();
  std::erase_if(tenants, [&](const std::string& tenant) { return !call.caller.has_tenant(tenant); });
  return {{"tenants", tenants}};
}

Json explain_invoice(const Call& call) {
  // Only a stored fact has an id and a place, which is what this is asked for.
  if (TenantAccount now = invoiced_account(call);
      !now.is_closed(call.period()) && !now.usage().pending().empty())
    call.billing_state.roll_up();
  TenantAccount account = invoiced_account(call);
  const auto from =
      call.request.contains("from") ? billing::FactRef::parse(call.text("from")) : billing::FactRef();
  if (!from) throw BillingError("invalid", "from must be the `next` of an earlier page");
  return billing::explain_line(account, call.period(), call.request.value("line", std::size_t{0}), *from);
}

Json export_invoice(const Call& call) {
  TenantAccount account = invoiced_account(call);
  const std::string format = call.text("format");
  const auto exported = [](const std::string& content, const char* type) {
    return Json{{"content", content}, {"content_type", type}};
  };
  if (format == "json")
    return exported(invoice_reply(call, account, call.period()).dump(2) + '\n', "application/json");
  if (format == "csv")
    return exported(billing::invoice_csv(account.invoice(call.period())), "text/csv; charset=utf-8");
  if (format != "html") throw BillingError("invalid", "the format is json, csv or html");
  return exported(billing::invoice_html(account.invoice(call.period()), fresh_as_of(call)),
                  "text/html; charset=utf-8");
}

// Those whose events need no quantity.
Json list_counting_meters(const Call& call) {
  Json names = Json::array();
  for (const auto& [name, meter] : call.billing_state.catalog().meters) {
    if (meter.aggregation == billing::kCount || meter.aggregation == billing::kUniqueCount)
      names.push_back(name);
  }
  return {{"meters", std::move(names)}};
}

Json rebuild_projection(const Call& call) {
  if (!call.caller.has_all_tenants()) throw BillingError("forbidden", "a rebuild touches every tenant");
  call.billing_state.rebuild();
  return {{"facts", call.billing_state.figures().facts}};
}

constexpr std::array kOperations{
    BillingOperation{"counting_meters", config::kIngestScope, list_counting_meters},
    BillingOperation{"usage", config::kReadScope, show_usage},
    BillingOperation{"tenant_quotas", config::kReadScope, show_quotas},
    BillingOperation{"tenants", config::kReadScope, list_visible_tenants},
    BillingOperation{"invoice_show", config::kReadScope, show_invoice},
    BillingOperation{"invoice_list", config::kReadScope, list_invoices},
    BillingOperation{"invoice_page", config::kReadScope, list_invoice_page},
    BillingOperation{"invoice_adjustments", config::kReadScope, list_adjustments},
    BillingOperation{"invoice_explain", config::kReadScope, explain_invoice},
    BillingOperation{"invoice_export", config::kExportScope, export_invoice},
    BillingOperation{"invoice_close", config::kOperateScope, close_invoice},
    BillingOperation{"invoice_close_page", config::kOperateScope, close_invoice_page},
    BillingOperation{"set_aside_list", config::kOperateScope, list_for_review},
    BillingOperation{"set_aside_resolve", config::kOperateScope, resolve_reviewed},
    BillingOperation{"billing_rebuild", config::kOperateScope, rebuild_projection},
};

}  // namespace

std::span<const BillingOperation> operations() { return kOperations; }

std::string Call::text(const char* name) const {
  const auto field = request.find(name);
  if (field == request.end()) return {};
  if (!field->is_string()) throw BillingError("invalid", std::string(name) + " must be a string");
  return field->get<std::string>();
}

billing::Period Call::period() const {
  const auto period = billing::parse_period(text("period"));
  if (!period)
    throw BillingError("invalid", text::quote(text("period")) + " is not a period; write it like 2024-09");
  return *period;
}

std::optional<billing::Period> Call::period_if_given() const {
  return request.contains("period") ? std::optional(period()) : std::nullopt;
}

TenantAccount Call::account() const { return account(text("tenant")); }

TenantAccount Call::account(const std::string& tenant) const {
  if (tenant.empty() || tenant.size() > billing::kMaxTenantBytes)
    throw BillingError("invalid", "a tenant's name has 1 to 200 bytes");
  if (!caller.has_tenant(tenant))
    throw BillingError("forbidden", caller.name + " has no access to the tenant " + text::quote(tenant));
  billing_state.freshen();
  return billing_state.account(tenant);
}

}  // namespace allot::metering
