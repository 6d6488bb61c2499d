#include "ledger/search/description.hpp"

#include <array>

namespace allot::ledger {
namespace {

std::int64_t wall_time(std::uint64_t steady_ms, std::int64_t wall_less_steady_ms) {
  return static_cast<std::int64_t>(steady_ms + static_cast<std::uint64_t>(wall_less_steady_ms));
}

// Each completes a description that has its frame's time, and its hold's id and parts.
void complete(EventDescription& description, const Reserved& event, std::int64_t wall_less_steady_ms) {
  description.kind = "reserve";
  description.wall_ms = wall_time(event.id.created_ms, wall_less_steady_ms);
  description.until_wall_ms = wall_time(event.id.created_ms + event.ttl_ms, wall_less_steady_ms);
}

void complete(EventDescription& description, const Ended& event, std::int64_t wall_less_steady_ms) {
  description.kind = event.settlement == SettlementKind::committed  ? "commit"
                     : event.settlement == SettlementKind::released ? "release"
                                                                    : "expire";
  description.wall_ms = wall_time(event.time_ms, wall_less_steady_ms);
  for (std::size_t index = 0; index < std::min(event.used.size(), description.parts.size()); ++index)
    description.parts[index].amount = static_cast<std::int64_t>(event.used[index]);
}

void complete(EventDescription& description, const Extended& event, std::int64_t wall_less_steady_ms) {
  description.kind = "extend";
  description.until_wall_ms = wall_time(event.deadline_ms, wall_less_steady_ms);
}

void complete(EventDescription& description, const Charged& event, std::int64_t /*wall_less_steady_ms*/) {
  description.kind = "charge";
  for (std::size_t index = 0; index < std::min(event.items.size(), description.parts.size()); ++index)
    description.parts[index].amount = static_cast<std::int64_t>(event.items[index].amount);
}

class Describer {
 public:
  Describer(const LedgerState& ledger_state, std::int64_t frame_time_ms)
      : ledger_state_(ledger_state), now_wall_ms_(wall(frame_time_ms)) {}

  std::optional<EventDescription> operator()(const Reserved& event) const {
    return of_hold(event, event.id, event.items);
  }
  // To whoever reads the ledger, it is a commit that needed no reservation.
  std::optional<EventDescription> operator()(const Consumed& event) const {
    EventDescription description =
        of_quota("commit", event.item.quota, static_cast<std::int64_t>(event.item.amount));
    description.wall_ms = wall(event.time_ms);
    return description;
  }
  std::optional<EventDescription> operator()(const Ended& event) const { return of_slot(event); }
  std::optional<EventDescription> operator()(const Extended& event) const { return of_slot(event); }
  std::optional<EventDescription> operator()(const Charged& event) const {
    return of_hold(event, event.id, event.items);
  }
  std::optional<EventDescription> operator()(const Adjusted& event) const {
    static constexpr std::array kCauses = {"free",   "reconcile", "ingest", "lost_headroom",
                                           "reload", "ingest",    "true_up"};
    if (event.cause == AdjustmentCause::reconcile && event.change == 0)
      return std::nullopt;  // only a scan's mark
    EventDescription description =
        of_quota(kCauses[static_cast<std::size_t>(event.cause) % kCauses.size()], event.quota, event.change);
    if (event.as_of != 0) description.as_of = event.as_of;
    description.actor = event.actor;
    description.reason = event.reason;
    return description;
  }
  std::optional<EventDescription> operator()(const WindowSet& event) const {
    if (!event.turned || account(event.quota).committed == 0) return std::nullopt;
    EventDescription description =
        of_quota("window", event.quota, static_cast<std::int64_t>(0 - account(event.quota).committed));
    description.until_wall_ms = event.end_wall_ms;
    return description;
  }
  std::optional<EventDescription> operator()(const UsageLapsed& event) const {
    EventDescription description =
        of_quota("window", event.quota, static_cast<std::int64_t>(0 - event.amount));
    description.until_wall_ms = account(event.quota).window_end_wall_ms;
    return description;
  }
  std::optional<EventDescription> operator()(const ThresholdSet& event) const {
    if (event.percent <= account(event.quota).threshold_percent) return std::nullopt;
    return of_quota("threshold", event.quota, event.percent);
  }
  std::optional<EventDescription> operator()(const Repaired& event) const {
    const auto sum = static_cast<std::uint64_t>(event.committed) + static_cast<std::uint64_t>(event.reserved);
    return of_quota("repair", event.quota, static_cast<std::int64_t>(sum));
  }
  std::optional<EventDescription> operator()(const LimitSet& event) const {
    return EventDescription{.kind = event.limit ? "limit_set" : "limit_unset",
                            .wall_ms = now_wall_ms_,
                            .parts = {{event.name, static_cast<std::int64_t>(event.limit.value_or(0))}},
                            .until_wall_ms = event.limit && event.until_ms != 0
                                                 ? std::optional(wall(event.until_ms))
                                                 : std::nullopt,
                            .actor = event.actor,
                            .reason = event.reason};
  }
  std::optional<EventDescription> operator()(const RateSet& event) const {
    if (event.period_ms == 0) throw BadEvent("an override has no rate");
    std::optional<EventDescription> description = (*this)(event.burst);
    description->rate = {event.units, event.period_ms};
    return description;
  }
  std::optional<EventDescription> operator()(const TenantChanged& event) const {
    static constexpr std::array kActions = {"tenant_set", "tenant_suspend", "tenant_resume", "tenant_end",
                                            "credit_add"};
    return EventDescription{
        .kind = kActions[static_cast<std::size_t>(event.action) % kActions.size()],
        .wall_ms = now_wall_ms_,
        .parts = {{event.tenant, event.amount}},
        .until_wall_ms = event.expires_wall_ms != 0 ? std::optional(event.expires_wall_ms) : std::nullopt,
        .actor = event.actor,
        .reason = event.name};
  }
  std::optional<EventDescription> operator()(const auto& /*bookkeeping*/) const { return std::nullopt; }

