#include "billing/invoice/reports.hpp"

#include <absl/strings/escaping.h>
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include <algorithm>

#include "billing/facts/refused.hpp"
#include "billing/invoice/explanation.hpp"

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

json fact_document(const FactRecord& record, std::uint32_t index) {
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
  RatingTerms terms;

  bool has(TenantUsage& usage, const FactRecord& record, const Fact& fact) const {
    return is_of_its_time(usage, record, fact) &&
           (line->calculation_version == 1 ||
            line->dimensions ==
                (fact.dimensions.empty()
                     ? Dimensions()
                     : line_dimensions(usage, terms, line->series, fact.dimensions, usage.time_of(fact))));
  }
  bool is_of_its_time(TenantUsage& usage, const FactRecord& record, const Fact& fact) const {
    if (record.position <= after || fact.hour.period() != line->period || !line->series.measures(fact))
      return false;
    if (line->calculation_version == 1) return line->series.has(fact);
    const absl::Time hour = fact.hour.start();
    if (hour + absl::Hours(1) <= line->from || line->until <= hour) return false;
    if (line->from <= hour && hour + absl::Hours(1) <= line->until) return true;
    const absl::Time time = usage.time_of(fact);
    return line->from <= time && time < line->until;
  }
};

void add_facts_page(TenantAccount& account, const Invoice& invoice, const std::vector<LineReach>& reaches,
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
    const FactRecord& record = account.projection().read(account.tenant(), row.number(0));
    for (std::uint32_t i = 0; i < record.facts.size(); ++i) {
      const FactRef ref{record.position, i};
      const Fact& fact = record.facts[i];
      if (ref < from ||
          std::ranges::none_of(
              reaches, [&](const LineReach& reach) { return reach.has(account.usage(), record, fact); }))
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

json usage_report(TenantAccount& account, const UsageQuery& query) {
  if (query.bucket != "month" && query.bucket != "day" && query.bucket != "hour") {
    throw BillingError("invalid", "a bucket is hour, day or month");
  }
  const auto key_of = [&](const Series& series, LocalHour hour, std::string_view dimensions) {
    return std::tuple(series.of_any_version(),
                      query.bucket == "hour"  ? hour.text()
                      : query.bucket == "day" ? absl::FormatCivilTime(absl::CivilDay(hour.civil()))
                                              : to_text(query.period),
                      chosen_dimensions(dimensions, query.group_by));
  };
  using Measures = std::map<std::tuple<Series, std::string, std::string>, Measure>;
  Measures measures;
  account.usage().each_row(query.period, [&](const UsageRow& row) {
    if (!query.meter.empty() && row.series.meter != query.meter) return;
    measures[key_of(row.series, row.hour, row.dimensions)].add(row.value, row.tally);
    if (measures.size() > kMaxUsageRows) {
      throw BillingError(
          "invalid", fmt::format("that is over the limit of {} rows; ask for one meter, a wider bucket or "
                                 "fewer dimensions",
                                 kMaxUsageRows));
    }
  });
  // For a closed period, the rows that have late usage, with that taken out again.
  Measures as_closed;
  const auto take_out = [&](const Measures::key_type& key, const VersionShare& share) {
    const auto now = measures.find(key);
    if (now == measures.end()) return;
    as_closed.insert(*now).first->second.add(share.value, {-share.tally.facts, -share.tally.weight});
  };
  const bool closed = account.is_closed(query.period);
  if (closed) {
    account.usage().each_fact(query.period, account.closings().at(query.period).seen, [&](const Fact& fact) {
      const auto key = key_of(Series::of(fact), fact.hour, fact.dimensions);
      const VersionShares shares = shares_of(fact);
      take_out(key, shares.added);
      if (shares.withdrawn) take_out(key, *shares.withdrawn);
    });
    for (const PendingUsage& pending : account.usage().pending()) {
      if (pending.hour.period() == query.period)
        take_out(key_of(pending.series, pending.hour, pending.dimensions), {"", {1, pending.quantity}});
    }
  }
  json rows = json::array();
  for (const auto& [key, now] : measures) {
    const auto& [series, start, dimensions] = key;
    const Measure& shown = as_closed.contains(key) ? as_closed.at(key) : now;
    const Decimal quantity = shown.quantity(series.aggregation);
    json& row = rows.emplace_back();
    row["meter"] = series.meter;
    row["unit"] = series.unit;
    row["aggregation"] = series.aggregation;
    row["start"] = start;
    row["dimensions"] = object_in(dimensions);
    row["facts"] = shown.tally().facts;
    row["quantity"] = quantity.text();
    if (!closed) continue;
    row["late_facts"] = now.tally().facts - shown.tally().facts;
    row["late_quantity"] = (now.quantity(series.aggregation) - quantity).text();
  }
  return rows;
}

json explain_line(TenantAccount& account, Period period, std::size_t line_number, FactRef from) {
  json document = account.document(period);
  const Invoice invoice = invoice_in(document);
  if (line_number < 1 || line_number > invoice.lines.size()) {
    throw BillingError(
        "invalid", fmt::format("there is no line {}: the invoice has {}", line_number, invoice.lines.size()));
  }
  const Line& asked = invoice.lines[line_number - 1];
  std::vector<LineReach> reaches;
  for (const Line& line : invoice.lines) {
    if (line.has_facts() && (&line == &asked || (!asked.has_facts() && !asked.plan))) {
      reaches.push_back({&line, account.billed_through(line, period), account.terms_of(line.period)});
    }
  }
  json out;
  for (const char* name : {"tenant", "period", "state", "currency", "calculation_version"})
    out[name] = document[name];
  out["line"] = document["lines"][line_number - 1];
  out["explanation"] = explanation_of(invoice, asked);
  const auto is_behind_it = [&](const PendingUsage& usage) {
    return usage.hour.period() == asked.period && usage.series.meter == asked.series.meter;
  };
  if (!account.is_closed(period) && std::ranges::any_of(account.usage().pending(), is_behind_it))
    out["explanation"].push_back(
        "Other hosts' latest calls count here, and become facts at their next roll-up.");
  out["next"] = nullptr;
  add_facts_page(account, invoice, reaches, from, out);
  return out;
}

json adjustment_ledger(TenantAccount& account) {
  json entries = json::array();
  for (const Period period : account.periods()) {
    json document = account.document(period);
    for (json& line : document["lines"]) {
      if (!line.contains("period") || line["period"] == document["period"]) continue;
      line["invoice"] = document["period"];
      line["state"] = document["state"];
      entries.push_back(std::move(line));
    }
  }
  return entries;
}

void add_invoice_rows(TenantAccount& account, std::optional<Period> only, json& rows) {
  for (const Period period : account.periods()) {
    if (only.value_or(period) != period) continue;
    json& row = rows.emplace_back();
    row["tenant"] = account.tenant();
    row["period"] = to_text(period);
    if (account.is_closed(period)) {
      const Closing& closing = account.closings().at(period);
      row["state"] = "final";
      row["number"] = closing.number == 0 ? json() : json(closing.number);
      row["currency"] = closing.currency;
      row["total"] = closing.total;
      row["closed_at"] = closing.closed_at;
      continue;
    }
    const Invoice draft = account.draft(period);
    row["state"] = "provisional";
    row["number"] = row["closed_at"] = nullptr;
    row["currency"] = draft.currency;
    row["total"] = draft.total().text(draft.places);
    if (std::ranges::any_of(draft.lines, &Line::unpriced)) row["unpriced"] = true;
  }
}

}  // namespace allot::billing
