#include "billing/ingest/set_aside.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "billing/facts/refused.hpp"
#include "billing/pricing/stamp.hpp"
#include "billing/store/projection.hpp"

namespace allot::billing {
namespace {

constexpr std::size_t kKeptOfOversizedBytes = 1024;
constexpr std::size_t kSetAsideIdDigits = 20;

std::string lenient_dump(const nlohmann::json& note) {
  return note.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

SetAside item_in(Projection& projection, const Rows& row) {
  SetAside item{std::string(row.text(1)), std::string(row.text(0)), std::string(row.text(2)),
                std::string(row.text(3))};
  item.times = row.number(4);
  item.position = row.number(5);
  item.text = projection.read(item.tenant, item.position).attachment;
  return item;
}

// What the fact with this event's identity stands at, after its corrections.
Decimal net_of_first(Projection& projection, const Event& event) {
  Decimal net;
  bool found = false;
  // The first must have the same time, and so lies in one of these periods on any calendar.
  const auto period_at = [&](int hours) {
    return to_text(Calendar{.anchor_day = hours < 0 ? 31 : 1}.period_at(event.time + absl::Hours(hours)));
  };
  for (Rows row = projection.db().query(
           "SELECT DISTINCT position FROM records WHERE tenant = ? AND period BETWEEN ? AND ?", event.tenant,
           period_at(-24), period_at(24));
       row.next();) {
    for (const Fact& fact : projection.read(event.tenant, row.number(0)).facts) {
      if (fact.source != event.source) continue;
      if (fact.corrects == event.id) net += weight_of(fact);
      if (fact.id != event.id) continue;
      found = fact.meter == event.meter && fact.time_ns == absl::ToUnixNanos(event.time) &&
              fact.corrects.empty() && event.corrects.empty() && !event.quantity.empty() &&
              (fact.aggregation == kSum || fact.aggregation == kMax) &&
              (event.unit.empty() || event.unit == fact.unit);
      net += weight_of(fact);
    }
  }
  if (found) return net;
  throw BillingError("invalid",
                     "the two events differ in more than a quantity. Refund the first with a correction, "
                     "and retry this one with a new id");
}

}  // namespace

std::string set_aside_id(const Entry& entry) {
  return crypto::sha256_hex(fmt::format("{}\n{}\n{}", to_text(entry.verdict), entry.event.tenant, entry.text))
      .substr(0, kSetAsideIdDigits);
}

std::string encode_set_aside(const Entry& entry, std::string_view actor, std::string_view awaits) {
  nlohmann::json note;
  note["id"] = entry.set_aside;
  note["kind"] = entry.verdict == Verdict::conflict ? kConflict : kDeadLetter;
  note["code"] = entry.event.problem.code;
  note["message"] = entry.event.problem.message;
  note["actor"] = actor;
  if (!awaits.empty()) note["awaits"] = awaits;
  if (entry.verdict == Verdict::accepted) note["state"] = kWaiting;
  const bool oversized = entry.text.size() > kMaxEventBytes;
  return encode_note(RecordKind::set_aside, entry.event.tenant, lenient_dump(note),
                     oversized ? entry.text.substr(0, kKeptOfOversizedBytes) : entry.text);
}

std::vector<SetAside> list_set_aside(Projection& projection, const SetAsideQuery& query,
                                     const TenantFilter& visible) {
  std::vector<SetAside> items;
  const char* const all = "SELECT * FROM set_aside WHERE kind = ? AND position > ? ORDER BY position";
  const char* const unresolved =
      "SELECT * FROM set_aside INDEXED BY unresolved WHERE kind = ? AND position > ? "
      "AND state IN ('open', 'waiting') ORDER BY position";
  Rows row = projection.db().query(query.with_resolved ? all : unresolved, query.kind,
                                   static_cast<std::int64_t>(query.after));
  while (items.size() < query.limit && row.next()) {
    if (visible(row.text(0))) items.push_back(item_in(projection, row));
  }
  return items;
}

std::optional<SetAside> find_set_aside(Projection& projection, std::string_view id,
                                       const TenantFilter& visible) {
  Rows row = projection.db().query("SELECT * FROM set_aside WHERE id = ?", id);
  if (!row.next() || !visible(row.text(0))) return std::nullopt;
  return item_in(projection, row);
}

nlohmann::json describe(Projection& projection, const SetAside& item) {
  const auto note_at = [&](Position position) {
    const FactRecord& record = projection.read(item.tenant, position);
    auto note = nlohmann::json::parse(record.json);
    note["at"] = to_text(absl::FromUnixMillis(record.received_ms));
    return note;
  };
  nlohmann::json out = note_at(item.position);
  out["tenant"] = item.tenant.empty() ? nlohmann::json() : nlohmann::json(item.tenant);
  out["state"] = item.state;
  out["times"] = item.times;
  out["event"] = nlohmann::json::parse(lenient_dump(item.text));
  out["history"] = nlohmann::json::array();
  Rows row = projection.db().query(
      "SELECT position FROM resolutions WHERE tenant = ? AND id = ? ORDER BY position", item.tenant, item.id);
  while (row.next()) out["history"].push_back(note_at(row.number(0)));
  return out;
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Resolution, action, state, actor, reason, outcome)

std::string encode_resolution(std::string_view tenant, std::string_view id, const Resolution& resolution) {
  nlohmann::json note = resolution;
  note["id"] = id;
  return encode_note(RecordKind::resolution, tenant, lenient_dump(note));
}

std::optional<std::string> correction_for(Projection& projection, const SetAside& conflict,
                                          std::string_view reason) {
  const Event event = EventParser().parse(conflict.text);
  const Decimal net = net_of_first(projection, event);
  const Decimal difference = Decimal::of(event.quantity) - net;
  if (difference.sign() == 0) return std::nullopt;
  return fmt::format(
      R"({{"specversion":"1.0","id":"conflict-{}","source":{},"type":{},"subject":{},"time":"{}",)"
      R"("data":{{"quantity":"{}","corrects":{},"reason":{}}}}})",
      conflict.id, json_string(event.source), json_string(event.meter), json_string(event.tenant),
      to_text(event.time), difference.text(), json_string(event.id), json_string(reason));
}

}  // namespace allot::billing
