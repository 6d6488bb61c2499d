#include "daemon/monitor/tenant_section.hpp"

#include <fmt/core.h>

#include "daemon/monitor/chart.hpp"
#include "daemon/tenants/report.hpp"

namespace allot::monitor {
namespace {

std::string cell_text(const Json& value) {
  if (value.is_object()) return html_text(billing::describe(value.get<billing::Dimensions>()));
  return value.is_null() ? "–" : html_text(value.is_string() ? value.get<std::string>() : value.dump());
}

// Each column is a member and its heading.
std::string members_table(const Json& rows,
                          std::initializer_list<std::pair<const char*, std::string>> columns) {
  if (rows.empty()) return "";
  std::string html = "<table><tr>";
  for (const auto& [member, heading] : columns) html += "<th>" + html_text(heading) + "</th>";
  for (const Json& row : rows) {
    html += "</tr>\n<tr>";
    for (const auto& [member, heading] : columns)
      html += "<td><bdi>" + cell_text(row[member]) + "</bdi></td>";
  }
  return html + "</tr></table>";
}

}  // namespace

std::string tenant_html(const server::HostedDomain& hosted, const PageQuery& query) {
  const std::shared_ptr<const config::TenantRules> rules = hosted.core.config()->metering.rules;
  if (!rules || hosted.core.is_down() || (query.tenant.empty() && hosted.core.tenants().size() == 0))
    return "";
  const std::string name = query.tenant.empty() ? std::string(rules->tenant_of(query.quota)) : query.tenant;
  std::string html = fmt::format(
      R"(<section><h2>Tenant</h2><form><input type="hidden" name="domain" value="{}">)"
      R"(<input name="tenant" aria-label="Tenant" placeholder="acme" value="{}"> <button>Show</button></form>)",
      html_text(query.domain), html_text(name));
  if (name.empty()) return html + "</section>";
  const Json rows = tenants::describe_tenants(hosted, nullptr, {&name, 1}, true);
  const Json& tenant = rows.front();
  const std::string currency = " (" + tenant["currency"].get<std::string>() + ")";
  html += members_table(rows, {{"tenant", "Tenant"},
                               {"plan", "Plan"},
                               {"state", "State"},
                               {"period", "Period"},
                               {"credit", "Credit" + currency}});
  html += members_table(tenant.value("spending", Json()), {{"meter", "Meter"},
                                                           {"dimensions", "Dimensions"},
                                                           {"quantity", "Quantity"},
                                                           {"amount", "Spent" + currency}});
  html += members_table(tenant.value("credits", Json()), {{"name", "Credit"},
                                                          {"amount", "Amount"},
                                                          {"left", "Left"},
                                                          {"expired", "Expired"},
                                                          {"expires_at", "Expires"}});
  if (tenant.contains("billing_host"))
    html += R"(<p class="note">Its spending and its exact credit are on the host )" +
            cell_text(tenant["billing_host"]) + ".</p>";
  return html + "</section>";
}

}  // namespace allot::monitor