 private:
  [[nodiscard]] std::int64_t wall(std::uint64_t steady_ms) const {
    return wall_time(steady_ms, ledger_state_.wall_less_steady_ms());
  }
  [[nodiscard]] const Account& account(std::uint32_t quota) const {
    if (quota >= ledger_state_.accounts().size()) throw BadEvent("an event names an unknown quota");
    return ledger_state_.account(quota);
  }
  [[nodiscard]] EventDescription of_quota(std::string_view kind, std::uint32_t quota,
                                          std::int64_t amount) const {
    return {.kind = kind, .wall_ms = now_wall_ms_, .parts = {{account(quota).name, amount}}};
  }
  [[nodiscard]] EventDescription of_hold(const auto& event, const RecordedId& id, const Items& items) const {
    EventDescription description{.wall_ms = now_wall_ms_, .hold = id};
    for (const RecordedItem& item : items)
      description.parts.push_back({account(item.quota).name, static_cast<std::int64_t>(item.amount)});
    complete(description, event, ledger_state_.wall_less_steady_ms());
    return description;
  }
  [[nodiscard]] EventDescription of_slot(const auto& event) const {
    const LiveHold* hold = ledger_state_.hold(event.slot);
    if (hold == nullptr) throw BadEvent("an event names a reservation that is not held");
    return of_hold(event, {event.slot, hold->generation, hold->created_ms}, hold->items);
  }

  const LedgerState& ledger_state_;
  std::int64_t now_wall_ms_;
};

}  // namespace

std::optional<EventDescription> description_of(const Event& event, const LedgerState& before,
                                               std::int64_t frame_time_ms) {
  return std::visit(Describer(before, frame_time_ms), event);
}

std::optional<EventDescription> description_of(const Event& event, const HoldFacts& hold,
                                               std::int64_t frame_time_ms) {
  EventDescription description{.wall_ms = wall_time(frame_time_ms, hold.wall_less_steady_ms),
                               .hold = hold.id};
  for (std::size_t index = 0; index < hold.items.size(); ++index)
    description.parts.push_back({hold.names[index], static_cast<std::int64_t>(hold.items[index].amount)});
  const auto tell = [&](const auto& each) {
    if constexpr (requires { complete(description, each, 0); })
      complete(description, each, hold.wall_less_steady_ms);
  };
  std::visit(tell, event);
  return description.kind.empty() ? std::nullopt : std::optional(description);
}

}  // namespace allot::ledger
