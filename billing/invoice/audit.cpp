#include "billing/invoice/audit.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include <limits>
#include <map>
#include <set>

#include "billing/store/invoice.hpp"

namespace allot::billing {
namespace {

using HourlyMeasures = std::map<Series, std::map<LocalHour, Measure>>;

HourlyMeasures measure_raw_facts(Projection& projection, std::string_view tenant, Period period) {
  HourlyMeasures measures;
  auto series = measures.end();
  Rows row = projection.db().query("SELECT position FROM records WHERE tenant = ? AND period = ?", tenant,
                                   to_text(period));
  while (row.next()) {
    for (const Fact& fact : projection.read(tenant, row.number(0)).facts) {
      if (fact.hour.period() != period) continue;
      if (series == measures.end() || !series->first.has(fact))
        series = measures.try_emplace(Series::of(fact)).first;
      Measure& measure = series->second[fact.hour];
      const VersionShares shares = shares_of(fact);
      measure.add(shares.added.value, shares.added.tally);
      if (shares.withdrawn) measure.add(shares.withdrawn->value, shares.withdrawn->tally);
    }
  }
  return measures;
}

// Follows a whole log, to check each record against those before it.
class FactsAuditor {
 public:
  FactsAuditor(const std::string& directory, const Keys& keys)
      : directory_(directory), lookup_(directory, keys) {}

  void check_facts(const FactRecord& record) {
    std::set<std::pair<std::string_view, std::string_view>> here;
    for (const Fact& fact : record.facts) {
      if (!here.emplace(fact.source, fact.id).second || seen_before(record.tenant, fact)) {
        fail(record, fmt::format("id \"{}\" from \"{}\" is there twice", fact.id, fact.source));
      }
      auto& history = counts_[{std::string(record.tenant), Series::of(fact).of_any_version()}]
                             [absl::CivilDay(fact.hour.civil())];
      if (history.empty() || history.back().first != record.position) {
        history.emplace_back(record.position, history.empty() ? 0 : history.back().second);
      }
      ++history.back().second;
    }
    index_.add(record.position, hasher_.of_facts(record.tenant, record.facts));
  }

  void check_closing(const FactRecord& record) {
    const Invoice invoice = invoice_in(nlohmann::json::parse(record.json));
    if (!closed_.emplace(invoice.tenant, invoice.period).second) fail(record, "a period is closed twice");
    if (invoice.number != 0 && invoice.number != ++numbered_)
      fail(record, fmt::format("invoice number {} is where {} should be", invoice.number, numbered_));
    std::set<Key> touched;
    for (const Line& line : invoice.lines) {
      if (!line.has_facts()) continue;
      billed_[*touched.emplace(invoice.tenant, line.period, line.series.of_any_version()).first] +=
          line.after.facts - line.before.facts;
    }
    for (const Key& key : touched) {
      // By days, since a fact may have come before its tenant had this anchor day.
      const auto& [tenant, period, series] = key;
      const Calendar calendar{.anchor_day = invoice.anchor_day};
      std::int64_t found = 0;
      for (const auto& [day, history] : counts_[{tenant, series}]) {
        if (calendar.period_of(day) != period) continue;
        const auto later =
            std::ranges::upper_bound(history, invoice.position, {}, &History::value_type::first);
        if (later != history.begin()) found += std::prev(later)->second;
      }
      if (found == billed_[key]) continue;
      fail(record, fmt::format("the invoice of \"{}\" for {} counts {} facts of {}, but {} are there",
                               invoice.tenant, to_text(invoice.period), billed_[key], series.meter, found));
    }
  }

 private:
  using Key = std::tuple<std::string, Period, Series>;
  // How many facts there were after each record that added to them.
  using History = std::vector<std::pair<Position, std::int64_t>>;

  bool seen_before(std::string_view tenant, const Fact& fact) {
    for (const Position position : index_.candidates(hasher_.of_event(tenant, fact.source, fact.id))) {
      lookup_.read_at(position, earlier_);
      for (const Fact& other : earlier_.facts) {
        if (earlier_.tenant == tenant && other.id == fact.id && other.source == fact.source) return true;
      }
    }
    return false;
  }

  [[noreturn]] void fail(const FactRecord& record, const std::string& why) const {
    throw log::Corrupt(directory_, record.position, why);
  }

  std::string directory_;
  RecordReader lookup_;
  FactRecord earlier_;
  IdentityHasher hasher_{0};
  IdentityIndex index_;
  std::map<std::pair<std::string, Series>, std::map<absl::CivilDay, History>> counts_;
  std::map<Key, std::int64_t> billed_;
  std::int64_t numbered_ = 0;
  std::set<std::pair<std::string, Period>> closed_;
};

}  // namespace

std::optional<std::string> find_mismatch(Projection& projection, std::string_view tenant, Period period) {
  HourlyMeasures raw = measure_raw_facts(projection, tenant, period);
  HourlyMeasures projected;
  projection.each_usage(tenant, period, [&](const UsageRow& row) {
    projected[row.series][row.hour].add(row.value, row.tally);
    raw[row.series].try_emplace(row.hour);
  });
  for (const auto& [series, hours] : raw) {
    for (const auto& [hour, truth] : hours) {
      const Measure& copy = projected[series][hour];
      if (truth == copy) continue;
      return fmt::format(
          "the projection disagrees with the facts for tenant \"{}\", meter \"{}\", hour {}: the ledger "
          "has {} facts that come to {}, the projection {} that come to {}",
          tenant, series.meter, hour.text(), truth.tally().facts, truth.quantity(series.aggregation).text(),
          copy.tally().facts, copy.quantity(series.aggregation).text());
    }
  }
  return std::nullopt;
}

FactsReport verify_facts(const std::string& directory, const Keys& keys) {
  FactsReport report;
  FactsAuditor auditor(directory, keys);
  RecordReader reader(directory, keys);
  FactRecord record;
  // From the very start, so that a missing first file is noticed.
  for (reader.seek(0); reader.next(record, std::numeric_limits<Position>::max());) {
    report.facts += record.facts.size();
    report.set_aside += record.kind == RecordKind::set_aside ? 1 : 0;
    report.invoices += record.kind == RecordKind::closing ? 1 : 0;
    if (record.kind == RecordKind::facts) auditor.check_facts(record);
    if (record.kind == RecordKind::closing) auditor.check_closing(record);
  }
  return report;
}

}  // namespace allot::billing
