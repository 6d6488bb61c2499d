#include "billing/store/tenant_usage.hpp"

#include <set>

namespace allot::billing {

Calendar TenantUsage::sort_by(Calendar calendar) {
  calendar.anchor_day = projection_.set_anchor_day(tenant_, calendar.anchor_day);
  for (PendingUsage& usage : pending_) usage.hour.anchor_day = calendar.anchor_day;
  return calendar;
}

void TenantUsage::each_row(Period period, RowVisitor visit) const {
  projection_.each_usage(tenant_, period, visit);
  each_pending(period, visit);
}

void TenantUsage::each_total(Period period, absl::Time cut, RowVisitor visit) const {
  projection_.each_total(tenant_, period, cut, visit);
  each_pending(period, visit);
}

void TenantUsage::each_pending(Period period, RowVisitor visit) const {
  for (const PendingUsage& usage : pending_) {
    if (usage.hour.period() == period)
      visit({usage.series,
             usage.hour,
             usage.dimensions,
             "",
             {1, usage.quantity},
             usage.times,
             usage.charged.units});
  }
}

void TenantUsage::each_fact(Period period, Position after,
                            const std::function<void(const Fact&)>& visit) const {
  // A list and a record of its own, so that this may be called while another is being read.
  std::vector<Position> positions;
  for (Rows row = projection_.db().query(
           "SELECT position FROM records WHERE tenant = ? AND period = ? AND position > ?", tenant_,
           to_text(period), static_cast<std::int64_t>(after));
       row.next();) {
    positions.push_back(row.number(0));
  }
  FactRecord record;
  for (const Position position : positions) {
    projection_.read(tenant_, position, record);
    for (const Fact& fact : record.facts) {
      if (fact.hour.period() == period) visit(fact);
    }
  }
}

std::vector<Period> TenantUsage::periods() const {
  std::set<Period> found;
  for (std::string after;;) {
    Rows row = projection_.db().query(
        "SELECT period FROM records WHERE tenant = ? AND period > ? ORDER BY period LIMIT 1", tenant_, after);
    if (!row.next()) break;
    after = row.text(0);
    found.insert(parse_period(after).value());
  }
  for (const PendingUsage& usage : pending_) found.insert(usage.hour.period());
  return {found.begin(), found.end()};
}

Position TenantUsage::last_record_in(Period period) const {
  for (const PendingUsage& usage : pending_) {
    if (usage.hour.period() == period) return kPresent;
  }
  return projection_.db().number("SELECT max(position) FROM records WHERE tenant = ? AND period = ?", tenant_,
                                 to_text(period));
}

absl::Time TenantUsage::time_of(const Fact& fact) {
  if (fact.corrects.empty()) return absl::FromUnixNanos(fact.time_ns);
  if (!originals_.contains(fact.hour)) {
    TimesByIdentity times;
    each_fact(fact.hour.period(), 0, [&](const Fact& other) {
      if (other.hour == fact.hour && other.corrects.empty())
        times[{std::string(other.source), std::string(other.id)}] = other.time_ns;
    });
    originals_[fact.hour] = std::move(times);
  }
  const TimesByIdentity& times = originals_[fact.hour];
  const auto original = times.find({std::string(fact.source), std::string(fact.corrects)});
  return original == times.end() ? fact.hour.start() : absl::FromUnixNanos(original->second);
}

}  // namespace allot::billing
