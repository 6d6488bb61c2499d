#pragma once

// Dead letters and conflicts: events that were kept but not counted, and what was done about each.

#include <nlohmann/json_fwd.hpp>

#include <functional>
#include <optional>
#include <string>

#include "ledger/billing/entry.hpp"

namespace allot::billing {

class Projection;

inline constexpr std::string_view kDeadLetter = "dead_letter";
inline constexpr std::string_view kConflict = "conflict";

// The same bytes set aside for the same tenant have the same id, so a producer's retries make one item.
std::string set_aside_id(const Entry& entry);
std::string encode_set_aside(const Entry& entry, std::string_view actor);

struct SetAside {
  std::string id;
  std::string tenant;  // empty if it could not be told
  std::string kind;
  std::string state;  // open, discarded, retried or accepted
  std::string text;   // the event as it was sent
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
void record_resolution(Projection& projection, const SetAside& item, const Resolution& resolution,
                       absl::Time now);

// The correction that brings the first fact to the quantity of the event that conflicted with it. Nothing if
// it is there already. Throws Refused if the two differ in more than quantity can mend.
std::optional<std::string> correction_for(Projection& projection, const SetAside& conflict,
                                          std::string_view reason);

}  // namespace allot::billing
