#include "billing/store/invoice.hpp"

#include <nlohmann/json.hpp>

namespace allot::billing {
namespace {

using nlohmann::json;

json text_or_null(const std::string& text) { return text.empty() ? json() : json(text); }

std::string text_in(const json& object, const char* name) {
  const json& value = object.at(name);
  return value.is_null() ? "" : value.get<std::string>();
}

Decimal decimal_in(const json& object, const char* name) { return Decimal::of(text_in(object, name)); }

json status_document(const InvoiceStatus& status, int places) {
  json out;
  out["facts"] = status.facts;
  out["quantity"] = status.quantity.text();
  out["amount"] = status.amount.text(places);
  return out;
}

InvoiceStatus status_in(const json& object) {
  return {object.at("facts").get<std::int64_t>(), decimal_in(object, "quantity"),
          decimal_in(object, "amount")};
}

json steps_document(const Line& line) {
  json steps = json::array();
  for (const Step& step : line.steps) {
    json& out = steps.emplace_back();
    out["quantity"] = step.quantity.text();
    out["unit_price"] = step.unit_price.text();
    if (step.flat_fee.sign() != 0) out["flat_fee"] = step.flat_fee.text();
    out["amount"] = step.amount().text();
  }
  return steps;
}

void add_place_in_period(const Line& line, json& out) {
  out["from"] = line.from == absl::InfinitePast() ? json() : json(to_text(line.from));
  out["until"] = line.until == absl::InfiniteFuture() ? json() : json(to_text(line.until));
  out["starts_after"] = line.starts_after.text();
  out["period_quantity"] = line.period_quantity.text();
  if (!line.share) return;
  out["share"]["seconds"] = line.share->seconds.text();
  out["share"]["of_seconds"] = line.share->of_seconds.text();
}

void read_place_in_period(const json& object, Line& line) {
  line.from = parse_timestamp(text_in(object, "from")).value_or(line.from);
  line.until = parse_timestamp(text_in(object, "until")).value_or(line.until);
  line.starts_after = decimal_in(object, "starts_after");
  line.period_quantity = decimal_in(object, "period_quantity");
  if (const auto share = object.find("share"); share != object.end())
    line.share = {decimal_in(*share, "seconds"), decimal_in(*share, "of_seconds")};
}

json line_document(const Line& line, int places) {
  json out;
  if (line.has_facts()) {
    out = status_document(
        {line.after.facts - line.before.facts, line.after.quantity - line.before.quantity, {}}, places);
    out["meter"] = line.series.meter;
    out["price_version"] = text_or_null(line.series.price_version);
    out["unit"] = line.series.unit;
    out["aggregation"] = line.series.aggregation;
    out["price"] = line.price ? terms_of(*line.price) : json();
    out["steps"] = steps_document(line);
    out["unpriced"] = line.unpriced;
    out["calculation_version"] = line.calculation_version;
    if (line.calculation_version > 1) add_place_in_period(line, out);
  }
  if (!line.dimensions.empty()) out["dimensions"] = line.dimensions;
  if (line.plan) {
    out.update({{"plan", line.plan->plan},
                {"first_day", absl::FormatCivilTime(line.plan->first)},
                {"days", line.plan->days},
                {"of_days", line.plan->of_days},
                {"fee", line.plan->fee.text(places)}});
    if (line.unpriced) out["unpriced"] = true;
  }
  if (line.kind == kCreditLine) out["credit"] = line.credit;
  out["period"] = to_text(line.period);
  if (line.kind == kAdjustmentLine) {
    out["before"] = status_document(line.before, places);
    out["after"] = status_document(line.after, places);
  }
  out["kind"] = line.kind;
  out["description"] = line.description;
  out["amount"] = line.amount.text(places);
  return out;
}

Line line_in(const json& object, Period invoice_period) {
  Line line{text_in(object, "kind"), text_in(object, "description"), decimal_in(object, "amount")};
  line.period = object.contains("period") ? parse_period(text_in(object, "period")).value() : invoice_period;
  if (line.kind == kCreditLine) line.credit = object.value("credit", line.description);
  if (line.kind == kFeeLine) {
    line.plan = {
        text_in(object, "plan"), {}, object.at("days"), object.at("of_days"), decimal_in(object, "fee")};
    absl::ParseCivilTime(text_in(object, "first_day"), &line.plan->first);
  }
  line.unpriced = object.value("unpriced", false);
  if (!line.has_facts()) return line;
  line.dimensions = object.value("dimensions", Dimensions());
  line.series = {text_in(object, "meter"), text_in(object, "price_version"), text_in(object, "unit"),
                 text_in(object, "aggregation")};
  if (!object.at("price").is_null()) line.price = price_with(object.at("price"));
  if (line.kind == kAdjustmentLine) line.before = status_in(object.at("before"));
  line.after = status_in(line.kind == kAdjustmentLine ? object.at("after") : object);
  for (const json& step : object.at("steps")) {
    line.steps.push_back({decimal_in(step, "quantity"), decimal_in(step, "unit_price"),
                          Decimal::of(step.value("flat_fee", "0"))});
  }
  line.calculation_version = object.value("calculation_version", 1);
  if (line.calculation_version > 1) read_place_in_period(object, line);
  return line;
}

}  // namespace

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DailyUsage, label, unit, quantities)

