#include "ledger/billing/account.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include <set>

#include "ledger/billing/audit.hpp"
#include "ledger/billing/refused.hpp"

namespace allot::billing {

absl::Time Account::watermark() {
  Rows row = projection_.db().query("SELECT latest_ns, received_ms FROM tenants WHERE tenant = ?", tenant_);
  // Silence after `complete_through_` may be a host's, and not the tenant's.
  const absl::Time known = std::min(now_, complete_through_);
  const bool idle = !row.next() || known - absl::FromUnixMillis(row.number(1)) >= catalog_.idle_after;
  return std::min(idle ? known : absl::FromUnixNanos(row.number(0)), complete_through_) - catalog_.lateness;
}

Position Account::closing_of(Period period) {
  return projection_.db().number("SELECT position FROM invoices WHERE tenant = ? AND period = ?", tenant_,
                                 to_text(period));
}

Position Account::last_record_in(Period period) {
  return projection_.db().number("SELECT max(position) FROM records WHERE tenant = ? AND period = ?", tenant_,
                                 to_text(period));
}

nlohmann::json Account::document(Period period) {
  const Position closing = closing_of(period);
  return closing != 0 ? nlohmann::json::parse(projection_.read(tenant_, closing).json)
                      : document_of(draft(period));
}

Invoice Account::invoice(Period period) {
  return is_closed(period) ? invoice_in(document(period)) : draft(period);
}

void Account::close(Period period, std::string_view actor) {
  // An earlier closing whose append failed may yet be in the log.
  projection_.journal().repair();
  projection_.catch_up();
  if (is_closed(period)) return;
  if (const absl::Time mark = watermark(); mark < end_of(period)) {
    throw Refused("not_ready", fmt::format("{} ends at {}, but the tenant's watermark is at {}",
                                           to_text(period), to_text(end_of(period)), to_text(mark)));
  }
  Invoice invoice = draft(period);
  std::set<Period> billed{period};
  for (const Line& line : invoice.lines) {
    if (line.has_facts()) billed.insert(line.period);
  }
  for (const Period each : billed) {
    if (const auto mismatch = find_mismatch(projection_, tenant_, each)) {
      throw Refused("corrupt",
                    *mismatch + ". Nothing was closed; `allot billing rebuild` makes the projection again");
    }
  }
  invoice.closed_at = to_text(absl::FromUnixMillis(absl::ToUnixMillis(now_)));
  invoice.closed_by = actor;
  // The one write of a closing: a crash leaves the invoice either provisional or final.
  projection_.journal().append(encode_note(RecordKind::closing, tenant_, document_of(invoice).dump()), now_);
  projection_.catch_up();
}

std::vector<Period> Account::periods() {
  std::set<Period> found;
  for (std::string after;;) {
    Rows row = projection_.db().query(
        "SELECT period FROM records WHERE tenant = ? AND period > ? ORDER BY period LIMIT 1", tenant_, after);
    if (!row.next()) break;
    after = row.text(0);
    found.insert(parse_period(after).value());
  }
  std::set<Period> closed;
  for (Rows row = projection_.db().query("SELECT period FROM invoices WHERE tenant = ?", tenant_);
       row.next();) {
    closed.insert(parse_period(row.text(0)).value());
  }
  for (const Period period : closed) {
    found.insert(period);
    const Period next = period + 1;
    if (!closed.contains(next) && !found.contains(next) && !adjustments(next).empty()) found.insert(next);
  }
  return {found.begin(), found.end()};
}

// Oldest first. These are the invoices whose late facts come to `period`.
std::vector<Invoice> Account::closed_run_before(Period period) {
  Period first = period;
  while (is_closed(first - 1)) --first;
  std::vector<Invoice> run;
  for (; first < period; ++first) run.push_back(invoice(first));
  return run;
}

Position Account::billed_through(const Line& line, Period invoice_period) {
  Position through = 0;
  for (Period period = line.period; period < invoice_period; ++period) {
    const Invoice earlier = invoice(period);
    for (const Line& each : earlier.lines) {
      if (each.has_facts() && each.period == line.period && each.series == line.series)
        through = earlier.position;
    }
  }
  return through;
}

std::vector<std::string> list_tenants(Projection& projection) {
  std::vector<std::string> tenants;
  for (Rows row = projection.db().query("SELECT tenant FROM tenants ORDER BY tenant"); row.next();) {
    tenants.emplace_back(row.text(0));
  }
  return tenants;
}

}  // namespace allot::billing
