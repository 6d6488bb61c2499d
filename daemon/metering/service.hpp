// Metering as the daemon sees it. Make one only if the config has a meter: it owns three threads, and the
// files under DIR/ledger/facts and DIR/billing. Any thread may call it.
#pragma once

#include "billing/store/fact_log.hpp"
#include "daemon/config/metering.hpp"
#include "daemon/metering/placement.hpp"
#include "daemon/metering/queue/batch.hpp"
#include "daemon/metering/quota_link.hpp"
#include "ledger/crypto/keyring.hpp"
#include "ledger/disk/disk.hpp"

#include <filesystem>

namespace allot::metering {

class BillingState;

class Service {
 public:
  using Reply = std::function<void(nlohmann::json)>;

  // Recovers the facts, and brings the projection up to them. `disk` is for this service alone.
  Service(const std::filesystem::path& data_directory, const config::MeteringSettings& settings,
          std::shared_ptr<const crypto::Keyring> keys, log::Disk& disk, QuotaLink& link);
  // Stores what is queued and bills the commits so far, if the disk and the quota side still work.
  ~Service();

  // Returns once any new price is durable and all is in force. Throws, with the old settings in force, if it
  // cannot be.
  void reconfigure(const config::MeteringSettings& settings);

  // For a stop. Waits a few seconds at most for the quotas to count what is queued.
  void await_backlog();

  // None blocks. Each answers once, on any thread.
  void ingest(config::PrincipalPtr producer, Body body, Batch::Done done);
  void request(config::PrincipalPtr caller, nlohmann::json request, const Reply& reply);
  // From another host of a fleet. See sums_message.hpp.
  void take_sums(config::PrincipalPtr sender, std::string message, const Reply& reply);
  // The `op`s that `request` takes.
  static std::vector<std::string> operation_names();

  // These tenants' plans or credit have changed.
  void on_tenants(std::vector<std::string> tenants);
  // Runs `task` on billing's thread, and blocks until it has. It throws what that throws.
  void with_state(const std::function<void(BillingState&)>& task);

  // For a fleet. With no placer, this host bills every tenant alone.
  void place_by(Placer placer);
  [[nodiscard]] const billing::FactLog& facts() const;
  // The facts have every commit that was made before this.
  [[nodiscard]] std::int64_t rolled_up_through_ms() const;
  // And every commit from before this host took up this change of prices.
  [[nodiscard]] std::int64_t rolled_up_prices_ms() const;

  // For the access log: a request that was refused before it got here.
  void note_refusal(std::string_view who, const nlohmann::json& request) const;
  // Quotas count every event that arrived before this. Nothing if they count all.
  [[nodiscard]] std::optional<std::int64_t> behind_since_ms() const;
  [[nodiscard]] nlohmann::json status() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace allot::metering
