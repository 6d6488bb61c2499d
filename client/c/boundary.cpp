#include "client/c/boundary.hpp"

namespace allot::c {
namespace {

static_assert(ALLOT_MAX_AMOUNT == kMaxAmount && ALLOT_MAX_QUOTAS_PER_RESERVE == kMaxQuotasPerReserve &&
              ALLOT_MAX_KEY_SIZE == kMaxKeyBytes && ALLOT_NAME_SIZE == kMaxNameBytes + 1);
static_assert(ALLOT_UNPRICED == static_cast<int>(Status::unpriced) &&
              ALLOT_STATE_EXPIRED == static_cast<int>(State::expired));

// Not an array: all of this library's thread-local data must fit the little room that dlopen has for it.
thread_local std::string last_error;

}  // namespace

allot_status fail(Status status, const char* message) noexcept {
  try {
    last_error = message;
  } catch (const std::bad_alloc&) {
    last_error.clear();
  }
  return to_c(status);
}

}  // namespace allot::c

const char* allot_version() { return ALLOT_VERSION; }
const char* allot_last_error() { return allot::c::last_error.c_str(); }

// The C++ names are views of literals, so they are terminated.
// NOLINTBEGIN(bugprone-suspicious-stringview-data-usage)
const char* allot_status_name(allot_status status) {
  return status > ALLOT_UNPRICED ? "unknown" : to_string(static_cast<allot::Status>(status)).data();
}

const char* allot_state_name(allot_state state) {
  return state > ALLOT_STATE_EXPIRED ? "unknown" : to_string(static_cast<allot::State>(state)).data();
}
// NOLINTEND(bugprone-suspicious-stringview-data-usage)
