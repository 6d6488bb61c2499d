// Joins metering to the daemon. It has no thread, timer or file until the config asks for it.
#pragma once

#include "daemon/http/router.hpp"
#include "daemon/metering/service.hpp"
#include "daemon/metering_link/core_link.hpp"
#include "daemon/socket/dispatcher.hpp"

namespace allot::server {

class MeteringModule {
 public:
  // Recovers the facts. Throws, naming the cause.
  MeteringModule(Dispatcher& dispatcher, core::Core& core, std::filesystem::path data_dir);

  // From a worker, after the core has taken a new config. Throws if metering cannot follow it.
  void follow(const config::Config& config);
  // Its members of `allot status`. From any thread.
  [[nodiscard]] Json status() const;
  // Null until the config has a meter. From any thread.
  [[nodiscard]] metering::Service* started() const { return started_; }

  // From any thread. `listener` is told of each balance that the invoices give, on billing's thread.
  void on_balances(CoreLink::OnBalances listener);
  // What a local user may do here.
  [[nodiscard]] config::PrincipalPtr principal_of(const Peer& peer, bool sends) const;

  void add_http_routes(http::Router& router);
  // For the access log: a known token lacked a route's scope.
  void note_refusal(const http::Request& request);

 private:
  void add_socket_routes();
  void publish_lag();
  // Throws Refused.
  [[nodiscard]] metering::Service& service() const;

  Dispatcher& dispatcher_;
  core::Core& core_;
  const std::filesystem::path data_dir_;
  std::mutex listening_;  // for `on_balances_`
  CoreLink::OnBalances on_balances_;
  std::unique_ptr<log::Disk> disk_;
  std::optional<CoreLink> link_;
  std::optional<metering::Service> service_;
  std::atomic<metering::Service*> started_ = nullptr;  // set once
  bool watching_lag_ = false;
  std::atomic<bool> behind_ = false;
};

}  // namespace allot::server
