#include "daemon/fleet/invoicing.hpp"

#include <spdlog/spdlog.h>

#include "base/text/printable.hpp"
#include "base/text/units.hpp"
#include "daemon/etcd/files.hpp"
#include "daemon/fleet/keys.hpp"

namespace allot::fleet {

Invoicing::Invoicing(const config::FleetSettings& fleet, const server::Domains& hosted_domains)
    : fleet_(fleet), hosted_domains_(hosted_domains) {
  for (const server::HostedDomain& hosted : hosted_domains) {
    forget_former_billing_hosts(fleet, hosted);
    if (fleet.billing_host(hosted.domain, "*") == nullptr) {
      stand_alone(hosted);
      continue;
    }
    replace_file(metering::fleet_mark(hosted.data_dir), "");
    here_[hosted.domain] = metering::not_yet_placed("");
    digests_[hosted.domain] = billing_digest(fleet, hosted.domain);
    for (const config::BillingHost& to : fleet.billing) {
      if (to.domain == hosted.domain && to.host != fleet.host) forwarders_.emplace_back(fleet, to, hosted);
    }
  }
}

void Invoicing::stand_alone(const server::HostedDomain& hosted) {
  std::filesystem::remove(metering::fleet_mark(hosted.data_dir));
  if (metering::Service* service = hosted.metering.started()) service->place_by(nullptr);
}

// Each placer has its own copies, as metering outlasts this object.
void Invoicing::place_tenants() {
  const std::scoped_lock lock(mutex_);
  for (const server::HostedDomain& hosted : hosted_domains_) {
    metering::Service* service = hosted.metering.started();
    if (service == nullptr || !here_.contains(hosted.domain)) continue;
    service->place_by([fleet = fleet_, domain = hosted.domain,
                       here = here_[hosted.domain]](std::string_view tenant) {
      const std::string& host = fleet.billing_host(domain, tenant)->host;
      return host == fleet.host ? here
                                : metering::Placement{.elsewhere = host, .all_have_sent = here.all_have_sent};
    });
  }
}

bool Invoicing::bills_here() const {
  return std::ranges::count(fleet_.billing, fleet_.host, &config::BillingHost::host) != 0;
}

bool Invoicing::note_hosts(const HostRecords& hosts) {
  std::unique_lock lock(mutex_);
  bool waits = false;
  for (auto& [domain, placement] : here_) {
    const metering::Placement before = std::exchange(placement, {});
    for (const auto& [name, host] : hosts) {
      const std::string here = borrower_name(fleet_.host, domain);
      const bool sends_here = !host || host->forwarded_ms.contains(here);
      // This host's own record shows whether the list is older than the prices, and may lack a newcomer.
      if (sends_here || name == fleet_.host)
        placement.prices_ms = std::min(placement.prices_ms, host ? host->prices_ms : 0);
      // It may be sending some of this host's tenants' usage elsewhere, or keeping it.
      const bool differs = host && name != fleet_.host && host->billing.contains(domain) &&
                           host->billing.at(domain) != digests_.at(domain);
      if (!sends_here && !differs) continue;
      const std::int64_t sent_ms = host && !differs ? host->forwarded_ms.at(here) : 0;
      placement.all_have_sent &= sent_ms > 0;
      if (absl::FromUnixMillis(sent_ms) >= placement.complete_through) continue;
      placement.complete_through = absl::FromUnixMillis(sent_ms);
      placement.slowest = fmt::format("the host {} has {}", text::printable(name),
                                      differs       ? "other [[fleet.billing]] entries"
                                      : sent_ms > 0 ? "sent its usage up to " + text::format_time(sent_ms)
                                                    : "sent its usage only in part");
    }
    placement.all_have_sent |= before.all_have_sent;
    waits |= !placement.all_have_sent;
    if (!placement.all_have_sent && placement.slowest != before.slowest)
      spdlog::warn("true-ups and prepaid balances wait, since {}", placement.slowest);
  }
  lock.unlock();
  place_tenants();
  return waits;
}

std::map<std::string, std::int64_t> Invoicing::forwarded_ms() const {
  std::map<std::string, std::int64_t> times;
  for (const Forwarder& each : forwarders_) {
    if (each.has_meters())
      times[borrower_name(each.to().host, each.to().domain)] = each.progress().through_ms;
  }
  return times;
}

BillingDigests Invoicing::billing_digests() const {
  BillingDigests digests = digests_;
  for (const server::HostedDomain& hosted : hosted_domains_) {
    if (hosted.metering.started() == nullptr) digests.erase(hosted.domain);
  }
  return digests;
}

std::int64_t Invoicing::forwarded_prices_ms() const {
  std::int64_t least = INT64_MAX;
  for (const Forwarder& each : forwarders_) {
    if (each.has_meters()) least = std::min(least, each.progress().prices_ms);
  }
  return least;
}

std::uint64_t Invoicing::unsent() const {
  std::uint64_t sum = 0;
  for (const Forwarder& each : forwarders_) sum += each.progress().unsent;
  return sum;
}

server::Json Invoicing::rows() const {
  server::Json rows = server::Json::array();
  for (const Forwarder& each : forwarders_) {
    const Forwarding progress = each.progress();
    rows.push_back({{"billing_host", borrower_name(each.to().host, each.to().domain)},
                    {"facts_unsent", progress.unsent},
                    {"problem", progress.problem.empty() ? server::Json() : server::Json(progress.problem)}});
  }
  return rows;
}

}  // namespace allot::fleet
