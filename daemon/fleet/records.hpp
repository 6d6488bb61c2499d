// What a fleet stores, in etcd and in each host's data folder: JSON objects with a `version`.
#pragma once

#include <map>
#include <set>

#include "daemon/config/fleet_plans.hpp"
#include "daemon/lending/pool.hpp"
#include "daemon/tenants/limit_change.hpp"

namespace allot::fleet {

// A value that this version cannot read. It is left as it is.
class Unreadable : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// What the fleet holds of one [[quota]].
struct RuleRecord {
  std::optional<lending::Terms> terms;  // if it is shared
  std::string home;

  static RuleRecord of(const config::Rule& rule);
  [[nodiscard]] bool is_local() const { return !terms && home.empty(); }
  [[nodiscard]] std::string describe() const;
  bool operator==(const RuleRecord&) const = default;
};

struct PlanRecord {
  config::FleetPlan plan;
  bool operator==(const PlanRecord&) const = default;
};

// Also DIR/prices.json.
struct PricesRecord {
  config::PriceList list;
  bool operator==(const PricesRecord&) const = default;
};

struct PoolRecord {
  lending::Pool pool;
  std::set<std::string> called;  // the borrowers that have been asked to report, and have not yet
  bool operator==(const PoolRecord&) const = default;
};

struct ChangeRecord {
  ledger::TenantChanged change;
  bool operator==(const ChangeRecord&) const = default;
};

struct BalanceRecord {
  ledger::BalanceSet balance;
  bool operator==(const BalanceRecord&) const = default;
};

// One quota's, in the order in which they were set. It stays once they have all been unset.
struct OverridesRecord {
  std::uint64_t number = 0;  // of changes so far
  std::vector<tenants::LimitChange> overrides;
  bool operator==(const OverridesRecord&) const = default;
};

// By domain: a digest of who is billed where.
using BillingDigests = std::map<std::string, std::string>;

// It outlasts the host's lease, until the host is retired.
struct HostRecord {
  std::string instance;  // of the data folder that owns the name
  std::int64_t clock_skew_ms = 0;
  std::vector<std::string> disagreements;  // the first few
  // By billing host: it has all of this host's usage from before then.
  std::map<std::string, std::int64_t> forwarded_ms;
  // The last change of prices that it has taken up, and has sent all its earlier usage after.
  std::int64_t prices_ms = 0;
  BillingDigests billing;  // of its domains that have meters
  bool operator==(const HostRecord&) const = default;
};

// By host; empty where a record cannot be read.
using HostRecords = std::map<std::string, std::optional<HostRecord>>;

struct LiveRecord {
  std::string process;
  std::uint64_t joins = 0;
  bool operator==(const LiveRecord&) const = default;
};

struct ClockRecord {
  std::string host;
  std::int64_t wall_ms = 0;
  std::int64_t every_ms = 0;
  bool operator==(const ClockRecord&) const = default;
};

// One that etcd's log had reached before this was stored.
struct RaftIndexRecord {
  std::int64_t index = 0;
  bool operator==(const RaftIndexRecord&) const = default;
};

struct CallRecord {
  std::string quota;
  bool operator==(const CallRecord&) const = default;
};

// DIR/fleet/member.json: who this is, and how far etcd had come.
struct MemberRecord {
  std::string instance;
  std::string generation;
  std::int64_t revision = 0;
  std::int64_t writes = 0;  // of the whole fleet; left out while it is zero
  bool operator==(const MemberRecord&) const = default;
};

// DIR/fleet/plans.json.
struct PlanCopyRecord {
  std::map<std::string, PlanRecord> plans;
  bool operator==(const PlanCopyRecord&) const = default;
};

// Another record, encrypted.
struct SealedRecord {
  std::string sealed;  // base64
  bool operator==(const SealedRecord&) const = default;
};

// DIR/fleet/sent-to-HOST.json: that host has these tenants' facts from before `position`.
struct CursorRecord {
  std::string facts;    // the log's id
  std::string tenants;  // a digest of who is billed where
  std::uint64_t position = 0;
  std::int64_t through_ms = 0;  // usage from before this has arrived; zero until it has first caught up
  bool operator==(const CursorRecord&) const = default;
};

template <class Record>
std::string encode(const Record& record);
// Throws Unreadable, naming `place`.
template <class Record>
Record decode(std::string_view text, std::string_view place);

// For what a host can do without, such as the record of a host that runs a later release.
template <class Record>
std::optional<Record> decode_if_readable(std::string_view text) try {
  return decode<Record>(text, "");
} catch (const Unreadable&) {
  return std::nullopt;
}

// 128 bits, in hex.
std::string random_name();

}  // namespace allot::fleet
