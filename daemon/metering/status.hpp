#pragma once

#include "daemon/metering/billing_state.hpp"

namespace allot::metering {

// The `metering` member of `allot status`. From any thread.
nlohmann::json status_of(const Ingest& ingest, const BillingState& billing_state,
                         const billing::FactLog& fact_log);

}  // namespace allot::metering
