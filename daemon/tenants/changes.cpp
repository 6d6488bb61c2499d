#include "daemon/tenants/changes.hpp"

#include <fmt/format.h>

#include "base/text/printable.hpp"
#include "base/text/time_zone.hpp"
#include "billing/facts/event.hpp"
#include "daemon/config/rules/name.hpp"
#include "daemon/config/rules/rule.hpp"
#include "ledger/crypto/digest.hpp"

namespace allot::tenants {
namespace {

using ledger::TenantAction;
using ledger::TenantChanged;
using server::Refused;

constexpr std::size_t kMaxChangesPerTenant = 10'000;
// So that a program which repeats itself with new keys cannot use up the history.
constexpr std::size_t kMaxChangesForNoOpKeys = 1000;
constexpr std::size_t kMaxKeyBytes = 200;
constexpr int kEarliestYear = 2000;
constexpr int kLatestYear = 2200;

bool is_given(const server::Json& fields, const char* name) {
  return fields.contains(name) && !fields[name].is_null();
}

std::optional<absl::CivilDay> day_written(const std::string& written) {
  absl::CivilDay day;
  const bool is_day = absl::ParseCivilTime(written, &day) && absl::FormatCivilTime(day) == written;
  return is_day && day.year() >= kEarliestYear && day.year() < kLatestYear ? std::optional(day)
                                                                           : std::nullopt;
}

std::int64_t first_day(const ChangeRequest& request, const absl::TimeZone& zone) {
  if (!is_given(request.fields, "from")) return billing::day_number(absl::ToCivilDay(request.now, zone));
  const std::string written = server::text_of(request.fields, "from");
  const std::optional<absl::CivilDay> day = day_written(written);
  if (!day)
    throw Refused("invalid", fmt::format("`from` is {}; it must be a date from {} to {}, like 2025-06-17",
                                         text::quote(written), kEarliestYear, kLatestYear - 1));
  return billing::day_number(*day);
}

// With no plan, whether it has ended.
bool has_plan_from(const ledger::Tenant* tenant, const std::string& plan, std::int64_t day) {
  const auto has_it = [&](std::int64_t on) {
    return tenant->plan_on(on) != nullptr && tenant->plan_on(on)->name == plan;
  };
  return tenant != nullptr && has_it(day) &&
         std::ranges::all_of(tenant->changes, [&](const TenantChanged& change) {
           return !ledger::starts_or_ends_plan(change) || change.day <= day || has_it(change.day);
         });
}

const config::FleetPlanFacts::OfPlan* in_fleet(const std::string& plan, const config::TenantRules* rules) {
  if (rules == nullptr) return nullptr;
  const auto found = rules->fleet().plans.find(plan);
  return found == rules->fleet().plans.end() ? nullptr : &found->second;
}

[[noreturn]] void refuse_plan(const std::string& plan, const ChangeRequest& request) {
  if (const auto* const known = in_fleet(plan, request.rules)) {
    throw Refused("invalid", known->removed ? fmt::format("the plan {} has been removed from the fleet",
                                                          text::quote(plan))
                                            : fmt::format("this host cannot use the plan {}: {}",
                                                          text::quote(plan), known->problem));
  }
  std::vector<std::string> names;
  for (const auto& [name, terms] : request.catalog.plans) {
    if (is_on_offer(name, request.catalog, request.rules)) names.push_back(text::quote(name));
  }
  const bool are_the_fleets = request.rules != nullptr && !request.rules->fleet().plans.empty();
  throw Refused("invalid",
                fmt::format("there is no plan {}; the {} has {}", text::quote(plan),
                            are_the_fleets ? "fleet" : "config",
                            names.empty() ? "no [[plan]]" : fmt::format("{}", fmt::join(names, ", "))));
}

bool read_settings(const ChangeRequest& request, billing::Calendar calendar, TenantChanged& change) {
  const server::Json& fields = request.fields;
  if (is_given(fields, "time_zone")) {
    calendar.zone = text::parse_time_zone(server::text_of(fields, "time_zone"));
    if (request.tenant == nullptr || request.tenant->time_zone() != calendar.zone.name())
      change.time_zone = calendar.zone.name();
  }
  if (is_given(fields, "anchor_day")) {
    const std::uint64_t day = server::whole_number(fields, "anchor_day");
    if (day < 1 || day > 31)
      throw Refused("invalid", fmt::format("`anchor_day` is {}; it must be from 1 to 31", day));
    if (std::cmp_not_equal(day, calendar.anchor_day)) change.anchor_day = static_cast<std::uint8_t>(day);
  }
  if (is_given(fields, "plan")) {
    const std::string plan = server::text_of(fields, "plan");
    if (!is_on_offer(plan, request.catalog, request.rules)) refuse_plan(plan, request);
    const std::int64_t day = first_day(request, calendar.zone);
    if (!has_plan_from(request.tenant, plan, day)) std::tie(change.name, change.day) = std::tie(plan, day);
  } else if (is_given(fields, "from")) {
    throw Refused("invalid", "`from` is the first day of a plan, so name one");
  }
  return request.tenant == nullptr || !change.name.empty() || !change.time_zone.empty() ||
         change.anchor_day != 0;
}

std::int64_t top_up_amount(const ChangeRequest& request) {
  const server::Json given = request.fields.value("amount", server::Json());
  const std::string written = given.is_string() ? given.get<std::string>() : given.dump();
  if (given.is_number_float())
    throw Refused("invalid",
                  fmt::format(R"(write the amount in quotes, as "{}", so that it is exact)", written));
  const std::optional<Decimal> amount = Decimal::parse(written);
  const billing::Catalog& catalog = request.catalog;
  if (!amount || amount->sign() <= 0)
    throw Refused("invalid", fmt::format(R"(the amount is {}; it must be a decimal above zero, like "25.00")",
                                         text::quote(written)));
  if (*amount != amount->rounded(catalog.currency_places)) {
    throw Refused("invalid", fmt::format("the amount is {}, but {} has {} decimal places",
                                         text::quote(written), catalog.currency, catalog.currency_places));
  }
  const Decimal units = catalog.in_budget_units(*amount);
  if (units > static_cast<std::int64_t>(config::kMaxLimit))
    throw Refused("invalid", fmt::format("the amount is {}; a top-up may be at most {}", text::quote(written),
                                         text::format_money(config::kMaxLimit, catalog.budget_places())));
  return units.saturated_whole();
}

std::int64_t expiry_ms(const ChangeRequest& request, const absl::TimeZone& zone) {
  if (!is_given(request.fields, "expires")) return 0;
  const std::string written = server::text_of(request.fields, "expires");
  const std::optional<absl::CivilDay> day = day_written(written);
  const std::optional<absl::Time> time =
      day ? absl::FromCivil(*day, zone) : billing::parse_timestamp(written);
  if (!time || !day_written(written.substr(0, 10)))
    throw Refused("invalid",
                  fmt::format("`expires` is {}; it must be a date like 2026-01-01, or a time with its offset",
                              text::quote(written)));
  // Usage is summed by the hour.
  const absl::Time hour = billing::Calendar{zone}.hour_at(*time).start();
  return absl::ToUnixMillis(hour < *time ? hour + absl::Hours(1) : hour);
}

bool read_top_up(const ChangeRequest& request, const absl::TimeZone& zone, TenantChanged& change) {
  change.amount = top_up_amount(request);
  change.expires_wall_ms = expiry_ms(request, zone);
  if (!request.key) throw Refused("invalid", "a top-up needs a `key`");
  change.name = *request.key;
  if (request.tenant == nullptr) return true;
  for (const TenantChanged& earlier : request.tenant->changes) {
    if (earlier.action != TenantAction::credit || earlier.name != change.name) continue;
    if (earlier.amount == change.amount && earlier.expires_wall_ms == change.expires_wall_ms) return false;
    throw Refused("key_conflict",
                  fmt::format("the key {} was used for another top-up, of {}", text::quote(change.name),
                              text::format_money(earlier.amount, request.catalog.budget_places())));
  }
  return true;
}

// The ledger and etcd keep these digests, so they may never be worked out in another way.
ledger::RecordedKey digest_of(const ChangeRequest& request) {
  server::Json asked = server::Json::array({request.action});
  for (const char* const name : {"plan", "from", "time_zone", "anchor_day"})
    asked.push_back(request.fields.value(name, server::Json()));
  ledger::RecordedKey key{};
  std::memcpy(&key, crypto::sha256(*request.key).data(), sizeof key);
  std::memcpy(&key.request, crypto::sha256(asked.dump()).data(), sizeof key.request);
  return key;
}

bool has_had_key(const ChangeRequest& request, const ledger::RecordedKey& key) {
  if (request.tenant == nullptr) return false;
  const auto earlier = std::ranges::find_if(request.tenant->changes, [&](const TenantChanged& change) {
    return change.key && change.key->low == key.low && change.key->high == key.high;
  });
  if (earlier == request.tenant->changes.end()) return false;
  if (earlier->key == key) return true;
  throw Refused("key_conflict",
                fmt::format("the key {} was used for another change to {}, at {}", text::quote(*request.key),
                            text::quote(earlier->tenant), text::format_time(earlier->wall_ms)));
}

bool read_change(const ChangeRequest& request, TenantChanged& change) {
  const billing::Calendar calendar = request.catalog.calendar_of(change.tenant, request.tenant);
  const bool is_suspended = request.tenant != nullptr && request.tenant->is_suspended();
  switch (request.action) {
    case TenantAction::set:
      return read_settings(request, calendar, change);
    case TenantAction::credit:
      return read_top_up(request, calendar.zone, change);
    case TenantAction::end:
      change.day = first_day(request, calendar.zone);
      return !has_plan_from(request.tenant, "", change.day);
    case TenantAction::suspend:
      return !is_suspended;
    case TenantAction::resume:
      if (has_plan_from(request.tenant, "", first_day(request, calendar.zone)))
        throw Refused("invalid", text::quote(change.tenant) + " has ended; give it a plan to start it again");
      return is_suspended;
  }
  return false;
}

}  // namespace

bool is_on_offer(const std::string& plan, const billing::Catalog& catalog, const config::TenantRules* rules) {
  const auto* const known = in_fleet(plan, rules);
  return catalog.plans.contains(plan) && (known == nullptr || !known->removed);
}

std::string checked_tenant(const server::Json& fields) {
  std::string tenant = server::text_of(fields, "tenant");
  if (tenant.size() > billing::kMaxTenantBytes || tenant.find_first_of("/*") != std::string::npos ||
      config::name_problem(tenant)) {
    throw Refused(
        "invalid",
        fmt::format("{} cannot name a tenant: that takes 1 to {} bytes of UTF-8, with no /, * or control "
                    "character; `allot name` escapes them",
                    text::quote(tenant), billing::kMaxTenantBytes));
  }
  return tenant;
}

std::optional<std::string> checked_key(const server::Json& fields) {
  if (!is_given(fields, "key")) return std::nullopt;
  std::string key = server::text_of(fields, "key");
  if (key.empty() || key.size() > kMaxKeyBytes || !text::is_utf8(key) || text::has_control_character(key))
    throw Refused("invalid", fmt::format("a `key` takes 1 to {} bytes of UTF-8, with no control character",
                                         kMaxKeyBytes));
  return key;
}

std::optional<TenantChanged> next_change(const ChangeRequest& request) {
  TenantChanged change{
      .tenant = checked_tenant(request.fields),
      .number = static_cast<std::uint32_t>(request.tenant ? request.tenant->changes.size() : 0),
      .action = request.action,
      .wall_ms = absl::ToUnixMillis(request.now)};
  if (request.key && request.action != TenantAction::credit &&
      has_had_key(request, change.key.emplace(digest_of(request))))
    return std::nullopt;
  if (!read_change(request, change)) {
    if (!change.key || change.number >= kMaxChangesForNoOpKeys) return std::nullopt;
    std::tie(change.action, change.day) = std::pair(TenantAction::set, 0);
  }
  if (change.number >= kMaxChangesPerTenant && change.action != TenantAction::suspend)
    throw Refused("invalid", fmt::format("a tenant may have {} changes and top-ups", kMaxChangesPerTenant));
  return change;
}

}  // namespace allot::tenants
