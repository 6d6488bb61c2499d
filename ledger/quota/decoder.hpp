#pragma once

#include <absl/functional/function_ref.h>

#include <span>

#include "ledger/quota/events.hpp"

namespace allot::ledger {

// Shows `visit` each event of one frame's payload. Throws BadEvent, whatever the bytes, and nothing else.
void decode(std::span<const std::byte> payload, absl::FunctionRef<void(const Event&)> visit);

}  // namespace allot::ledger
