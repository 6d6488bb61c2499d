#pragma once

// Turns an event into a fact, by the rules of its meter or of the fact that it corrects.

#include <deque>
#include <string>

#include "billing/facts/event.hpp"
#include "billing/facts/record.hpp"
#include "billing/pricing/catalog.hpp"

namespace allot::billing {

// Events from this source are commits of the quota ledger. Only an operator may use it, to correct one.
inline constexpr std::string_view kLedgerSource = "allot:ledger";
// The actor of what the daemon does by itself.
inline constexpr std::string_view kDaemonActor = "allotd";
// A principal that lists this among its sources, by name, may forward another host's facts.
inline constexpr std::string_view kFleetSource = "allot:fleet";

// Keeps text alive for the facts that point at it.
class TextStore {
 public:
  std::string_view keep(std::string text) {
    return text.empty() ? std::string_view() : texts_.emplace_back(std::move(text));
  }
  void clear() { texts_.clear(); }

 private:
  std::deque<std::string> texts_;
};

// By the config's list. Null if none covers it.
const Price* price_of(const Meter& meter, std::string_view tenant, const Fact& fact, absl::Time time);

// The fact points into the event, the catalog and `texts`.
Problem stamp(const Event& event, const Catalog& catalog, absl::Time now, TextStore& texts, Fact& fact);

// Makes a stamped fact a correction of `original`, which stands at `net` after its earlier corrections.
Problem link(const Fact& original, const Decimal& net, TextStore& texts, Fact& fact);

// The event that makes this fact again on another host. `host` charged it, and is empty if the receiver did.
std::string forwarded_event(std::string_view tenant, const Fact& fact, std::string_view host);
// The other host that charged a budget for the event. Empty if none did.
std::string_view charged_on(const Fact& fact);
// For an event that is a fact already, and that another host has charged too: a correction of nothing, which
// has that charge. It is the same each time.
Event second_charge(const Event& event);
bool is_second_charge(const Fact& fact);

// Whether an event with this fact's identity says the same as the fact.
bool repeats(const Event& event, const Fact& fact);

// For one that does not: "quantity 5", or whatever else the fact has in its place.
std::string first_difference(const Event& event, const Fact& fact);

// What a fact adds to its meter: for a count, an original is 1 whatever its quantity.
Decimal weight_of(const Fact& fact);

}  // namespace allot::billing
