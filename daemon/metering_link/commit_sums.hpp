// Adds up each quota's commits a second at a time, and gathers priced usage into batches, as there may be
// millions of both.
#pragma once

#include "daemon/metering/quota_link.hpp"
#include "daemon/metering_link/commit_log.hpp"

namespace allot::server {

// Shows `reader` the log's commits up to `limit`.
void read_commit_sums(CommitLog& log, log::Position limit, const metering::CommitReader& reader);

}  // namespace allot::server
