// The soft thresholds of a shared quota. They go by what all borrowers have spent, and each crossing is
// announced in one borrower's ledger, whatever becomes of the messages.
#pragma once

#include "daemon/lending/messages.hpp"

namespace allot::lending {

struct PoolThresholds {
  struct Unannounced {
    std::string borrower;  // empty once that one is gone: the next to report takes it over
    std::uint64_t allowance_id = 0;
    Crossing crossing;
    bool operator==(const Unannounced&) const = default;
  };

  ledger::RaisedThresholds raised;
  std::vector<Unannounced> unannounced;  // oldest first

  // First for each report: drops the crossings that it has announced, and gives it those that nobody will.
  void acknowledge(const std::string& borrower, const Report& report);
  void raise(const std::string& borrower, const Report& report, ledger::Spending spending, bool has_window);
  void fill(LenderGrant& grant, const std::string& borrower) const;
  void retire(const std::string& borrower);
  bool operator==(const PoolThresholds&) const = default;
};

}  // namespace allot::lending
