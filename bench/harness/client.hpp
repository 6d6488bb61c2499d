// For tests that link liballot.
#pragma once

#include "bench/harness/daemon.hpp"

#include <allot/allot.hpp>

namespace allot::harness {

// Patient enough for a machine that is busy with other tests.
inline Client connect_to(const Daemon& daemon) {
  return Client::connect({.socket = daemon.socket(), .patience = kPatience});
}

}  // namespace allot::harness
