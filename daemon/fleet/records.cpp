#include "daemon/fleet/records.hpp"

#include <fmt/core.h>

#include <absl/strings/escaping.h>
#include <zstd.h>
#include <nlohmann/json.hpp>

#include "base/text/decimal.hpp"
#include "base/text/json_depth.hpp"
#include "base/text/printable.hpp"
#include "base/text/time_zone.hpp"
#include "daemon/config/config.hpp"
#include "ledger/crypto/digest.hpp"

namespace allot::fleet {
namespace {

using nlohmann::json;

constexpr int kRecordVersion = 1;
constexpr int kMaxRecordDepth = 16;
// A tenant's terms' version adds up one for each of its changes.
constexpr std::uint64_t kMaxPlanSequence = std::uint64_t{1} << 50;
constexpr std::array<std::string_view, 3> kKindNames{"capacity", "concurrency", "rate"};
constexpr std::array<std::string_view, 5> kActionNames{"set", "suspend", "resume", "end", "credit"};

// In their order in a share's array, after its borrower and whether it is retired. `lapsed`, `repeated`
// and `true_ups` follow, up to the last that is not zero or empty.
constexpr std::array kShareNumbers{
    &lending::Share::allowance_id, &lending::Share::sequence,       &lending::Share::allowance,
    &lending::Share::floor,        &lending::Share::spent,          &lending::Share::used,
    &lending::Share::forgiven,     &lending::Share::guarantee,      &lending::Share::debt,
    &lending::Share::need,         &lending::Share::need_since_ms,  &lending::Share::recalled_ms,
    &lending::Share::heard_ms,     &lending::Share::heard_at_own_ms};

// A new member of either needs its place in the format.
static_assert(sizeof(lending::Share) ==
              sizeof(std::string) + sizeof(lending::BookedTrueUps) + 8 * (kShareNumbers.size() + 4));
static_assert(sizeof(lending::Pool) == sizeof(lending::Terms) + 64 + sizeof(std::vector<lending::Share>) +
                                           sizeof(lending::PoolThresholds));

std::size_t index_among(std::span<const std::string_view> names, const json& value) {
  const auto found = std::ranges::find(names, value.get<std::string>());
  if (found == names.end()) throw std::invalid_argument(value.dump() + " is not known");
  return found - names.begin();
}

json terms_json(const lending::Terms& terms) {
  json out{{"kind", kKindNames.at(static_cast<std::size_t>(terms.kind) - 1)}, {"limit", terms.limit}};
  if (terms.kind == config::QuotaKind::rate)
    out["rate"] = {{"units", terms.rate.units}, {"period_ms", terms.rate.period_ms}};
  if (terms.money_places != 0) out["money_places"] = terms.money_places;
  if (terms.credit) out["credit"] = *terms.credit;
  if (const auto& window = terms.window) {
    out["window"] = {{"unit", config::Window::kUnitNames.at(static_cast<std::size_t>(window->unit))},
                     {"length_ms", window->length.count()},
                     {"time_zone", window->zone.name()}};
    // In place of `unit`, so that a host which knows no anchors refuses the record and turns no window early.
    if (window->is_anchored()) {
      out["window"]["anchor"] = {
          {"unit", out["window"]["unit"]}, {"month", window->anchor_month}, {"day", window->anchor_day}};
      out["window"]["unit"] = "anchored";
    }
  }
  return out;
}

config::Window window_from(const json& in) {
  const bool is_anchored = in.at("unit") == "anchored";
  const json& unit = (is_anchored ? in.at("anchor") : in).at("unit");
  config::Window window{static_cast<config::Window::Unit>(index_among(config::Window::kUnitNames, unit)),
                        std::chrono::milliseconds(in.at("length_ms").get<std::int64_t>())};
  window.zone = text::parse_time_zone(in.at("time_zone"));
  if (window.unit == config::Window::Unit::fixed && window.length.count() <= 0)
    throw std::invalid_argument("a window has no length");
  if (!is_anchored) return window;
  const std::int64_t month = in["anchor"].at("month");
  const std::int64_t day = in["anchor"].at("day");
  if (month < 1 || month > 12 || day < 1 || day > (window.unit == config::Window::Unit::week ? 7 : 31))
    throw std::invalid_argument("an anchor is out of range");
  window.anchor_month = static_cast<std::uint8_t>(month);
  window.anchor_day = static_cast<std::uint8_t>(day);
  return window;
}

lending::Terms terms_from(const json& in) {
  lending::Terms terms{static_cast<config::QuotaKind>(1 + index_among(kKindNames, in.at("kind"))),
                       in.at("limit")};
  if (terms.limit > config::kMaxLimit) throw std::invalid_argument("the limit is out of range");
  terms.money_places = std::clamp(in.value("money_places", 0), 0, Decimal::kMaxInputDigits);
  if (in.contains("credit")) terms.credit = in["credit"].get<std::uint64_t>();
  if (in.contains("window")) terms.window = window_from(in["window"]);
  if (terms.kind != config::QuotaKind::rate) return terms;
  terms.rate = {in.at("rate").at("units"), in.at("rate").at("period_ms")};
  if (terms.rate.units == 0 || terms.rate.period_ms == 0) throw std::invalid_argument("a rate is zero");
  return terms;
}

json thresholds_json(const lending::PoolThresholds& thresholds) {
  json out{{"limit", thresholds.raised.limit}, {"raised", json::array()}, {"unannounced", json::array()}};
  for (const auto& [percent, limit] : thresholds.raised.list)
    out["raised"].push_back(json::array({percent, limit}));
  for (const auto& [borrower, allowance_id, crossing] : thresholds.unannounced) {
    out["unannounced"].push_back(json::array(
        {borrower, allowance_id, crossing.number, crossing.percent, crossing.spent, crossing.limit}));
  }
  return out;
}

lending::PoolThresholds thresholds_from(const json& in) {
  lending::PoolThresholds thresholds;
  in.at("limit").get_to(thresholds.raised.limit);
  for (const json& row : in.at("raised")) ledger::note_raised(thresholds.raised, {row.at(0), row.at(1)});
  for (const json& row : in.at("unannounced"))
    thresholds.unannounced.push_back({row.at(0), row.at(1), {row.at(2), row.at(3), row.at(4), row.at(5)}});
  return thresholds;
}

}  // namespace

static void to_json(json& out, const RuleRecord& rule) {
  out = {{"terms", rule.terms ? terms_json(*rule.terms) : json()}, {"home", rule.home}};
}

static void from_json(const json& in, RuleRecord& rule) {
  if (!in.at("terms").is_null()) rule.terms = terms_from(in["terms"]);
  rule.home = in.at("home");
}

static void to_json(json& out, const PlanRecord& record) {
  const config::FleetPlan& plan = record.plan;
  out = {{"sequence", plan.sequence},
         {"toml", plan.terms.toml},
         {"currency", plan.terms.currency},
         {"removed", plan.removed}};
}

static void from_json(const json& in, PlanRecord& record) {
  record.plan = {in.at("sequence"), {in.at("toml"), in.at("currency")}, in.at("removed")};
  if (record.plan.sequence == 0 || record.plan.sequence > kMaxPlanSequence)
    throw std::invalid_argument("the sequence is out of range");
}

// Compressed, since etcd takes 1.5 MiB by default and each tenant may have prices of its own.
static void to_json(json& out, const PricesRecord& record) {
  const auto& [changes, host, toml] = record.list;
  std::string packed(ZSTD_compressBound(toml.size()), '\0');
  packed.resize(ZSTD_compress(packed.data(), packed.size(), toml.data(), toml.size(), ZSTD_CLEVEL_DEFAULT));
  out = {{"time_ms", changes.last_ms},
         {"repriced_ms", changes.repriced_ms},
         {"host", host},
         {"toml_zstd", absl::Base64Escape(packed)}};
}

static void from_json(const json& in, PricesRecord& record) {
  auto& [changes, host, toml] = record.list;
  in.at("time_ms").get_to(changes.last_ms);
  in.at("repriced_ms").get_to(changes.repriced_ms);
  in.at("host").get_to(host);
  if (changes.last_ms <= 0 || std::cmp_greater(changes.last_ms, kMaxPlanSequence))
    throw std::invalid_argument("the time is out of range");
  std::string packed;
  absl::Base64Unescape(in.at("toml_zstd").get<std::string>(), &packed);
  const std::size_t bytes = ZSTD_getFrameContentSize(packed.data(), packed.size());
  if (bytes <= 2 * config::kMaxConfigBytes) toml.resize(bytes);
  if (toml.empty() || ZSTD_decompress(toml.data(), toml.size(), packed.data(), packed.size()) != bytes)
    throw std::invalid_argument("the prices do not decompress");
}

// What is zero or empty is left out, since each byte passes through etcd's gateway once for every host.
static void to_json(json& out, const ChangeRecord& record) {
  const ledger::TenantChanged& change = record.change;
  const auto put = [&]<class Value>(const char* name, const Value& value) {
    if (value != Value()) out[name] = value;
  };
  out["tenant"] = change.tenant;
  out["action"] = kActionNames.at(static_cast<std::size_t>(change.action));
  put("number", change.number);
  put("time_ms", change.wall_ms);
  put("actor", change.actor);
  put("name", change.name);
  put("day", change.day);
  put("time_zone", change.time_zone);
  put("anchor_day", change.anchor_day);
  put("amount", change.amount);
  put("expires_ms", change.expires_wall_ms);
  if (change.key) out["key"] = {change.key->low, change.key->high, change.key->request};
}

static void from_json(const json& in, ChangeRecord& record) {
  ledger::TenantChanged& change = record.change;
  const auto get = [&](const char* name, auto& value) {
    if (const auto found = in.find(name); found != in.end()) found->get_to(value);
  };
  in.at("tenant").get_to(change.tenant);
  change.action = static_cast<ledger::TenantAction>(index_among(kActionNames, in.at("action")));
  get("number", change.number);
  get("time_ms", change.wall_ms);
  get("actor", change.actor);
  get("name", change.name);
  get("day", change.day);
  get("time_zone", change.time_zone);
  get("anchor_day", change.anchor_day);
  get("amount", change.amount);
  get("expires_ms", change.expires_wall_ms);
  if (const auto key = in.find("key"); key != in.end())
    change.key = ledger::RecordedKey{key->at(0), key->at(1), key->at(2)};
  if (record.change.tenant.empty() || record.change.anchor_day > 31)
    throw std::invalid_argument("a change is out of range");
}

static void to_json(json& out, const BalanceRecord& record) {
  const ledger::BalanceSet& set = record.balance;
  out = {{"tenant", set.tenant}, {"sequence", set.sequence}, {"correction", set.correction},
         {"floor", set.floor},   {"changes", set.changes},   {"time_ms", set.wall_ms}};
  if (set.basis != ledger::Hash()) out["basis"] = static_cast<std::uint64_t>(set.basis);
}

static void from_json(const json& in, BalanceRecord& record) {
  record.balance = {in.at("tenant"),
                    in.at("sequence"),
                    in.at("correction"),
                    in.at("floor"),
                    in.at("changes"),
                    in.at("time_ms"),
                    ledger::Hash{in.value("basis", std::uint64_t{0})}};
}

static void to_json(json& out, const OverridesRecord& record) {
  out = {{"number", record.number}, {"overrides", json::array()}};
  for (const tenants::LimitChange& each : record.overrides) {
    out["overrides"].push_back({{"limit", each.limit.value_or(0)},
                                {"units", each.rate.units},
                                {"period_ms", each.rate.period_ms},
                                {"until_ms", each.until_wall_ms},
                                {"actor", each.actor},
                                {"reason", each.reason}});
  }
}

static void from_json(const json& in, OverridesRecord& record) {
  record.number = in.at("number");
  for (const json& each : in.at("overrides")) {
    record.overrides.push_back({"",
                                each.at("limit").get<std::uint64_t>(),
                                {each.at("units"), each.at("period_ms")},
                                each.at("until_ms"),
                                each.at("actor"),
                                each.at("reason")});
    const tenants::LimitChange& added = record.overrides.back();
    if (added.limit > config::kMaxLimit || (added.rate.units != 0 && added.rate.period_ms == 0))
      throw std::invalid_argument("an override is out of range");
  }
}

static void to_json(json& out, const PoolRecord& record) {
  const lending::Pool& pool = record.pool;
  out = {{"terms", terms_json(pool.terms)},
         {"window_end_ms", pool.window_end_wall_ms},
         {"time_ms", pool.time_ms},
         {"wall_at_time_ms", pool.wall_at_time_ms},
         {"refill_remainder", pool.refill_remainder},
         {"called", record.called},
         {"shares", json::array()}};
  for (const lending::Share& share : pool.shares) {
    json& row = out["shares"].emplace_back(json::array({share.borrower, share.retired}));
    for (const auto number : kShareNumbers) row.push_back(share.*number);
    const bool has_true_ups = !share.true_ups.empty() || share.repeats_true_ups;
    if (has_true_ups || share.lapsed + share.repeated != 0) row.push_back(share.lapsed);
    if (has_true_ups || share.repeated != 0) row.push_back(share.repeated);
    if (has_true_ups) row.push_back(share.true_ups);
    if (share.repeats_true_ups) row.push_back(true);
  }
  if (pool.thresholds != lending::PoolThresholds()) out["thresholds"] = thresholds_json(pool.thresholds);
  if (pool.window_is_new) out["window_is_new"] = true;
  if (pool.terms_version != 0) out["terms_version"] = pool.terms_version;
  if (pool.refund.units != 0) out["refunded"] = pool.refund.units;
  if (pool.refund.outside_window != 0) out["outside_window"] = pool.refund.outside_window;
}

static void from_json(const json& in, PoolRecord& record) {
  record.pool = {.terms = terms_from(in.at("terms")),
                 .window_end_wall_ms = in.at("window_end_ms"),
                 .time_ms = in.at("time_ms"),
                 .wall_at_time_ms = in.at("wall_at_time_ms"),
                 .refill_remainder = in.at("refill_remainder")};
  if (in.contains("thresholds")) record.pool.thresholds = thresholds_from(in["thresholds"]);
  record.pool.window_is_new = in.value("window_is_new", false);
  record.pool.terms_version = in.value("terms_version", std::uint64_t{0});
  record.pool.refund = {in.value("refunded", std::uint64_t{0}), in.value("outside_window", std::uint64_t{0})};
  in.at("called").get_to(record.called);
  for (const json& row : in.at("shares")) {
    lending::Share& share =
        record.pool.shares.emplace_back(lending::Share{.borrower = row.at(0), .retired = row.at(1)});
    for (std::size_t i = 0; i < kShareNumbers.size(); ++i) share.*kShareNumbers[i] = row.at(i + 2);
    if (row.size() > kShareNumbers.size() + 2) share.lapsed = row[kShareNumbers.size() + 2];
    if (row.size() > kShareNumbers.size() + 3) share.repeated = row[kShareNumbers.size() + 3];
    if (row.size() > kShareNumbers.size() + 4) row[kShareNumbers.size() + 4].get_to(share.true_ups);
    if (row.size() > kShareNumbers.size() + 5) share.repeats_true_ups = row[kShareNumbers.size() + 5];
  }
}

static void to_json(json& out, const MemberRecord& record) {
  out = {{"instance", record.instance}, {"generation", record.generation}, {"revision", record.revision}};
  if (record.writes != 0) out["writes"] = record.writes;
}

static void from_json(const json& in, MemberRecord& record) {
  record = {in.at("instance"), in.at("generation"), in.at("revision"), in.value("writes", std::int64_t{0})};
}

static void to_json(json& out, const HostRecord& record) {
  out = {{"instance", record.instance},
         {"clock_skew_ms", record.clock_skew_ms},
         {"disagreements", record.disagreements},
         {"forwarded_ms", record.forwarded_ms}};
  if (record.prices_ms != 0) out["prices_ms"] = record.prices_ms;
  if (!record.billing.empty()) out["billing"] = record.billing;
}

static void from_json(const json& in, HostRecord& record) {
  record = {in.at("instance"),
            in.at("clock_skew_ms"),
            in.at("disagreements"),
            in.at("forwarded_ms"),
            in.value("prices_ms", std::int64_t{0}),
            in.value("billing", BillingDigests())};
}

static void to_json(json& out, const CursorRecord& record) {
  out = {{"facts", record.facts}, {"tenants", record.tenants}, {"position", record.position}};
  if (record.through_ms != 0) out["through_ms"] = record.through_ms;
}

static void from_json(const json& in, CursorRecord& record) {
  record = {in.at("facts"), in.at("tenants"), in.at("position"), in.value("through_ms", std::int64_t{0})};
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PlanCopyRecord, plans)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SealedRecord, sealed)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LiveRecord, process, joins)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ClockRecord, host, wall_ms, every_ms)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CallRecord, quota)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RaftIndexRecord, index)

