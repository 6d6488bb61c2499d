#pragma once

#include <cstdint>
#include <iosfwd>
#include <stdexcept>
#include <string>
#include <string_view>

#define ALLOT_API __attribute__((visibility("default")))

namespace allot {

// An open set: later releases add values at the end.
enum class Status : std::uint8_t {
  ok,
  exhausted,
  never_fits,
  unknown_quota,
  key_conflict,
  already_committed,
  already_released,
  expired,
  exceeds_hold,
  exceeds_usage,
  unknown_reservation,
  table_full,
  busy,
  forbidden,
  invalid,
  not_ready,
  corrupt,
  unavailable,
  elsewhere,
  unpriced,
};

// What lies behind a refusal, where its status does not say. An open set, like Status.
enum class Cause : std::uint8_t {
  none,
  max_threads,
  max_quotas,
  max_holds,
  max_keys,
  daemon_down,
  disk_full,
  cut_off,
  metering_behind,
  tenant_inactive,
  budget,
  credit,
  too_many_dimension_values,
  bad_dimensions,
};

enum class State : std::uint8_t { held, committed, released, expired };

ALLOT_API std::string_view to_string(Status status) noexcept;
ALLOT_API std::string_view to_string(State state) noexcept;
// Its name, and a sentence for people. Both are empty for `none`, and end with a NUL.
ALLOT_API std::string_view to_string(Cause cause) noexcept;
ALLOT_API std::string_view explain(Cause cause) noexcept;
ALLOT_API std::ostream& operator<<(std::ostream& out, Status status);
ALLOT_API std::ostream& operator<<(std::ostream& out, State state);

// Thrown when a client cannot connect. Refusals are values, never exceptions.
class ALLOT_API Error : public std::runtime_error {
 public:
  Error(Status status, const std::string& message) : std::runtime_error(message), status_(status) {}
  [[nodiscard]] Status status() const noexcept { return status_; }

 private:
  Status status_;
};

}  // namespace allot
