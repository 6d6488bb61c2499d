#include "daemon/monitor/page.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <fmt/core.h>

#include "base/text/units.hpp"
#include "daemon/admin/figures.hpp"
#include "daemon/clock/wall_clock.hpp"
#include "daemon/monitor/chart.hpp"
#include "daemon/monitor/page_style.hpp"
#include "daemon/monitor/tenant_section.hpp"

namespace allot::monitor {
namespace {

using Quotas = std::vector<const QuotaReading*>;
using text::format_amount;

constexpr std::size_t kMaxPageRows = 200;
constexpr std::size_t kChartedQuotas = 6;

std::string percent_encoded(std::string_view text) {
  std::string encoded;
  for (const unsigned char byte : text)
    encoded += absl::ascii_isalnum(byte) ? fmt::format("{:c}", byte) : fmt::format("%{:02X}", byte);
  return encoded;
}

// Relative, so that the page works under a proxy's prefix.
std::string link_to(const PageQuery& query, std::string_view html, bool current = false) {
  return fmt::format(R"(<a href="?domain={}&amp;quota={}&amp;range={}"{}>{}</a>)",
                     percent_encoded(query.domain), percent_encoded(query.quota),
                     query.range == Trace::Range::recent ? "recent" : "long",
                     current ? " aria-current=\"page\"" : "", html);
}

std::chrono::milliseconds step_of(const View& view, Trace::Range range) {
  const auto samples = static_cast<std::int64_t>(range == Trace::Range::recent ? 1 : Trace::kSamplesPerPeak);
  return view.hosted.core.config()->monitor.sample_every * samples;
}

std::string header_html(const Views& views, const View& shown, const PageQuery& query) {
  std::string trail = link_to({query.domain, "", query.range}, "Allot");
  std::string path;
  for (const absl::string_view part : absl::StrSplit(query.quota, '/', absl::SkipEmpty())) {
    path += (path.empty() ? "" : "/") + std::string(part);
    trail += " <span>/</span> " +
             link_to({query.domain, path, query.range}, "<bdi>" + html_text(std::string(part)) + "</bdi>");
  }
  std::string domains;
  for (const View& view : views) {
    const std::string& name = view.hosted.domain;
    domains += link_to({name, "", query.range}, name.empty() ? "host" : html_text(name), &view == &shown);
  }
  std::string ranges;
  for (const Trace::Range range : {Trace::Range::recent, Trace::Range::peaks}) {
    ranges += link_to({query.domain, query.quota, range},
                      text::format_duration(step_of(shown, range) * std::int64_t{Trace::kPoints}),
                      range == query.range);
  }
  return fmt::format(R"(<header><h1>{}</h1><span class="state{}">{}</span>{}<nav>{}</nav></header>)", trail,
                     shown.health == HealthCheck::Health::ready ? "" : " bad", describe(shown.health),
                     views.size() == 1 ? "" : "<nav>" + domains + "</nav>", ranges);
}

std::string alerts_html(const Json& vitals) {
  std::vector<std::string> alerts = vitals.value("alerts", std::vector<std::string>());
  if (const Json failure = vitals.value("/metering/failure"_json_pointer, Json()); failure.is_string())
    alerts.push_back("Metering has failed: " + failure.get<std::string>());
  if (vitals.value("/metering/reserves_suspended"_json_pointer, false))
    alerts.emplace_back("Metered quotas refuse, because usage is counted late.");
  if (vitals.value("/fleet/connected"_json_pointer, Json()) == false)
    alerts.emplace_back("This host is cut off from its fleet.");
  std::string html;
  for (const std::string& alert : alerts) html += R"(<p class="alert">)" + html_text(alert) + "</p>";
  return html;
}

// Those that `figures` lacks are left out.
std::string tiles_html(const Json& figures,
                       std::initializer_list<std::pair<const char*, const char*>> tiles) {
  std::string html;
  for (const auto& [pointer, title] : tiles) {
    const Json value = figures.value(Json::json_pointer(pointer), Json());
    if (!value.is_number()) continue;
    html += fmt::format("<div><dt>{}</dt><dd>{}{}</dd></div>", title,
                        format_amount(static_cast<std::uint64_t>(std::abs(value.get<double>()))),
                        std::string_view(pointer).ends_with("_ms") ? " ms" : "");
  }
  return html.empty() ? html : "<dl>" + html + "</dl>";
}

std::string charts_html(const View& view, const Quotas& fullest_first, TimeScale time) {
  const SampleHistory& history = view.history;
  Chart usage{"Usage of the fullest quotas", {}, "%"};
  for (const QuotaReading* quota : fullest_first) {
    const auto trace = history.fullness.find(quota->id);
    if (trace != history.fullness.end() && usage.lines.size() < kChartedQuotas)
      usage.lines.push_back({quota->name, &trace->second});
  }
  const Chart traffic{"All reserves", {{"granted", &history.grants}, {"refused", &history.refusals}}, "/s"};
  const Chart lag{"Lag", {{"ledger", &history.ledger_lag_ms}, {"reclaim", &history.reclaim_lag_ms}}, " ms"};
  return fmt::format(R"({}<div class="pair">{}{}</div>)", usage.lines.empty() ? "" : chart_html(usage, time),
                     chart_html(traffic, time), chart_html(lag, time));
}

std::string_view colour_of(double fullness) {
  if (fullness >= 1) return "bad";
  return fullness >= 0.8 ? "warn" : "";
}

// Rounded down, so that only a full quota shows 100.
double whole_percent(double fullness) { return std::floor(100 * fullness + 1e-9); }

std::string bar_html(const QuotaReading& quota) {
  const auto percent = [&](std::uint64_t part) {
    return 100 * static_cast<double>(part) /
           static_cast<double>(std::max<std::uint64_t>(quota.usage.limit, 1));
  };
  return fmt::format(
      R"(<div class="bar {}"><i style="width:{:.1f}%"></i><i style="width:{:.1f}%"></i></div>)",
      colour_of(quota.fullness()), percent(quota.usage.committed), percent(quota.usage.reserved));
}

std::string count_cell(std::uint64_t count) {
  return fmt::format("<td{}>{}</td>", count == 0 ? "" : R"( class="bad")", format_amount(count));
}

std::string row_html(const View& view, const QuotaReading& quota, const PageQuery& query) {
  const std::size_t leaf = quota.name.rfind('/') + 1;
  const auto figure = [&](std::uint64_t amount) {
    return config::Rule{.money_places = quota.money_places}.amount_text(amount);
  };
  const auto trace = view.history.fullness.find(quota.id);
  const std::string name = fmt::format("<bdi><span>{}</span>{}</bdi>", html_text(quota.name.substr(0, leaf)),
                                       html_text(quota.name.substr(leaf)));
  return fmt::format(
      "<tr><td>{} <small>{}{}</small></td><td>{}</td><td>{:.0f}%</td><td>{}</td><td>{}</td><td>{}</td>"
      "<td>{}</td><td>{}</td>{}{}</tr>\n",
      link_to({query.domain, quota.name, query.range}, name),
      quota.money_places != 0                     ? "budget"
      : quota.kind == config::QuotaKind::capacity ? ""
                                                  : to_string(quota.kind),
      quota.shadow_refusals ? " shadow" : "", bar_html(quota), whole_percent(quota.fullness()),
      trace == view.history.fullness.end() ? "" : sparkline_html(trace->second, query.range),
      figure(quota.usage.committed), figure(quota.usage.reserved), figure(quota.usage.limit),
      format_amount(quota.grants), count_cell(quota.refusals), count_cell(quota.waiters));
}

std::string quotas_html(const View& view, Quotas quotas, const PageQuery& query) {
  const std::size_t left_out = quotas.size() - std::min(quotas.size(), kMaxPageRows);
  quotas.resize(quotas.size() - left_out);
  // With `/` before every other character, a quota's children follow it directly.
  const auto rank = [](unsigned char c) { return c == '/' ? 0 : c; };
  std::ranges::sort(quotas, [&](const QuotaReading* left, const QuotaReading* right) {
    return std::ranges::lexicographical_compare(left->name, right->name, {}, rank, rank);
  });
  std::string rows;
  for (const QuotaReading* quota : quotas) rows += row_html(view, *quota, query);
  std::string notes = quotas.empty() ? "No quotas here. A template's quotas appear on first use. " : "";
  if (left_out != 0) notes += fmt::format("{} less full ones are left out. ", format_amount(left_out));
  if (const std::uint64_t unwatched = view.vitals.at("unwatched_quotas"); unwatched != 0) {
    notes += fmt::format("{} quotas are past max_quotas in [monitor]; <code>allot list</code> has them all.",
                         format_amount(unwatched));
  }
  return fmt::format(
      R"(<section><h2>Quotas</h2><table><tr><th>Name</th><th class="left" colspan="2">Usage</th>)"
      R"(<th class="left">Over time</th><th>Committed</th><th>Reserved</th><th>Limit</th><th>Grants</th>)"
      R"(<th>Refusals</th><th>Waiting</th></tr>{}</table>{}</section>)",
      rows, notes.empty() ? "" : R"(<p class="note">)" + notes + "</p>");
}

std::string templates_html(const View& view, const PageQuery& query) {
  std::string rows;
  for (const auto& [name, summary] : view.statistics.templates()) {
    if (!server::is_listed_under(name, query.quota)) continue;
    rows += fmt::format("<tr><td><bdi>{}</bdi></td><td>{}</td>{}<td>{:.0f}%</td><td>{}</td>{}</tr>\n",
                        html_text(name), format_amount(summary.quotas), count_cell(summary.full),
                        whole_percent(summary.fullest), rounded(summary.used), count_cell(summary.refusals));
  }
  if (rows.empty()) return rows;
  return "<section><h2>Templates</h2><table><tr><th>Name</th><th>Quotas</th><th>Full</th><th>Fullest</th>"
         "<th>Used in all</th><th>Refusals</th></tr>" +
         rows + "</table></section>";
}

std::string figures_html(const View& view, const PageQuery& query) {
  Quotas quotas;
  for (const QuotaReading& quota : view.quotas) {
    if (server::is_listed_under(quota.name, query.quota)) quotas.push_back(&quota);
  }
  std::ranges::stable_sort(quotas, std::greater(), [&](const QuotaReading* quota) {
    return std::pair(quota->name == query.quota, quota->fullness());
  });
  std::string charts = charts_html(view, quotas, {query.range, step_of(view, query.range)});
  if (view.vitals.is_null()) return charts;
  return alerts_html(view.vitals) +
         tiles_html(view.vitals, {{"/reserves", "Grants"},
                                  {"/refusals", "Refusals"},
                                  {"/holds", "Holds"},
                                  {"/clients", "Clients"},
                                  {"/expiries", "Expiries"},
                                  {"/repairs", "Repairs"}}) +
         tenant_html(view.hosted, query) + charts + quotas_html(view, quotas, query) +
         templates_html(view, query) +
         tiles_html(view.vitals, {{"/metering/facts", "Usage facts"},
                                  {"/metering/tenants", "Tenants"},
                                  {"/metering/ingest_lag_ms", "Ingest lag"},
                                  {"/metering/open_dead_letters", "Dead letters"},
                                  {"/metering/open_conflicts", "Conflicts"},
                                  {"/metering/invoices_closed", "Invoices closed"}}) +
         tiles_html(view.vitals, {{"/fleet/hosts", "Hosts in the fleet"},
                                  {"/fleet/errors", "Fleet errors"},
                                  {"/fleet/debt", "Debt"},
                                  {"/fleet/disagreements", "Disagreements"},
                                  {"/fleet/facts_unsent", "Facts unsent"},
                                  {"/fleet/clock_skew_ms", "Clock skew"}});
}

}  // namespace

std::string page_html(const Views& views, const View& shown, const PageQuery& query) {
  return fmt::format(
      R"(<!doctype html><html lang="en"><meta charset="utf-8"><meta http-equiv="refresh" content="10">)"
      R"(<meta name="viewport" content="width=device-width,initial-scale=1"><link rel="icon" href="data:,">)"
      "<title>Allot</title><style>{}</style><body>{}{}"
      "<footer>allotd {} · {} · as of {} · counts are since the daemon started</footer></body></html>\n",
      kPageStyle, header_html(views, shown, query), figures_html(shown, query), ALLOT_VERSION,
      shown.hosted.core.io_name(), text::format_time(wall_clock::now_ms()));
}

}  // namespace allot::monitor
