// Joins metering and HTTP to the daemon. Neither has a thread, a timer or a file until the config asks for
// it.
#pragma once

#include "daemon/control/core_link.hpp"
#include "daemon/http/server.hpp"
#include "daemon/metering/service.hpp"

namespace allot::server {

class MeteringModule {
 public:
  // Recovers the facts, then starts to listen. Throws, naming the cause.
  MeteringModule(Server& server, core::Core& core, std::filesystem::path data_dir);

  // From a worker, after the core has taken a new config. Throws if metering cannot follow it.
  void follow(const config::Config& config);
  // Its members of `allot status`. From any thread.
  [[nodiscard]] Json status() const;

 private:
  void add_socket_routes();
  void start_http(const config::HttpSettings& settings);
  void publish_lag();
  // These throw Refused.
  [[nodiscard]] metering::Service& service() const;
  [[nodiscard]] config::PrincipalPtr principal_of(const Peer& peer) const;

  Server& server_;
  core::Core& core_;
  const std::filesystem::path data_dir_;
  std::unique_ptr<log::Disk> disk_;
  std::optional<CoreLink> link_;
  std::optional<metering::Service> service_;
  std::atomic<metering::Service*> started_ = nullptr;  // set once
  bool watching_lag_ = false;
  std::atomic<bool> behind_ = false;
  std::optional<http::Server> http_;
};

}  // namespace allot::server
