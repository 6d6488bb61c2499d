#include "billing/pricing/stamp.hpp"

#include <absl/strings/escaping.h>
#include <fmt/format.h>

#include <algorithm>

namespace allot::billing {
namespace {

constexpr std::string_view kViaHost = " via host ";  // in an actor
constexpr std::string_view kSecondChargeId = "allot:fleet/";

bool counts_events(std::string_view aggregation) {
  return aggregation == kCount || aggregation == kUniqueCount;
}

Problem choose(std::string_view field, const std::string& given, std::span<const std::string> declared,
               const Meter& meter, std::string_view& chosen) {
  chosen = given.empty() ? declared.front() : given;
  if (std::ranges::find(declared, chosen) != declared.end()) return {};
  return {"undeclared", fmt::format("{} \"{}\" is not one that meter \"{}\" declares: {}", field, given,
                                    meter.name, fmt::join(declared, ", "))};
}

std::string label_named(const Event& event, std::string_view name) {
  for (const auto* members : {&event.dimensions, &event.details}) {
    const auto found = std::ranges::find(*members, name, &JsonMember::name);
    if (found != members->end()) return as_label(found->json);
  }
  return {};
}

Problem stamp_dimensions(const Event& event, const Meter& meter, TextStore& texts, Fact& fact) {
  std::vector<JsonMember> dimensions = event.dimensions;
  std::vector<JsonMember> details;
  for (const JsonMember& member : event.details) {
    const bool declared = std::ranges::find(meter.dimensions, member.name) != meter.dimensions.end() &&
                          std::ranges::find(dimensions, member.name, &JsonMember::name) == dimensions.end();
    std::string label = declared ? as_label(member.json) : "";
    label.empty() ? details.push_back(member) : dimensions.push_back({member.name, std::move(label)});
  }
  fact.dimensions = texts.keep(json_object(dimensions));
  fact.details = texts.keep(json_object(details));
  if (dimensions.size() <= kMaxDimensions && fact.dimensions.size() <= kMaxAttributeBytes) return {};
  return {"invalid_usage", fmt::format("an event may have {} dimensions, of {} bytes in all", kMaxDimensions,
                                       kMaxAttributeBytes)};
}

Problem stamp_measure(const Event& event, const Meter& meter, TextStore& texts, Fact& fact) {
  const bool original = event.corrects.empty();
  if (event.quantity.empty() && !(original && counts_events(meter.aggregation))) {
    return {"invalid_usage", "data.quantity is required"};
  }
  fact.quantity = event.quantity.empty() ? std::string_view("1") : event.quantity;
  if (!original) return {};
  if (fact.quantity.starts_with('-')) {
    return {"invalid_usage", "a negative quantity needs data.corrects, the id of the event that it refunds"};
  }
  if (meter.aggregation != kUniqueCount) return {};
  fact.unique_value = texts.keep(label_named(event, meter.unique_by));
  if (!fact.unique_value.empty() && fact.unique_value.size() <= kMaxAttributeBytes) return {};
  return {"invalid_usage",
          fmt::format("data.{} is required, in up to {} bytes: meter \"{}\" counts its values",
                      meter.unique_by, kMaxAttributeBytes, meter.name)};
}

Problem check_time(const Event& event, const Catalog& catalog, absl::Time now) {
  if (event.time < absl::UnixEpoch()) return {"time_out_of_range", "time is before 1970"};
  if (event.time <= now + catalog.max_future) return {};
  return {"time_out_of_range", fmt::format("time {} is more than {} in the future", to_text(event.time),
                                           absl::FormatDuration(catalog.max_future))};
}

}  // namespace

const Price* price_of(const Meter& meter, std::string_view tenant, const Fact& fact, absl::Time time) {
  return meter.price_at(tenant, time,
                        meter.is_priced_by_dimension ? parse_dimensions(fact.dimensions) : Dimensions());
}

Problem stamp(const Event& event, const Catalog& catalog, absl::Time now, TextStore& texts, Fact& fact) {
  const Meter* meter = catalog.meter(event.meter);
  if (!meter)
    return {"unknown_meter", fmt::format("type \"{}\" is not the name of a [[meter]]", event.meter)};
  // A commit has happened whatever its time, and nobody could send it again.
  const bool from_ledger = event.source == kLedgerSource && event.corrects.empty();
  if (!from_ledger) {
    if (auto problem = check_time(event, catalog, now)) return problem;
  }
  if ((!meter->quota.empty() || !catalog.budget.empty()) && event.tenant.find('/') != std::string::npos) {
    return {"invalid_usage", "subject cannot have a / in it, as it becomes one part of a quota's name"};
  }
  if (auto problem = choose("unit", event.unit, {&meter->unit, 1}, *meter, fact.unit)) return problem;
  if (auto problem = choose("schema_version", event.schema_version, meter->schema_versions, *meter,
                            fact.schema_version)) {
    return problem;
  }
  if (auto problem =
          choose("meter_version", event.meter_version, meter->meter_versions, *meter, fact.meter_version)) {
    return problem;
  }
  if (auto problem = stamp_measure(event, *meter, texts, fact)) return problem;
  if (auto problem = stamp_dimensions(event, *meter, texts, fact)) return problem;

  if (const Price* price = price_of(*meter, event.tenant, fact, event.time))
    fact.price_version = price->version;
  fact.source = event.source;
  fact.id = event.id;
  fact.meter = meter->name;
  fact.aggregation = meter->aggregation;
  fact.reason = event.reason;
  fact.digest = crypto::view(event.digest);
  fact.time_ns = absl::ToUnixNanos(event.time);
  fact.hour = catalog.calendar_of(event.tenant).hour_at(event.time);
  if (from_ledger || event.forwarded) fact.charged = event.charged;
  if (event.forwarded && !event.charged_on.empty())
    fact.actor = texts.keep(fmt::format("{}{}{}", fact.actor, kViaHost, event.charged_on));
  return {};
}

Problem link(const Fact& original, const Decimal& net, TextStore& texts, Fact& fact) {
  if (fact.meter != original.meter) {
    return {"invalid_correction", fmt::format("the original is of type \"{}\"", original.meter)};
  }
  if ((net + Decimal::of(fact.quantity)).sign() < 0) {
    return {"invalid_correction",
            fmt::format("it takes back more than the {} that \"{}\" stands at", net.text(), original.id)};
  }
  for (const auto field :
       {&Fact::unit, &Fact::aggregation, &Fact::price_version, &Fact::dimensions, &Fact::unique_value}) {
    fact.*field = texts.keep(std::string(original.*field));
  }
  fact.corrects = texts.keep(std::string(original.id));
  fact.corrected_from = texts.keep(net.text());
  fact.hour = original.hour;
  return {};
}

std::string_view charged_on(const Fact& fact) {
  const std::size_t at = fact.actor.rfind(kViaHost);
  return at == std::string_view::npos ? "" : fact.actor.substr(at + kViaHost.size());
}

Event second_charge(const Event& event) {
  Event correction{.tenant = event.tenant,
                   .source = event.source,
                   .id = fmt::format("{}{}/{}", kSecondChargeId, event.charged_on, event.id),
                   .meter = event.meter,
                   .time = event.time,
                   .quantity = "0",
                   .corrects = event.id,
                   .reason = "the host " + event.charged_on + " was sent it too",
                   .forwarded = true,
                   .charged = event.charged};
  correction.digest = digest_of(correction);
  return correction;
}

bool is_second_charge(const Fact& fact) {
  return fact.quantity == "0" && fact.id.starts_with(kSecondChargeId);
}

std::string forwarded_event(std::string_view tenant, const Fact& fact, std::string_view host) {
  std::string charge;
  if (!fact.charged.empty()) charge = fmt::format(R"("{}":"{}",)", kChargedAttribute, fact.charged);
  // Commits are one host's alone.
  if (!fact.charged.empty() && !host.empty() && (fact.source != kLedgerSource || !fact.corrects.empty()))
    charge += fmt::format(R"("{}":{},)", kHostAttribute, json_string(host));
  std::string event = fmt::format(
      R"({{"specversion":"1.0","{}":"{}",{}"source":{},"id":{},"type":{},"subject":{},"time":"{}","data":{{"quantity":"{}")",
      kForwardedAttribute, absl::BytesToHexString({fact.digest.data(), fact.digest.size()}), charge,
      json_string(fact.source), json_string(fact.id), json_string(fact.meter), json_string(tenant),
      to_text(absl::FromUnixNanos(fact.time_ns)), fact.quantity);
  for (const auto& [name, text] : {std::pair("unit", fact.unit),
                                   {"schema_version", fact.schema_version},
                                   {"meter_version", fact.meter_version},
                                   {"corrects", fact.corrects},
                                   {"reason", fact.reason}}) {
    if (!text.empty()) event += fmt::format(R"(,"{}":{})", name, json_string(text));
  }
  if (!fact.dimensions.empty()) event.append(R"(,"dimensions":)").append(fact.dimensions);
  if (!fact.details.empty()) event.append(",").append(fact.details.substr(1, fact.details.size() - 2));
  return event + "}}";
}

bool repeats(const Event& event, const Fact& fact) {
  const auto agrees = [](std::string_view given, std::string_view stored) {
    return given.empty() || given == stored;
  };
  return crypto::view(event.digest) == fact.digest && agrees(event.unit, fact.unit) &&
         agrees(event.schema_version, fact.schema_version) && agrees(event.meter_version, fact.meter_version);
}

std::string first_difference(const Event& event, const Fact& fact) {
  if (event.meter != fact.meter) return fmt::format("type \"{}\"", fact.meter);
  if (!event.quantity.empty() && event.quantity != fact.quantity)
    return fmt::format("quantity {}", fact.quantity);
  const absl::Time time = absl::FromUnixNanos(fact.time_ns);
  if (event.time != time) return "time " + to_text(time);
  if (!event.unit.empty() && event.unit != fact.unit) return fmt::format("unit \"{}\"", fact.unit);
  return "other data";
}

Decimal weight_of(const Fact& fact) {
  return counts_events(fact.aggregation) && fact.corrects.empty() ? Decimal(1) : Decimal::of(fact.quantity);
}

}  // namespace allot::billing
