// A ledger with its segment and its meters: the host's own, or a trust domain's.
#pragma once

#include "daemon/admin/routes.hpp"
#include "daemon/metering_link/metering_module.hpp"

namespace allot::server {

struct HostedDomain {
  std::string domain;  // empty for the host's own
  std::filesystem::path data_dir;
  core::Core& core;
  MeteringModule& metering;
  // The rules of every domain, where `core.config()` has only this one's. From any thread.
  std::function<std::shared_ptr<const config::Config>()> whole_config;
  // For the engine's thread, once an override has been booked.
  core::Core::Task on_limit;
};

// The host's own comes first. They do not change while the daemon runs.
using Domains = std::vector<HostedDomain>;

}  // namespace allot::server
