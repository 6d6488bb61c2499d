// This host's part in the fleet's invoices: it sends facts to other billing hosts, and tells its own
// metering which tenants it bills and how far the other hosts have come. Any thread may call it.
#pragma once

#include <list>

#include "daemon/fleet/forwarder.hpp"

namespace allot::fleet {

class Invoicing {
 public:
  Invoicing(const config::FleetSettings& fleet, const server::Domains& hosted_domains);

  // For a host with no fleet.
  static void stand_alone(const server::HostedDomain& hosted);

  // Call it once balances can reach etcd, and again from time to time, as a reload can start a domain's
  // metering.
  void place_tenants();
  [[nodiscard]] bool bills_here() const;
  // Returns whether a domain has yet to find that all have sent their facts.
  bool note_hosts(const HostRecords& hosts);

  [[nodiscard]] std::map<std::string, std::int64_t> forwarded_ms() const;
  [[nodiscard]] BillingDigests billing_digests() const;
  // The least of the forwarders', or INT64_MAX.
  [[nodiscard]] std::int64_t forwarded_prices_ms() const;
  [[nodiscard]] std::uint64_t unsent() const;
  // A row for each billing host that it sends to.
  [[nodiscard]] server::Json rows() const;

 private:
  const config::FleetSettings& fleet_;
  const server::Domains& hosted_domains_;
  BillingDigests digests_;
  std::list<Forwarder> forwarders_;
  std::mutex mutex_;
  std::map<std::string, metering::Placement> here_;  // by domain
};

}  // namespace allot::fleet
