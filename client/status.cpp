#include <allot/status.hpp>

#include <array>
#include <ostream>

namespace allot {

std::string_view to_string(Status status) noexcept {
  static constexpr std::array<std::string_view, 19> kNames = {"ok",
                                                              "exhausted",
                                                              "never_fits",
                                                              "unknown_quota",
                                                              "key_conflict",
                                                              "already_committed",
                                                              "already_released",
                                                              "expired",
                                                              "exceeds_hold",
                                                              "exceeds_usage",
                                                              "unknown_reservation",
                                                              "table_full",
                                                              "busy",
                                                              "forbidden",
                                                              "invalid",
                                                              "not_ready",
                                                              "corrupt",
                                                              "unavailable",
                                                              "elsewhere"};
  static_assert(kNames.size() == static_cast<std::size_t>(Status::elsewhere) + 1);
  const auto index = static_cast<std::size_t>(status);
  return index < kNames.size() ? kNames[index] : "unknown";
}

std::string_view to_string(State state) noexcept {
  static constexpr std::array<std::string_view, 4> kNames = {"held", "committed", "released", "expired"};
  return kNames[static_cast<std::size_t>(state) % kNames.size()];
}

std::ostream& operator<<(std::ostream& out, Status status) { return out << to_string(status); }
std::ostream& operator<<(std::ostream& out, State state) { return out << to_string(state); }

}  // namespace allot
