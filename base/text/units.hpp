// Amounts, durations and times as people write them. Every parser throws BadInput.
#pragma once

#include "base/text/bad_input.hpp"

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace allot::text {

inline constexpr std::chrono::milliseconds kMaxDuration = std::chrono::days(36'600);

// "42", "1_000", "5MB" and "5M" (powers of 1000), "1.5TiB" (powers of 1024). The value must be whole.
std::uint64_t parse_amount(std::string_view text);

// A budget counts in units of `places` decimal places, which are four more than its currency has. Money is
// shown with the currency's, and with more only where it needs them.
inline constexpr int kBudgetExtraPlaces = 4;
std::uint64_t parse_money(std::string_view text, int places);
std::string format_money(std::uint64_t units, int places);

// "1,234,567"
std::string format_amount(std::uint64_t amount);
// "12 MiB", "1.5 GiB": rounded, for people.
std::string format_bytes(std::uint64_t bytes);

// "250ms", "30s", "1.5m", "1h30m", "7d", "2w", "0". The value must be whole milliseconds.
std::chrono::milliseconds parse_duration(std::string_view text);
// "1h30m": exact, and parse_duration reads it back.
std::string format_duration(std::chrono::milliseconds duration);

// RFC 3339 to Unix milliseconds, rounding down. A bare date is its midnight in UTC.
std::int64_t parse_time(std::string_view text);
// "2024-09-03T10:00:00.000Z"
std::string format_time(std::int64_t unix_ms);

}  // namespace allot::text
