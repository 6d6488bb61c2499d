#pragma once

#include "daemon/metering/books.hpp"

namespace allot::metering {

// The `metering` member of `allot status`. From any thread.
nlohmann::json status_of(const Ingest& ingest, const Books& books, const billing::Journal& journal);

}  // namespace allot::metering
