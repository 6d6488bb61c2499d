#pragma once

// What a tenant can ask of its account, as JSON. Each throws Refused for a request that makes no sense.

#include <nlohmann/json_fwd.hpp>

#include <string>
#include <vector>

#include "billing/invoice/account.hpp"

namespace allot::billing {

inline constexpr std::size_t kMaxUsageRows = 100'000;
inline constexpr std::size_t kMaxFactsPerPage = 1000;

struct UsageQuery {
  Period period;
  std::string bucket = "month";  // or day, or hour
  std::vector<std::string> group_by;
  std::string meter;  // empty: all
};
// A closed period gives what was closed, and what came later beside it.
nlohmann::json usage_report(TenantAccount& account, const UsageQuery& query);

// One page of the facts behind a line, from `from` on. A discount or a credit rests on all the other lines.
nlohmann::json explain_line(TenantAccount& account, Period period, std::size_t line_number, FactRef from);

// Every adjustment, billed or waiting, with the invoice that has it.
nlohmann::json adjustment_ledger(TenantAccount& account);
// Appends a summary of each invoice, or of that period's.
void add_invoice_rows(TenantAccount& account, std::optional<Period> only, nlohmann::json& rows);

}  // namespace allot::billing
