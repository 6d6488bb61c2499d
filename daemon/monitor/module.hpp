// Metrics, health, the status page, and what a service manager is told.
#pragma once

#include "daemon/domains/site.hpp"

namespace allot::monitor {

class Observer;
class Pulse;

class Module {
 public:
  // `more_status` gives the members of `allot status` that are not the engine's, from any thread.
  Module(server::Server& server, const server::Sites& sites,
         const std::function<server::Json()>& more_status);
  // The daemon is stopping.
  ~Module();

  void add_http_routes(http::Router& router);
  // Clients can attach.
  void on_ready();

 private:
  const Pulse& started_pulse();

  std::vector<core::Core*> cores_;
  std::unique_ptr<Pulse> pulse_;
  std::unique_ptr<Observer> observer_;
  std::atomic<bool> ready_ = false;
};

}  // namespace allot::monitor
