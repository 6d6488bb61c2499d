#include "billing/invoice/account.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include <set>

#include "billing/facts/refused.hpp"
#include "billing/invoice/audit.hpp"

namespace allot::billing {
namespace {

constexpr std::size_t kChartedMeters = 6;

void check_priced(const Invoice& invoice) {
  for (const Line& line : invoice.lines) {
    if (!line.unpriced) continue;
    if (line.plan) {
      throw BillingError("not_ready",
                         fmt::format("the config lacks the plan \"{}\", which the tenant had in {}",
                                     line.plan->plan, to_text(line.period)));
    }
    throw BillingError(
        "not_ready",
        fmt::format("meter \"{}\" has unpriced usage in {}{}; add a [[price]] that covers it, or set "
                    "free = true in its [[meter]]",
                    line.series.meter, to_text(line.period),
                    line.until == absl::InfiniteFuture() ? "" : " before " + to_text(line.until)));
  }
}

}  // namespace

bool TenantAccount::is_known() {
  return record_ || !usage_.periods().empty() || !closings().empty() ||
         catalog_.contracts.contains(tenant()) || std::ranges::any_of(catalog_.meters, [&](const auto& each) {
           return each.second.prices.contains(tenant());
         });
}

absl::Time TenantAccount::watermark() {
  absl::Time latest = absl::InfinitePast();
  absl::Time heard = absl::InfinitePast();
  if (Rows row =
          projection().db().query("SELECT latest_ns, received_ms FROM tenants WHERE tenant = ?", tenant());
      row.next()) {
    latest = absl::FromUnixNanos(row.number(0));
    heard = absl::FromUnixMillis(row.number(1));
  }
  for (const PendingUsage& pending : usage_.pending()) {
    latest = std::max(latest, absl::FromUnixNanos(pending.times.last_ns));
    heard = std::max(heard, absl::FromUnixNanos(pending.times.last_ns));
  }
  // Silence after `complete_through_` may be a host's, and not the tenant's.
  const absl::Time known = std::min(now_, complete_through_);
  const bool idle = known - heard >= catalog_.idle_after;
  // An event may be dated ahead of the clock, but no period ends before its time.
  return std::min(std::min(idle ? known : latest, complete_through_) - catalog_.lateness, now_);
}

const std::map<Period, Closing>& TenantAccount::closings() {
  if (closings_) return *closings_;
  std::map<Period, Closing> found;
  Rows row = projection().db().query(
      "SELECT period, position, seen, calculation_version, has_credits, number, total, currency, closed_at "
      "FROM invoices WHERE tenant = ?",
      tenant());
  while (row.next()) {
    found[parse_period(row.text(0)).value()] = {static_cast<Position>(row.number(1)),
                                                static_cast<Position>(row.number(2)),
                                                static_cast<int>(row.number(3)),
                                                row.number(4) != 0,
                                                row.number(5),
                                                std::string(row.text(6)),
                                                std::string(row.text(7)),
                                                std::string(row.text(8))};
  }
  return closings_.emplace(std::move(found));
}

nlohmann::json TenantAccount::document(Period period) {
  if (!is_closed(period)) return document_of(invoice(period));
  return nlohmann::json::parse(projection().read(tenant(), closings().at(period).position).json);
}

const Invoice& TenantAccount::final_invoice(Period period) {
  const auto found = final_invoices_.find(period);
  if (found != final_invoices_.end()) return found->second;
  return final_invoices_.emplace(period, invoice_in(document(period))).first->second;
}

Invoice TenantAccount::invoice(Period period) {
  if (is_closed(period)) return final_invoice(period);
  Invoice invoice = draft(period);
  invoice.time_zone = calendar_.zone.name();
  invoice.issuer = catalog_.issuer;
  invoice.position = projection().db().number("SELECT position FROM tenants WHERE tenant = ?", tenant());
  invoice.daily = daily_usage(invoice);
  return invoice;
}

std::vector<DailyUsage> TenantAccount::daily_usage(const Invoice& invoice) {
  std::map<Series, Decimal> amounts;
  for (const Line& line : invoice.lines) {
    if (line.kind == kUsageLine) amounts[line.series.of_any_version()] += line.amount;
  }
  std::vector<std::pair<Decimal, Series>> dearest;
  dearest.reserve(amounts.size());
  for (const auto& [series, amount] : amounts) dearest.emplace_back(-amount, series);
  std::ranges::sort(dearest);
  dearest.resize(std::min(dearest.size(), kChartedMeters));

  std::map<Series, std::vector<Measure>> days;
  for (const auto& [amount, series] : dearest)
    days[series].resize(invoice.last_day() - invoice.first_day() + 1);
  usage_.each_row(invoice.period, [&](const UsageRow& row) {
    const auto found = days.find(row.series.of_any_version());
    const absl::CivilDay day(row.hour.civil());
    if (found != days.end()) found->second.at(day - invoice.first_day()).add(row.value, row.tally);
  });
  std::vector<DailyUsage> daily;
  for (const auto& [amount, series] : dearest) {
    DailyUsage& usage = daily.emplace_back(DailyUsage{series.meter, series.unit});
    for (const Measure& day : days[series])
      usage.quantities.push_back(day.quantity(series.aggregation).text());
  }
  return daily;
}

Invoice TenantAccount::checked_draft(Period period, absl::Time watermark) {
  if (watermark < end_of(period)) {
    throw BillingError("not_ready",
                       fmt::format("{} ends at {}, but the tenant's watermark is at {}", to_text(period),
                                   to_text(end_of(period)), to_text(watermark)));
  }
  // It is the rows that are checked against the facts.
  projection().forget_totals(tenant());
  Invoice checked = invoice(period);
  std::set<Period> billed{period};
  for (const Line& line : checked.lines) {
    if (line.has_facts()) billed.insert(line.period);
  }
  for (const Period each : billed) {
    if (const auto mismatch = find_mismatch(projection(), tenant(), each)) {
      throw BillingError(
          "corrupt", *mismatch + ". Nothing was closed; `allot billing rebuild` makes the projection again");
    }
  }
  check_priced(checked);
  return checked;
}

void TenantAccount::close(Period period, std::string_view actor) {
  prepare_to_close(projection());
  closings_.reset();
  if (is_closed(period)) return;
  std::vector<Invoice> drafts{checked_draft(period, watermark())};
  closings_.reset();
  store_final(projection(), drafts, actor, now_);
}

std::vector<Period> TenantAccount::periods() {
  const std::vector<Period> used = usage_.periods();
  std::set<Period> found(used.begin(), used.end());
  std::ranges::copy(periods_with_fees(), std::inserter(found, found.end()));
  for (const auto& [period, closing] : closings()) {
    found.insert(period);
    const Period next = period + 1;
    if (!is_closed(next) && !found.contains(next) && !draft(next).lines.empty()) found.insert(next);
  }
  return {found.begin(), found.end()};
}

// The periods from that one up to `next` are those whose adjustments come to `next`.
Period TenantAccount::first_of_closed_run(Period next) {
  while (is_closed(next - 1)) --next;
  return next;
}

Period TenantAccount::first_open_after(Period period) {
  while (is_closed(period + 1)) ++period;
  return period + 1;
}

// Whichever of those invoices was closed last had all the others in its run, and so billed all it could see.
Position TenantAccount::billed_through(const Line& line, Period invoice_period) {
  Position through = 0;
  for (Period period = line.period; period < invoice_period; ++period)
    through = std::max(through, closings().at(period).seen);
  return through;
}

void prepare_to_close(Projection& projection) {
  projection.fact_log().repair();
  projection.catch_up();
}

void store_final(Projection& projection, std::vector<Invoice>& drafts, std::string_view actor,
                 absl::Time now) {
  if (drafts.empty()) return;
  std::int64_t number = projection.db().number("SELECT invoice_number FROM progress");
  std::vector<std::string> records;
  for (Invoice& invoice : drafts) {
    invoice.number = ++number;
    invoice.closed_at = to_text(absl::FromUnixMillis(absl::ToUnixMillis(now)));
    invoice.closed_by = actor;
    records.push_back(encode_note(RecordKind::closing, invoice.tenant, document_of(invoice).dump()));
  }
  projection.fact_log().append(records, now);
  projection.catch_up();
}

std::vector<std::string> list_tenants(Projection& projection, std::string_view after, std::int64_t limit) {
  std::vector<std::string> tenants;
  Rows row = projection.db().query("SELECT tenant FROM tenants WHERE tenant > ? ORDER BY tenant LIMIT ?",
                                   after, limit);
  while (row.next()) tenants.emplace_back(row.text(0));
  return tenants;
}

}  // namespace allot::billing
