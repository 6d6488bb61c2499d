#include "ledger/billing/reports.hpp"

#include <absl/strings/escaping.h>
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include <algorithm>

#include "ledger/billing/refused.hpp"

namespace allot::billing {
namespace {

using nlohmann::json;

constexpr std::size_t kMaxPageDetailBytes = std::size_t{1} << 20;

json object_in(std::string_view text) { return text.empty() ? json::object() : json::parse(text); }

std::string chosen_dimensions(std::string_view stored, const std::vector<std::string>& names) {
  if (names.empty()) return {};
  json all = object_in(stored);
  json chosen;
  for (const std::string& name : names) chosen[name] = all[name];
  return chosen.dump();
}

json fact_document(const Record& record, std::uint32_t index) {
  const Fact& fact = record.facts[index];
  json out;
  const auto put = [&](const char* name, std::string_view text) {
    out[name] = text.empty() ? json() : json(text);
  };
  put("fact", FactRef{record.position, index}.text());
  put("tenant", record.tenant);
  put("source", fact.source);
  put("id", fact.id);
  put("meter", fact.meter);
  put("time", to_text(absl::FromUnixNanos(fact.time_ns)));
  put("received_at", to_text(absl::FromUnixMillis(record.received_ms)));
  put("period", to_text(fact.hour.period()));
  put("quantity", fact.quantity);
  put("unit", fact.unit);
  put("schema_version", fact.schema_version);
  put("meter_version", fact.meter_version);
  put("price_version", fact.price_version);
  put("corrects", fact.corrects);
  put("reason", fact.reason);
  put("actor", fact.actor);
  put("digest", absl::BytesToHexString({fact.digest.data(), fact.digest.size()}));
  out["dimensions"] = object_in(fact.dimensions);
  out["details"] = object_in(fact.details);
  return out;
}

// The facts of one line lie after this position, and up to the invoice's.
struct LineReach {
  const Line* line;
  Position after;

  bool has(const Record& record, const Fact& fact) const {
    return record.position > after && line->series.has(fact) && fact.hour.period() == line->period;
  }
};

void add_facts_page(Account& account, const Invoice& invoice, const std::vector<LineReach>& reaches,
                    FactRef from, json& out) {
  Period first = invoice.period;
  for (const LineReach& reach : reaches) first = std::min(first, reach.line->period);
  Rows row = account.projection().db().query(
      "SELECT DISTINCT position FROM records WHERE tenant = ? AND period BETWEEN ? AND ? AND position "
      "BETWEEN ? AND ? "
      "ORDER BY position",
      account.tenant(), to_text(first), to_text(invoice.period), static_cast<std::int64_t>(from.position),
      static_cast<std::int64_t>(invoice.position));
  json& facts = out["facts"] = json::array();
  std::size_t bytes = 0;
  while (row.next()) {
    const Record& record = account.projection().read(account.tenant(), row.number(0));
    for (std::uint32_t i = 0; i < record.facts.size(); ++i) {
      const FactRef ref{record.position, i};
      const Fact& fact = record.facts[i];
      if (ref < from ||
          std::ranges::none_of(reaches, [&](const LineReach& reach) { return reach.has(record, fact); }))
        continue;
      if (facts.size() == kMaxFactsPerPage || bytes > kMaxPageDetailBytes) {
        out["next"] = ref.text();
        return;
      }
      bytes += fact.details.size();
      facts.push_back(fact_document(record, i));
    }
  }
}

}  // namespace

json usage_report(Account& account, const UsageQuery& query) {
  if (query.bucket != "month" && query.bucket != "day" && query.bucket != "hour") {
    throw Refused("invalid", "a bucket is hour, day or month");
  }
  std::map<std::tuple<Series, std::string, std::string>, Measure> measures;
  account.projection().each_usage(account.tenant(), query.period, [&](const Projection::UsageRow& row) {
    if (!query.meter.empty() && row.series.meter != query.meter) return;
    std::string start = query.bucket == "hour"  ? row.hour.text()
                        : query.bucket == "day" ? absl::FormatCivilTime(absl::CivilDay(row.hour.civil()))
                                                : to_text(query.period);
    measures[{Series{row.series.meter, "", row.series.unit, row.series.aggregation}, std::move(start),
              chosen_dimensions(row.dimensions, query.group_by)}]
        .add(row.value, row.tally);
    if (measures.size() > kMaxUsageRows) {
      throw Refused("invalid",
                    fmt::format("that is over the limit of {} rows; ask for one meter, a wider bucket or "
                                "fewer dimensions",
                                kMaxUsageRows));
    }
  });
  json rows = json::array();
  for (const auto& [key, measure] : measures) {
    const auto& [series, start, dimensions] = key;
    json& row = rows.emplace_back();
    row["meter"] = series.meter;
    row["unit"] = series.unit;
    row["aggregation"] = series.aggregation;
    row["start"] = start;
    row["dimensions"] = object_in(dimensions);
    row["facts"] = measure.tally().facts;
    row["quantity"] = measure.quantity(series.aggregation).text();
  }
  return rows;
}

json explain_line(Account& account, Period period, std::size_t line_number, FactRef from) {
  json document = account.document(period);
  const Invoice invoice = invoice_in(document);
  if (line_number < 1 || line_number > invoice.lines.size()) {
    throw Refused("invalid",
                  fmt::format("there is no line {}: the invoice has {}", line_number, invoice.lines.size()));
  }
  const Line& asked = invoice.lines[line_number - 1];
  std::vector<LineReach> reaches;
  for (const Line& line : invoice.lines) {
    if (line.has_facts() && (&line == &asked || !asked.has_facts())) {
      reaches.push_back({&line, account.billed_through(line, period)});
    }
  }
  json out;
  for (const char* name : {"tenant", "period", "state", "currency", "calculation_version"})
    out[name] = document[name];
  out["line"] = document["lines"][line_number - 1];
  out["next"] = nullptr;
  add_facts_page(account, invoice, reaches, from, out);
  return out;
}

json adjustment_ledger(Account& account) {
  json entries = json::array();
  for (const Period period : account.periods()) {
    json document = account.document(period);
    for (json& line : document["lines"]) {
      if (line["kind"].get<std::string>() != kAdjustmentLine) continue;
      line["invoice"] = document["period"];
      line["state"] = document["state"];
      entries.push_back(std::move(line));
    }
  }
  return entries;
}

json invoice_list(Account& account) {
  json entries = json::array();
  for (const Period period : account.periods()) {
    json document = account.document(period);
    json& entry = entries.emplace_back();
    for (const char* name : {"tenant", "period", "state", "currency", "total", "closed_at"})
      entry[name] = document[name];
  }
  return entries;
}

}  // namespace allot::billing
