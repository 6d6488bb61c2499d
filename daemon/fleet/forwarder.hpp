// Sends one domain's facts to one billing host, in their order and at least once, on a thread of its own.
// The cursor moves only past what that host has on disk; it counts a repeat once. Between the facts go
// the pending sums that it must price.
#pragma once

#include <stop_token>
#include <thread>

#include "daemon/domains/hosted_domain.hpp"
#include "daemon/fleet/records.hpp"
#include "daemon/http/client.hpp"

namespace allot::fleet {

struct Forwarding {
  std::uint64_t unsent = 0;
  std::int64_t through_ms = 0;  // all usage from before this has arrived
  std::int64_t prices_ms = 0;   // and all from before this host took up this change of prices
  std::string problem;
};

// Of who is billed where.
std::string billing_digest(const config::FleetSettings& fleet, const std::string& domain);
// If tenants move back to one, having once caught up with it must not count.
void forget_former_billing_hosts(const config::FleetSettings& fleet, const server::HostedDomain& hosted);

class Forwarder {
 public:
  Forwarder(const config::FleetSettings& fleet, const config::BillingHost& to,
            const server::HostedDomain& hosted);
  ~Forwarder();

  [[nodiscard]] const config::BillingHost& to() const { return to_; }
  [[nodiscard]] bool has_meters() const { return metering_.started() != nullptr; }
  [[nodiscard]] Forwarding progress() const;

 private:
  void run();
  void forward(const metering::Service& service);
  void load_cursor(const billing::FactLog& facts);
  void count_to(const billing::FactLog& facts, log::Position end);
  void send_batch(billing::RecordReader& reader, log::Position end);
  // Returns whether more is waiting.
  bool send_sums(metering::Service& service);
  void post_events(const std::string& events);
  nlohmann::json post(const char* path, const char* media_type, const std::string& content);
  [[nodiscard]] bool is_theirs(const billing::FactRecord& record) const;

  const config::FleetSettings& fleet_;
  const config::BillingHost& to_;
  server::MeteringModule& metering_;
  const std::filesystem::path cursor_path_;
  std::optional<CursorRecord> cursor_;
  log::Position counted_to_ = 0;

  mutable std::mutex mutex_;                 // for what follows; the members above are the thread's own
  std::unique_ptr<http::WebClient> client_;  // set under the mutex, so that the destructor can stop it
  Forwarding progress_;
  std::stop_source stop_;
  std::jthread thread_;
};

}  // namespace allot::fleet
