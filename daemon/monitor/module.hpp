// Metrics, health, the status page, and what a service manager is told.
#pragma once

#include "daemon/domains/hosted_domain.hpp"

namespace allot::monitor {

class Observer;
class HealthCheck;

class MonitorModule {
 public:
  // `more_status` gives the members of `allot status` that are not the engine's, from any thread.
  MonitorModule(server::SocketServer& server, const server::Domains& hosted_domains,
                const std::function<server::Json()>& more_status);
  // The daemon is stopping.
  ~MonitorModule();

  void add_http_routes(http::Router& router);
  // Clients can attach.
  void on_ready();

 private:
  const HealthCheck& started_check();

  std::vector<core::Core*> cores_;
  std::unique_ptr<HealthCheck> check_;
  std::unique_ptr<Observer> observer_;
  std::atomic<bool> ready_ = false;
};

}  // namespace allot::monitor
