#include <allot/status.hpp>

#include <array>
#include <ostream>

namespace allot {
namespace {

struct CauseWords {
  std::string_view name;
  std::string_view sentence;
};

CauseWords words_for(Cause cause) noexcept {
  static constexpr std::array<CauseWords, 14> kWords = {{
      {"", ""},
      {"max_threads", "no room for another thread; raise `max_threads` in [segment]"},
      {"max_quotas", "no room for another quota; raise `max_quotas` in [segment]"},
      {"max_holds", "no room for another hold; raise `max_holds` in [segment]"},
      {"max_keys", "no room for another key; raise `capacity` in [keys]"},
      {"daemon_down", "the daemon is not running, or does not answer"},
      {"disk_full", "the daemon cannot write its ledger, as its disk is full; `allot status` says more"},
      {"cut_off", "this host is cut off from the quota's lender, and has used its allowance"},
      {"metering_behind", "the quota is suspended until metering has caught up"},
      {"tenant_inactive", "the tenant is suspended or has ended, or its plan is not in the config"},
      {"budget", "the limit of the tenant's budget does not cover what that costs"},
      {"credit", "the tenant's credit does not cover what that costs"},
      {"too_many_dimension_values",
       "too many different values of dimensions are in use that no [[price]] names"},
      {"bad_dimensions",
       "a meter and its dimensions must be up to 255 bytes of UTF-8, and each dimension needs a name of its "
       "own, with no ="},
  }};
  static_assert(kWords.size() == static_cast<std::size_t>(Cause::bad_dimensions) + 1);
  const auto index = static_cast<std::size_t>(cause);
  return kWords[index < kWords.size() ? index : 0];
}

}  // namespace

std::string_view to_string(Cause cause) noexcept { return words_for(cause).name; }
std::string_view explain(Cause cause) noexcept { return words_for(cause).sentence; }

std::string_view to_string(Status status) noexcept {
  static constexpr std::array<std::string_view, 20> kNames = {"ok",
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
                                                              "elsewhere",
                                                              "unpriced"};
  static_assert(kNames.size() == static_cast<std::size_t>(Status::unpriced) + 1);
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
