#include <absl/strings/str_replace.h>
#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "billing/invoice/explanation.hpp"
#include "billing/invoice/export.hpp"

namespace allot::billing {
namespace {

constexpr std::string_view kInvoiceStyle = R"(
body{font:14px/1.45 system-ui,sans-serif;color:#1c2430;max-width:860px;margin:40px auto;padding:0 24px}
header{display:flex;justify-content:space-between;align-items:baseline;gap:24px}
h1{font-size:28px;margin:0}h2{font-size:16px;margin:32px 0 8px;break-after:avoid}
.state{border:1.5px solid;border-radius:4px;padding:2px 10px;font-weight:600}
.final{color:#17663a}.provisional{color:#8a5300}
dl{display:grid;grid-template-columns:max-content 1fr;gap:2px 20px;margin:20px 0 28px}
dt,small,footer{color:#586273}dd{margin:0}dd,td,figcaption{overflow-wrap:anywhere}
table{width:100%;border-collapse:collapse}tr,figure{break-inside:avoid}small{display:block}
th,td{text-align:left;vertical-align:top;padding:7px 8px;border-bottom:1px solid #d9dee6}
thead th{border-bottom:2px solid #1c2430}
.n{text-align:right;white-space:nowrap;font-variant-numeric:tabular-nums}
.total>*{font-size:17px;font-weight:700;border:0;border-top:2px solid #1c2430}
.charts{display:grid;grid-template-columns:repeat(auto-fit,minmax(300px,1fr));gap:20px 28px}
figure{margin:0;max-width:520px}figcaption{font-size:12px;font-weight:600}
svg{width:100%}rect{fill:#2f6bbf}line{stroke:#c3cad6}text{font-size:10px;fill:#586273}
footer{margin-top:32px;font-size:12px}
@page{margin:16mm}@media print{body{margin:0;padding:0;font-size:12px}}
)";

std::string escape_html(std::string_view text) {
  return absl::StrReplaceAll(
      {text.data(), text.size()},
      {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}});
}

std::string calculation_note(const Invoice& invoice, const Line& line) {
  std::string note;
  for (const std::string& sentence : explanation_of(invoice, line, "\u00d7"))
    note += "<small>" + escape_html(sentence) + "</small>";
  return note;
}

std::string credits_left(const Invoice& invoice) {
  std::string out;
  for (const CreditBalance& credit : invoice.credits) {
    out += fmt::format("<dt><bdi>{}</bdi><dd>{} of {} {}", escape_html(credit.name),
                       grouped(credit.left.text(invoice.places)), grouped(credit.amount.text(invoice.places)),
                       escape_html(invoice.currency));
  }
  return out.empty() ? "" : "<h2>Credit left after this invoice</h2><dl>" + out + "</dl>";
}

std::string lines_table(const Invoice& invoice) {
  const std::string currency = escape_html(invoice.currency);
  std::string out = fmt::format(
      R"(<table><thead><tr><th>#<th>Description<th class="n">Quantity<th>Unit<th class="n">Amount ({})<tbody>)",
      currency);
  int number = 0;
  for (const Line& line : invoice.lines) {
    out += fmt::format(R"(<tr><td class="n">{}<td>{}{}<td class="n">{}<td>{}<td class="n">{})"
                       "\n",
                       ++number, escape_html(line.description), calculation_note(invoice, line),
                       line.has_facts() ? grouped((line.after.quantity - line.before.quantity).text()) : "",
                       escape_html(line.series.unit),
                       line.unpriced ? "unpriced" : grouped(line.amount.text(invoice.places)));
  }
  return out + fmt::format(R"(<tr class="total"><th colspan="4">{}<td class="n">{} {}</table>)",
                           invoice.total().sign() < 0 ? "Total, to your credit" : "Total",
                           grouped(invoice.total().text(invoice.places)), currency);
}

std::string chart(const DailyUsage& usage, absl::CivilDay first_day) {
  constexpr double kWidth = 400, kTop = 16, kBase = 106;
  Decimal peak;
  for (const std::string& quantity : usage.quantities) peak = std::max(peak, Decimal::of(quantity));
  std::string out = fmt::format(
      R"(<figure><figcaption>{0}</figcaption><svg viewBox="0 0 {1} 122" role="img" aria-label="Daily usage of {0}">)"
      R"(<text y="11">{2} {3}</text><line x2="{1}" y1="{4}" y2="{4}" stroke-dasharray="3"/>)"
      R"(<line x2="{1}" y1="{5}" y2="{5}"/>)",
      escape_html(usage.label), kWidth, grouped(peak.text()), escape_html(usage.unit), kTop, kBase);
  const double slot = kWidth / static_cast<double>(usage.quantities.size());
  int index = 0;
  for (const std::string& quantity : usage.quantities) {
    const absl::CivilDay day = first_day + index;
    const double left = slot * index++;
    if (index == 1 || index % 5 == 0) {
      out += fmt::format(R"(<text x="{:.1f}" y="119" text-anchor="middle">{}</text>)", left + slot / 2,
                         day.day());
    }
    const double value = Decimal::of(quantity).approximate();
    if (value <= 0) continue;
    const double height = std::max(1.0, (kBase - kTop) * value / peak.approximate());
    out += fmt::format(
        R"(<rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}"><title>{}: {}</title></rect>)",
        left + 1, kBase - height, slot - 2, height, absl::FormatCivilTime(day), grouped(quantity));
  }
  return out + "</svg></figure>\n";
}

}  // namespace

std::string invoice_html(const Invoice& invoice, std::string_view as_of) {
  const bool is_final = !invoice.closed_at.empty();
  std::string out = fmt::format(
      R"(<!DOCTYPE html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">)"
      R"(<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">)"
      R"(<title>Invoice {0} for {1}</title><style>{2}</style><header><h1>Invoice {0}</h1>)"
      R"(<span class="state {3}">{4}</span></header><dl>{11}{5}<dt>Billed to<dd><bdi>{1}</bdi>)"
      R"(<dt>Period<dd>{6} to {7}, {8}<dt>{9}<dd>{10}</dl>)",
      to_text(invoice.period), escape_html(invoice.tenant), kInvoiceStyle, is_final ? "final" : "provisional",
      is_final ? "Final" : "Provisional",
      invoice.issuer.empty() ? "" : "<dt>From<dd>" + escape_html(invoice.issuer),
      absl::FormatCivilTime(invoice.first_day()), absl::FormatCivilTime(invoice.last_day()),
      escape_html(invoice.time_zone), is_final ? "Closed" : "As of",
      escape_html(is_final ? invoice.closed_at : as_of),
      invoice.number == 0 ? "" : fmt::format("<dt>Number<dd>{}", invoice.number));
  out += lines_table(invoice) + credits_left(invoice);
  if (!invoice.daily.empty()) {
    std::set<Series> used;  // version 1 charted each price on its own
    for (const Line& line : invoice.lines) {
      if (line.kind == kUsageLine)
        used.insert(invoice.calculation_version == 1 ? line.series : line.series.of_any_version());
    }
    out += fmt::format(R"(<h2>Usage by day{}</h2><div class="charts">)",
                       invoice.daily.size() < used.size() ? ", for the largest lines" : "");
    for (const DailyUsage& usage : invoice.daily) out += chart(usage, invoice.first_day());
    out += "</div>";
  }
  return out + fmt::format("<footer>{} Calculation version {}, ledger position {}.</footer></html>\n",
                           is_final
                               ? "This invoice will not change. Late usage and corrections go on a later one."
                               : "This is not yet a bill: its amounts may change until the period is closed.",
                           invoice.calculation_version, invoice.position);
}

}  // namespace allot::billing
