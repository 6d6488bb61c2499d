// A plain calculator of what a tenant owes when every fact comes in time. It goes through whole units one by
// one, in cents, and shares no code with the product.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace allot::billing::reference {

inline constexpr std::int64_t kJanuary = 1'735'689'600;  // 2025, in Unix seconds
inline constexpr std::int64_t kDay = 86'400;
inline const std::vector<std::int64_t> kMonthStarts{kJanuary, kJanuary + 31 * kDay, kJanuary + 59 * kDay,
                                                    kJanuary + 90 * kDay, kJanuary + 120 * kDay};
inline constexpr int kMonths = 4;

struct Version {
  std::int64_t from_s = 0;
  std::string model;
  std::int64_t free_units = 0;
  std::int64_t size = 1;  // of the first of two tiers, or of a package
  std::int64_t first_cents = 0;
  std::int64_t second_cents = 0;
  std::int64_t second_fee_cents = 0;
};

struct Use {
  std::int64_t time_s = 0;
  std::int64_t quantity = 0;  // after its corrections
  int user = 0;
};

struct Grant {
  std::int64_t cents = 0;
  int first_month = 0;
  int last_month = 0;
};

struct LedgerState {
  std::string aggregation;
  std::vector<Version> versions;  // ascending, and the first is from before January
  std::vector<Use> uses;
  int discount_percent = 0;
  std::vector<Grant> grants;
};

struct Owed {
  std::int64_t cents = 0;
  std::vector<std::int64_t> left;  // of each grant
};

inline std::int64_t nearest(std::int64_t above, std::int64_t below) {
  return (2 * above + below) / (2 * below);
}

// Of the period's `nth` unit out of `all`.
inline std::int64_t unit_cost(const Version& version, std::int64_t nth, std::int64_t all,
                              bool& volume_billed) {
  nth -= version.free_units;
  if (nth <= 0) return 0;
  if (version.model == "unit") return version.first_cents;
  if (version.model == "package") return (nth - 1) % version.size == 0 ? version.first_cents : 0;
  const bool by_volume = version.model == "volume";
  const bool opens_tier = by_volume ? !std::exchange(volume_billed, true) : nth == version.size + 1;
  if ((by_volume ? all - version.free_units : nth) <= version.size) return version.first_cents;
  return version.second_cents + (opens_tier ? version.second_fee_cents : 0);
}

inline std::int64_t running_cost(const LedgerState& ledger_state, std::vector<Use> uses) {
  std::ranges::sort(uses, {}, &Use::time_s);
  std::int64_t all = 0, nth = 0, cents = 0;
  for (const Use& use : uses) all += use.quantity;
  bool volume_billed = false;
  for (const Use& use : uses) {
    const Version* in_force = nullptr;
    for (const Version& version : ledger_state.versions)
      in_force = version.from_s <= use.time_s ? &version : in_force;
    for (std::int64_t i = 0; i < use.quantity; ++i) cents += unit_cost(*in_force, ++nth, all, volume_billed);
  }
  return cents;
}

inline std::int64_t shared_cost(const LedgerState& ledger_state, std::int64_t quantity, int month) {
  const std::int64_t start = kMonthStarts[month], end = kMonthStarts[month + 1];
  std::int64_t cents = 0;
  for (std::size_t i = 0; i < ledger_state.versions.size(); ++i) {
    const std::int64_t until =
        i + 1 < ledger_state.versions.size() ? ledger_state.versions[i + 1].from_s : end;
    const std::int64_t held =
        std::clamp(until, start, end) - std::clamp(ledger_state.versions[i].from_s, start, end);
    std::int64_t whole = 0;
    bool volume_billed = false;
    for (std::int64_t nth = 1; nth <= quantity; ++nth)
      whole += unit_cost(ledger_state.versions[i], nth, quantity, volume_billed);
    cents += nearest(whole * held, end - start);
  }
  return cents;
}

inline std::int64_t usage_cost(const LedgerState& ledger_state, int month) {
  std::vector<Use> uses;
  std::int64_t peak = 0;
  std::set<int> users;
  for (const Use& use : ledger_state.uses) {
    if (use.time_s < kMonthStarts[month] || use.time_s >= kMonthStarts[month + 1]) continue;
    uses.push_back(use);
    peak = std::max(peak, use.quantity);
    if (use.quantity > 0) users.insert(use.user);
  }
  if (ledger_state.aggregation == "max") return shared_cost(ledger_state, peak, month);
  if (ledger_state.aggregation == "unique_count") return shared_cost(ledger_state, std::ssize(users), month);
  return running_cost(ledger_state, uses);
}

inline Owed owed(const LedgerState& ledger_state) {
  Owed result;
  for (const Grant& grant : ledger_state.grants) result.left.push_back(grant.cents);
  for (int month = 0; month < kMonths; ++month) {
    std::int64_t due = usage_cost(ledger_state, month);
    due -= nearest(due * ledger_state.discount_percent, 100);
    for (std::size_t i = 0; i < ledger_state.grants.size(); ++i) {
      if (month < ledger_state.grants[i].first_month || month > ledger_state.grants[i].last_month) continue;
      const std::int64_t paid = std::min(due, result.left[i]);
      result.left[i] -= paid;
      due -= paid;
    }
    result.cents += due;
  }
  return result;
}

}  // namespace allot::billing::reference
