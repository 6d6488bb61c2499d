#pragma once

#include <rate_limit.pb.h>

namespace allot::envoy {

namespace rls = ::envoy::service::ratelimit::v3;

}  // namespace allot::envoy
