#include "cli/admin/descriptions.hpp"

#include "base/text/printable.hpp"
#include "base/text/units.hpp"
#include "cli/common/arguments.hpp"
#include "daemon/config/rules/name.hpp"
#include "daemon/config/rules/rule.hpp"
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

std::string id_text(const ledger::RecordedId& id) {
  return shm::format_hold_id({.slot = id.slot, .generation = id.generation, .created_ms = id.created_ms});
}

}  // namespace

DescriptionFilter::DescriptionFilter(const Options& options)
    : kinds_(options.kinds),
      quota_(options.quota ? checked_name(*options.quota) : ""),
      since_ms_(options.since ? unix_ms_of(*options.since) : INT64_MIN),
      until_ms_(options.until ? unix_ms_of(*options.until) : INT64_MAX) {
  if (!options.id) return;
  const std::optional<shm::HoldId> id = shm::parse_hold_id(LabelledId::from(*options.id).id);
  if (!id) throw text::BadInput(text::quote(*options.id) + " is not a reservation id");
  hold_ = {id->slot, id->generation, id->created_ms};
}

bool DescriptionFilter::passes(const ledger::EventDescription& description) const {
  if (description.wall_ms < since_ms_ || description.wall_ms >= until_ms_ ||
      (hold_ && description.hold != hold_))
    return false;
  if (!kinds_.empty() && std::ranges::find(kinds_, description.kind) == kinds_.end()) return false;
  const auto is_wanted = [&](const ledger::EventDescription::Part& part) {
    return config::is_at_or_under(part.quota, quota_);
  };
  return quota_.empty() || std::ranges::any_of(description.parts, is_wanted);
}

Json description_fields(const ledger::EventDescription& description, log::Position position) {
  Json fields{{"time", text::format_time(description.wall_ms)},
              {"kind", description.kind},
              {"position", position},
              {"id", description.hold ? Json(id_text(*description.hold)) : Json()},
              {"quotas", Json::object()}};
  for (const auto& [quota, amount] : description.parts) {
    fields["quotas"][std::string(quota)] =
        fields["quotas"].value(std::string(quota), std::int64_t{0}) + amount;
  }
  if (description.until_wall_ms) fields["until"] = text::format_time(*description.until_wall_ms);
  if (description.rate)
    fields["rate"] = config::RateRule{description.rate->first, description.rate->second}.text();
  if (description.as_of) fields["as_of"] = *description.as_of;
  if (!description.actor.empty()) fields["actor"] = description.actor;
  if (!description.reason.empty()) fields["reason"] = description.reason;
  return fields;
}

std::string description_line(const ledger::EventDescription& description) {
  std::string line = fmt::format("{} {:<9}", text::format_time(description.wall_ms), description.kind);
  if (description.hold) line += " " + id_text(*description.hold);
  for (const auto& [quota, amount] : description.parts)
    line += fmt::format(" {}={}", text::printable(quota), amount);
  if (description.rate)
    line += " at " + config::RateRule{description.rate->first, description.rate->second}.text();
  if (description.until_wall_ms) line += " until " + text::format_time(*description.until_wall_ms);
  if (description.as_of) line += fmt::format(" as of {}", *description.as_of);
  if (!description.actor.empty()) line += " by " + text::printable(description.actor);
  if (!description.reason.empty()) line += ": " + text::printable(description.reason);
  return line;
}

}  // namespace allot::cli
