#pragma once

// Dead letters and conflicts: events that were kept but not counted, and what was done about each. A
// correction that waits for its original is listed with the dead letters.

#include <nlohmann/json_fwd.hpp>

#include <functional>
#include <optional>
#include <string>

#include "billing/facts/entry.hpp"

namespace allot::billing {

class Projection;

inline constexpr std::string_view kDeadLetter = "dead_letter";
inline constexpr std::string_view kConflict = "conflict";

// The states that are not yet resolved.
inline constexpr std::string_view kOpen = "open";
inline constexpr std::string_view kWaiting = "waiting";

// The same bytes set aside for the same tenant have the same id, so a producer's retries make one item.
std::string set_aside_id(const Entry& entry);
// `awaits` is the id of an event whose arrival or correction may let this one in.
std::string encode_set_aside(const Entry& entry, std::string_view actor, std::string_view awaits);

struct SetAside {
  std::string id;
  std::string tenant;  // empty if it could not be told
  std::string kind;
  std::string
      state;         // open, discarded, retried or accepted; of a correction also waiting, applied or refused
  std::string text;  // the event as it was sent
  Position position = 0;
  std::int64_t times = 0;
};

using TenantFilter = std::function<bool(std::string_view tenant)>;

struct SetAsideQuery {
  std::string kind;
  bool with_resolved = false;
  Position after = 0;
  std::size_t limit = 0;
};

// Oldest first. Another tenant's item is as good as absent.
std::vector<SetAside> list_set_aside(Projection& projection, const SetAsideQuery& query,
                                     const TenantFilter& visible);
std::optional<SetAside> find_set_aside(Projection& projection, std::string_view id,
                                       const TenantFilter& visible);
// With its cause and its audit trail.
nlohmann::json describe(Projection& projection, const SetAside& item);

struct Resolution {
  std::string action;
  std::string state;  // the item's, afterwards
  std::string actor;
  std::string reason;
  std::string outcome;
};
std::string encode_resolution(std::string_view tenant, std::string_view id, const Resolution& resolution);

// The correction that brings the first fact to the quantity of the event that conflicted with it. Nothing if
// it is there already. Throws BillingError if the two differ in more than quantity can mend.
std::optional<std::string> correction_for(Projection& projection, const SetAside& conflict,
                                          std::string_view reason);

}  // namespace allot::billing
