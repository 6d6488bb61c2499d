// Sorts the commits of a range of the quota ledger into sums.
#pragma once

#include "daemon/metering/pending_sums.hpp"
#include "daemon/metering/quota_link.hpp"

namespace allot::metering {

// The pattern of each meter's quotas. The budgets' is under "".
using QuotaByMeter = std::map<std::string, std::string>;

// The times that are billed already, by tenant and by meter as a fact's id names it.
using BilledSpans =
    std::map<std::pair<std::string, std::string>, std::vector<std::pair<std::int64_t, std::int64_t>>>;

// Is told of usage as it becomes pending. The price is null if it was on a metered quota. Of a tenant's usage
// at flat prices, it may be told only the first in each range.
using OnUsage =
    std::function<void(std::string_view tenant, const billing::Price* price, std::uint64_t amount)>;

struct SumsToRead {
  const QuotaByMeter& quotas;
  Position from;
  Position to;
  BilledSpans billed{};  // left out
};

void sum_commits(QuotaLink& link, const billing::Catalog& catalog, const SumsToRead& range, PendingSums& into,
                 const OnUsage& on_usage);

}  // namespace allot::metering
