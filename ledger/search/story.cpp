#include "ledger/search/story.hpp"

#include <array>

namespace allot::ledger {
namespace {

std::int64_t wall_time(std::uint64_t steady_ms, std::int64_t wall_less_steady_ms) {
  return static_cast<std::int64_t>(steady_ms + static_cast<std::uint64_t>(wall_less_steady_ms));
}

// Each completes a story that has its frame's time, and its hold's id and parts.
void complete(Story& story, const Reserved& event, std::int64_t wall_less_steady_ms) {
  story.kind = "reserve";
  story.wall_ms = wall_time(event.id.created_ms, wall_less_steady_ms);
  story.until_wall_ms = wall_time(event.id.created_ms + event.ttl_ms, wall_less_steady_ms);
}

void complete(Story& story, const Ended& event, std::int64_t wall_less_steady_ms) {
  story.kind = event.ending == Ending::committed  ? "commit"
               : event.ending == Ending::released ? "release"
                                                  : "expire";
  story.wall_ms = wall_time(event.time_ms, wall_less_steady_ms);
  for (std::size_t index = 0; index < std::min(event.used.size(), story.parts.size()); ++index)
    story.parts[index].amount = static_cast<std::int64_t>(event.used[index]);
}

void complete(Story& story, const Extended& event, std::int64_t wall_less_steady_ms) {
  story.kind = "extend";
  story.until_wall_ms = wall_time(event.deadline_ms, wall_less_steady_ms);
}

void complete(Story& story, const Charged& event, std::int64_t /*wall_less_steady_ms*/) {
  story.kind = "charge";
  for (std::size_t index = 0; index < std::min(event.items.size(), story.parts.size()); ++index)
    story.parts[index].amount = static_cast<std::int64_t>(event.items[index].amount);
}

class Teller {
 public:
  Teller(const Books& books, std::int64_t frame_time_ms) : books_(books), now_wall_ms_(wall(frame_time_ms)) {}

  std::optional<Story> operator()(const Reserved& event) const {
    return of_hold(event, event.id, event.items);
  }
  // To whoever reads the ledger, it is a commit that needed no reservation.
  std::optional<Story> operator()(const Consumed& event) const {
    Story story = of_quota("commit", event.item.quota, static_cast<std::int64_t>(event.item.amount));
    story.wall_ms = wall(event.time_ms);
    return story;
  }
  std::optional<Story> operator()(const Ended& event) const { return of_slot(event); }
  std::optional<Story> operator()(const Extended& event) const { return of_slot(event); }
  std::optional<Story> operator()(const Charged& event) const {
    return of_hold(event, event.id, event.items);
  }
  std::optional<Story> operator()(const Adjusted& event) const {
    static constexpr std::array kCauses = {"free", "reconcile", "ingest", "lost_headroom", "reload"};
    if (event.cause == Cause::reconcile && event.change == 0) return std::nullopt;  // only a scan's mark
    Story story =
        of_quota(kCauses[static_cast<std::size_t>(event.cause) % kCauses.size()], event.quota, event.change);
    if (event.as_of != 0) story.as_of = event.as_of;
    story.actor = event.actor;
    story.reason = event.reason;
    return story;
  }
  std::optional<Story> operator()(const WindowSet& event) const {
    if (!event.turned || account(event.quota).committed == 0) return std::nullopt;
    Story story =
        of_quota("window", event.quota, static_cast<std::int64_t>(0 - account(event.quota).committed));
    story.until_wall_ms = event.end_wall_ms;
    return story;
  }
  std::optional<Story> operator()(const UsageLapsed& event) const {
    Story story = of_quota("window", event.quota, static_cast<std::int64_t>(0 - event.amount));
    story.until_wall_ms = account(event.quota).window_end_wall_ms;
    return story;
  }
  std::optional<Story> operator()(const ThresholdSet& event) const {
    if (event.percent <= account(event.quota).threshold_percent) return std::nullopt;
    return of_quota("threshold", event.quota, event.percent);
  }
  std::optional<Story> operator()(const Repaired& event) const {
    const auto sum = static_cast<std::uint64_t>(event.committed) + static_cast<std::uint64_t>(event.reserved);
    return of_quota("repair", event.quota, static_cast<std::int64_t>(sum));
  }
  std::optional<Story> operator()(const LimitSet& event) const {
    return Story{.kind = event.limit ? "limit_set" : "limit_unset",
                 .wall_ms = now_wall_ms_,
                 .parts = {{event.name, static_cast<std::int64_t>(event.limit.value_or(0))}},
                 .until_wall_ms =
                     event.limit && event.until_ms != 0 ? std::optional(wall(event.until_ms)) : std::nullopt,
                 .actor = event.actor,
                 .reason = event.reason};
  }
  std::optional<Story> operator()(const RateSet& event) const {
    if (event.period_ms == 0) throw BadEvent("an override has no rate");
    std::optional<Story> story = (*this)(event.burst);
    story->rate = {event.units, event.period_ms};
    return story;
  }
  std::optional<Story> operator()(const auto& /*bookkeeping*/) const { return std::nullopt; }

 private:
  [[nodiscard]] std::int64_t wall(std::uint64_t steady_ms) const {
    return wall_time(steady_ms, books_.wall_less_steady_ms());
  }
  [[nodiscard]] const Account& account(std::uint32_t quota) const {
    if (quota >= books_.accounts().size()) throw BadEvent("an event names an unknown quota");
    return books_.account(quota);
  }
  [[nodiscard]] Story of_quota(std::string_view kind, std::uint32_t quota, std::int64_t amount) const {
    return {.kind = kind, .wall_ms = now_wall_ms_, .parts = {{account(quota).name, amount}}};
  }
  [[nodiscard]] Story of_hold(const auto& event, const HoldId& id, const Items& items) const {
    Story story{.wall_ms = now_wall_ms_, .hold = id};
    for (const Item& item : items)
      story.parts.push_back({account(item.quota).name, static_cast<std::int64_t>(item.amount)});
    complete(story, event, books_.wall_less_steady_ms());
    return story;
  }
  [[nodiscard]] Story of_slot(const auto& event) const {
    const Hold* hold = books_.hold(event.slot);
    if (hold == nullptr) throw BadEvent("an event names a reservation that is not held");
    return of_hold(event, {event.slot, hold->generation, hold->created_ms}, hold->item_list());
  }

  const Books& books_;
  std::int64_t now_wall_ms_;
};

}  // namespace

std::optional<Story> story_of(const Event& event, const Books& before, std::int64_t frame_time_ms) {
  return std::visit(Teller(before, frame_time_ms), event);
}

std::optional<Story> story_of(const Event& event, const HoldFacts& hold, std::int64_t frame_time_ms) {
  Story story{.wall_ms = wall_time(frame_time_ms, hold.wall_less_steady_ms), .hold = hold.id};
  for (std::size_t index = 0; index < hold.items.size(); ++index)
    story.parts.push_back({hold.names[index], static_cast<std::int64_t>(hold.items[index].amount)});
  const auto tell = [&](const auto& each) {
    if constexpr (requires { complete(story, each, 0); }) complete(story, each, hold.wall_less_steady_ms);
  };
  std::visit(tell, event);
  return story.kind.empty() ? std::nullopt : std::optional(story);
}

}  // namespace allot::ledger
