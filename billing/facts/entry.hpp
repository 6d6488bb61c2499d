#pragma once

#include <string>
#include <string_view>

#include "billing/facts/event.hpp"
#include "billing/facts/record.hpp"

namespace allot::billing {

enum class Verdict : std::uint8_t { accepted, duplicate, conflict, invalid, forbidden, busy, unavailable };
inline constexpr std::array<std::string_view, 7> kVerdictNames{
    "accepted", "duplicate", "conflict", "invalid", "forbidden", "busy", "unavailable"};

inline std::string_view to_text(Verdict verdict) { return kVerdictNames[static_cast<std::size_t>(verdict)]; }

// One event on its way in, and then its answer.
struct Entry {
  std::string_view text;  // as it was sent
  Event event;

  Verdict verdict = Verdict::unavailable;
  FactRef fact;           // the new fact, or the first with this identity
  std::string set_aside;  // the id of its dead letter or conflict

  void refuse(Verdict why, Problem problem) {
    verdict = why;
    event.problem = std::move(problem);
  }
};

}  // namespace allot::billing
