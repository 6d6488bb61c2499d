// Every domain of the daemon, with the config that they were all made from.
#pragma once

#include <deque>

#include "daemon/admin/reconciliation.hpp"
#include "daemon/domains/hosted_domain.hpp"
#include "daemon/domains/pools.hpp"

namespace allot::domains {

class Hosting {
 public:
  // Recovers and starts each domain, and gives its dispatcher the routes of metering, reconciliation and
  // frees. Throws, naming the cause.
  Hosting(server::SocketServer& server, const std::filesystem::path& data_dir,
          std::filesystem::path config_path, config::Config config);
  ~Hosting() { stop(); }

  [[nodiscard]] const server::Domains& hosted_domains() const { return hosted_domains_; }
  [[nodiscard]] const server::HostedDomain& hosted(std::string_view domain) const;
  // The whole of it, where a core has only its domain's part.
  [[nodiscard]] std::shared_ptr<const config::Config> config() const;
  // The members of a domain's `allot status` that are not its engine's.
  [[nodiscard]] server::Json status_of(const server::HostedDomain& hosted);
  [[nodiscard]] server::Json pools_of(const server::HostedDomain& hosted) const;

  // Reads the config again, for all domains or none. It blocks.
  server::Json reload();
  // The same, but with the file as it was last read and these plans, and these prices if they are the newer.
  // Throws if the old config stays.
  void reload_with(const config::FleetPlans& plans, const config::PriceList& prices);
  // Before `stop`, while the lenders still answer: each domain gives back the allowances that it has not
  // used, and borrows no more. It blocks for a few seconds at most.
  void hand_back_allowances();
  // Returns false if an engine had failed, or does now.
  bool stop();

 private:
  using SharedConfig = std::shared_ptr<const config::Config>;

  void start_lending(server::SocketServer& server, const std::filesystem::path& domains_folder);
  // These throw config::ConfigError.
  void put_in_force(const SharedConfig& whole);
  void check(const config::Config& whole, const std::vector<SharedConfig>& parts) const;
  void apply(const std::vector<SharedConfig>& parts);

  const std::filesystem::path config_path_;
  mutable std::mutex mutex_;  // for `config_`
  SharedConfig config_;
  std::mutex reloading_;
  std::atomic<bool> an_engine_failed_ = false;
  // Each has an element for each domain.
  std::deque<core::Core> cores_;
  std::deque<server::MeteringModule> meterings_;
  std::deque<server::Reconciliation> reconciliations_;
  server::Domains hosted_domains_;
  // Null without domains. Its end closes the pools, which the cores keep alive.
  std::shared_ptr<Pools> pools_;
};

}  // namespace allot::domains
