// The `reconcile` route and the scheduled jobs. It must go before the core stops.
#pragma once

#include "daemon/reconcile/jobs.hpp"
#include "daemon/socket/server.hpp"

namespace allot::server {

class Reconciliation {
 public:
  Reconciliation(Dispatcher& dispatcher, core::Core& core, const std::filesystem::path& config_path);
  ~Reconciliation() { stop_.request_stop(); }

  // After a reload.
  void follow_config();
  // The members that `status` shows.
  Json health();

 private:
  void start(const Json& request, const Peer& peer, const Reply& reply);
  Json answer(reconcile::Scan scan, std::optional<log::Position> as_of);

  core::Core& core_;
  reconcile::Reconciler reconciler_;
  reconcile::Jobs jobs_;
  std::mutex following_;
  std::stop_source stop_;
  // Threads of their own, since a long replay would keep the server's workers from late commits and reloads.
  std::list<std::future<void>> requests_;
};

}  // namespace allot::server
