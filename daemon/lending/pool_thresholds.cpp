#include "daemon/lending/pool_thresholds.hpp"

#include <algorithm>

namespace allot::lending {
namespace {

std::uint64_t next_number(const PoolThresholds& thresholds, const std::string& borrower,
                          const Report& report) {
  std::uint64_t last = report.announced;
  for (const PoolThresholds::Unannounced& each : thresholds.unannounced) {
    if (each.borrower == borrower && each.allowance_id == report.allowance_id)
      last = std::max(last, each.crossing.number);
  }
  return last + 1;
}

}  // namespace

void PoolThresholds::acknowledge(const std::string& borrower, const Report& report) {
  std::vector<Crossing> orphans;
  std::erase_if(unannounced, [&](const Unannounced& each) {
    if (each.borrower == borrower && each.allowance_id == report.allowance_id)
      return each.crossing.number <= report.announced;
    if (each.borrower != borrower && !each.borrower.empty()) return false;
    orphans.push_back(each.crossing);
    return true;
  });
  for (Crossing& crossing : orphans) {
    crossing.number = next_number(*this, borrower, report);
    unannounced.push_back({borrower, report.allowance_id, crossing});
  }
}

void PoolThresholds::raise(const std::string& borrower, const Report& report, ledger::Spending spending,
                           bool has_window) {
  if (report.soft_percents.empty()) return;
  for (const std::uint8_t percent :
       ledger::raise_thresholds(raised, report.soft_percents, spending, has_window)) {
    unannounced.push_back({borrower,
                           report.allowance_id,
                           {next_number(*this, borrower, report), percent, spending.spent, spending.limit}});
  }
}

void PoolThresholds::fill(LenderGrant& grant, const std::string& borrower) const {
  grant.raised = raised;
  ledger::RaisedThresholds::List& list = grant.raised.list;
  for (const Unannounced& each : unannounced) {
    if (each.borrower == borrower) {
      grant.crossings.push_back(each.crossing);
      continue;
    }
    // Or a pool that is rebuilt from this borrower's ledger would never have it announced.
    const auto* const found =
        std::ranges::find(list, each.crossing.percent, &ledger::RaisedThreshold::percent);
    if (found != list.end()) list.erase(found);
  }
  if (list.empty()) grant.raised.limit = 0;
}

void PoolThresholds::retire(const std::string& borrower) {
  for (Unannounced& each : unannounced) {
    if (each.borrower == borrower) each.borrower.clear();
  }
}

}  // namespace allot::lending