Decimal Invoice::total() const {
  Decimal sum;
  for (const Line& line : lines) sum += line.amount;
  return sum;
}

json document_of(const Invoice& invoice) {
  json out;
  out["tenant"] = invoice.tenant;
  out["period"] = to_text(invoice.period);
  out["state"] = invoice.closed_at.empty() ? "provisional" : "final";
  out["time_zone"] = invoice.time_zone;
  out["issuer"] = text_or_null(invoice.issuer);
  out["currency"] = invoice.currency;
  out["currency_places"] = invoice.places;
  out["calculation_version"] = invoice.calculation_version;
  out["position"] = invoice.position;
  out["closed_at"] = text_or_null(invoice.closed_at);
  out["closed_by"] = text_or_null(invoice.closed_by);
  out["total"] = invoice.total().text(invoice.places);
  out["number"] = invoice.number == 0 ? json() : json(invoice.number);
  out["discount_percent"] = invoice.discount_percent.text();
  out["first_day"] = absl::FormatCivilTime(invoice.first_day());
  out["last_day"] = absl::FormatCivilTime(invoice.last_day());
  out["anchor_day"] = invoice.anchor_day;
  out["included"] = invoice.included.text(invoice.places);
  out["lines"] = out["credits"] = json::array();
  for (const CreditBalance& credit : invoice.credits) {
    json& added = out["credits"].emplace_back();
    added["name"] = credit.name;
    added["amount"] = credit.amount.text(invoice.places);
    added["left"] = credit.left.text(invoice.places);
    if (credit.expires != absl::InfiniteFuture()) added["expires_at"] = to_text(credit.expires);
    if (credit.from != absl::InfinitePast()) added["from"] = to_text(credit.from);
  }
  for (const Line& line : invoice.lines) {
    json& added = out["lines"].emplace_back(line_document(line, invoice.places));
    added["number"] = out["lines"].size();
  }
  out["daily"] = invoice.daily;
  return out;
}

Invoice invoice_in(const json& document) {
  Invoice invoice{.tenant = text_in(document, "tenant"),
                  .period = parse_period(text_in(document, "period")).value(),
                  .time_zone = text_in(document, "time_zone"),
                  .issuer = text_in(document, "issuer"),
                  .currency = text_in(document, "currency"),
                  .places = document.at("currency_places").get<int>(),
                  .calculation_version = document.at("calculation_version").get<int>(),
                  .position = document.at("position").get<Position>(),
                  .closed_at = text_in(document, "closed_at"),
                  .closed_by = text_in(document, "closed_by")};
  for (const json& line : document.at("lines")) invoice.lines.push_back(line_in(line, invoice.period));
  if (const auto number = document.find("number"); number != document.end() && !number->is_null())
    invoice.number = number->get<std::int64_t>();
  invoice.anchor_day = document.value("anchor_day", 1);
  invoice.included = Decimal::of(document.value("included", "0"));
  invoice.discount_percent = Decimal::of(document.value("discount_percent", "0"));
  for (const json& credit : document.value("credits", json::array())) {
    invoice.credits.push_back(
        {text_in(credit, "name"), decimal_in(credit, "amount"), decimal_in(credit, "left"),
         parse_timestamp(credit.value("expires_at", "")).value_or(absl::InfiniteFuture()),
         parse_timestamp(credit.value("from", "")).value_or(absl::InfinitePast())});
  }
  document.at("daily").get_to(invoice.daily);
  return invoice;
}

}  // namespace allot::billing