template <class Record>
std::string encode(const Record& record) {
  json out = record;
  out["version"] = kRecordVersion;
  return out.dump();
}

template <class Record>
Record decode(std::string_view text, std::string_view place) try {
  if (text::nests_deeper_than(text, kMaxRecordDepth))
    throw std::invalid_argument(fmt::format("it nests more than {} deep", kMaxRecordDepth));
  const json in = json::parse(text);
  if (in.at("version") != kRecordVersion) {
    throw std::invalid_argument(fmt::format("it has version {}, and this allotd reads version {}",
                                            in["version"].dump(), kRecordVersion));
  }
  return in.get<Record>();
} catch (const std::exception& error) {
  throw Unreadable(text::printable(fmt::format("cannot read {}: {}", place, error.what())));
}

#define ALLOT_STORED(Record)                  \
  template std::string encode(const Record&); \
  template Record decode(std::string_view, std::string_view)
ALLOT_STORED(RuleRecord);
ALLOT_STORED(PlanRecord);
ALLOT_STORED(PlanCopyRecord);
ALLOT_STORED(PricesRecord);
ALLOT_STORED(SealedRecord);
ALLOT_STORED(PoolRecord);
ALLOT_STORED(ChangeRecord);
ALLOT_STORED(BalanceRecord);
ALLOT_STORED(OverridesRecord);
ALLOT_STORED(HostRecord);
ALLOT_STORED(LiveRecord);
ALLOT_STORED(ClockRecord);
ALLOT_STORED(CallRecord);
ALLOT_STORED(RaftIndexRecord);
ALLOT_STORED(MemberRecord);
ALLOT_STORED(CursorRecord);
#undef ALLOT_STORED

RuleRecord RuleRecord::of(const config::Rule& rule) {
  return {rule.scope == config::Scope::fleet ? std::optional(lending::Terms::of(rule)) : std::nullopt,
          rule.home};
}

std::string RuleRecord::describe() const {
  if (terms) return terms->describe();
  return home.empty() ? "each host's own" : "at home on " + text::printable(home);
}

std::string random_name() { return absl::BytesToHexString(crypto::random_bytes(16)); }

}  // namespace allot::fleet
