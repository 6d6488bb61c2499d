// The requests that the billing state answers, the same over the socket and over HTTP.
#pragma once

#include "daemon/metering/billing_state.hpp"

#include <nlohmann/json.hpp>

#include <span>

namespace allot::metering {

using Json = nlohmann::json;

struct Call {
  BillingState& billing_state;
  const config::Principal& caller;
  const Json& request;

  // These throw billing::BillingError.
  [[nodiscard]] std::string text(const char* name) const;  // empty if absent
  [[nodiscard]] billing::Period period() const;
  [[nodiscard]] std::optional<billing::Period> period_if_given() const;
  // The way to a named tenant's account, which checks the caller's reach.
  [[nodiscard]] billing::TenantAccount account() const;
  [[nodiscard]] billing::TenantAccount account(const std::string& tenant) const;
};

struct BillingOperation {
  std::string_view name;
  std::string_view scope;
  Json (*run)(const Call&);
};

std::span<const BillingOperation> operations();

// All the tenants in the caller's reach, a page at a time.
Json list_invoice_page(const Call& call);
Json close_invoice_page(const Call& call);

// Dead letters and conflicts.
Json list_for_review(const Call& call);
Json resolve_reviewed(const Call& call);

}  // namespace allot::metering
