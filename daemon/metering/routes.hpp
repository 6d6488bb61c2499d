#pragma once

#include "daemon/http/router.hpp"
#include "daemon/metering/service.hpp"

namespace allot::metering {

// The service in force, or null while the config has no meter.
using CurrentService = std::function<Service*()>;

void add_routes(http::Router& router, const CurrentService& current);

}  // namespace allot::metering
