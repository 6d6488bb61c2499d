#include "cli/admin/stories.hpp"

#include "base/text/printable.hpp"
#include "base/text/units.hpp"
#include "cli/common/arguments.hpp"
#include "daemon/config/name.hpp"
#include "daemon/config/rule.hpp"
#include "shm/layout/hold_id.hpp"

#include <fmt/core.h>

namespace allot::cli {
namespace {

// A time, or a duration before now.
std::int64_t unix_ms_of(const std::string& written) {
  if (written.find_first_of("-/:") != std::string::npos) return text::parse_time(written);
  const Time now = std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now());
  return (now - text::parse_duration(written)).time_since_epoch().count();
}

std::string id_text(const ledger::HoldId& id) {
  return shm::format_hold_id({.slot = id.slot, .generation = id.generation, .created_ms = id.created_ms});
}

}  // namespace

StoryFilter::StoryFilter(const Options& options)
    : kinds_(options.kinds),
      quota_(options.quota ? checked_name(*options.quota) : ""),
      since_ms_(options.since ? unix_ms_of(*options.since) : INT64_MIN),
      until_ms_(options.until ? unix_ms_of(*options.until) : INT64_MAX) {
  if (!options.id) return;
  const std::optional<shm::HoldId> id = shm::parse_hold_id(LabelledId::from(*options.id).id);
  if (!id) throw text::BadInput(text::quote(*options.id) + " is not a reservation id");
  hold_ = {id->slot, id->generation, id->created_ms};
}

bool StoryFilter::passes(const ledger::Story& story) const {
  if (story.wall_ms < since_ms_ || story.wall_ms >= until_ms_ || (hold_ && story.hold != hold_)) return false;
  if (!kinds_.empty() && std::ranges::find(kinds_, story.kind) == kinds_.end()) return false;
  const auto is_wanted = [&](const ledger::Story::Part& part) {
    return config::is_at_or_under(part.quota, quota_);
  };
  return quota_.empty() || std::ranges::any_of(story.parts, is_wanted);
}

Json story_fields(const ledger::Story& story, log::Position position) {
  Json fields{{"time", text::format_time(story.wall_ms)},
              {"kind", story.kind},
              {"position", position},
              {"id", story.hold ? Json(id_text(*story.hold)) : Json()},
              {"quotas", Json::object()}};
  for (const auto& [quota, amount] : story.parts) {
    fields["quotas"][std::string(quota)] =
        fields["quotas"].value(std::string(quota), std::int64_t{0}) + amount;
  }
  if (story.until_wall_ms) fields["until"] = text::format_time(*story.until_wall_ms);
  if (story.rate) fields["rate"] = config::Rate{story.rate->first, story.rate->second}.text();
  if (story.as_of) fields["as_of"] = *story.as_of;
  if (!story.actor.empty()) fields["actor"] = story.actor;
  if (!story.reason.empty()) fields["reason"] = story.reason;
  return fields;
}

std::string story_line(const ledger::Story& story) {
  std::string line = fmt::format("{} {:<9}", text::format_time(story.wall_ms), story.kind);
  if (story.hold) line += " " + id_text(*story.hold);
  for (const auto& [quota, amount] : story.parts)
    line += fmt::format(" {}={}", text::printable(quota), amount);
  if (story.rate) line += " at " + config::Rate{story.rate->first, story.rate->second}.text();
  if (story.until_wall_ms) line += " until " + text::format_time(*story.until_wall_ms);
  if (story.as_of) line += fmt::format(" as of {}", *story.as_of);
  if (!story.actor.empty()) line += " by " + text::printable(story.actor);
  if (!story.reason.empty()) line += ": " + text::printable(story.reason);
  return line;
}

}  // namespace allot::cli
