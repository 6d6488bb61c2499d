// Which segment a daemon should run on: the one that the last daemon left, or a new one.
#pragma once

#include "daemon/engine/context.hpp"

namespace allot::engine {

// What the config asks for, grown where the books have something in use beyond it.
shm::Geometry geometry_for(const config::Config& config, const ledger::Books& books);

shm::Identity new_identity(const config::Config& config, const ledger::Books& books, Host& host);

// Whether this is the ledger's segment, and no further on than the ledger: only then is every operation
// either in the ledger or still in its lane.
bool continues_ledger(const shm::Segment& segment, const Recorder& recorder);

}  // namespace allot::engine
