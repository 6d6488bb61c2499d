#pragma once

#include "billing/facts/record.hpp"

#include <nlohmann/json_fwd.hpp>

#include <functional>
#include <string>
#include <vector>

namespace allot::metering {

using log::Position;

// One commit, or several in the same second.
struct Commit {
  std::string_view quota;
  std::int64_t time_ms;
  std::uint64_t amount;
  std::uint64_t count = 1;
};

// All that metering needs of the quota side. Any of metering's threads may call it.
class QuotaLink {
 public:
  virtual ~QuotaLink() = default;

  // The position in the facts up to which usage has been charged, as the quota ledger has it. The usage
  // of facts that once lay past `facts_end` is taken back first.
  virtual Position charged_through(Position facts_end) = 0;
  // Books the charges and the position in one frame. Does not wait, and refuses nothing.
  virtual void charge(std::vector<billing::Charge> charges, Position through,
                      std::function<void()> applied) = 0;

  // Makes every commit so far durable, and returns the quota ledger's end.
  virtual Position sync() = 0;
  // The commits in that range of the quota ledger, each under the name that was reserved. No charges.
  virtual void read_commits(Position from, Position to, const std::function<void(const Commit&)>& visit) = 0;
  // Retention must keep the quota ledger from here on. Nothing: it need keep none for metering.
  virtual void pin(std::optional<Position> position) = 0;

  // As `allot query` gives it, or null if there is no such quota.
  virtual nlohmann::json query(const std::string& quota) = 0;
};

}  // namespace allot::metering
