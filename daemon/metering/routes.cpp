#include "daemon/metering/routes.hpp"

#include "base/table/gunzip.hpp"
#include "base/text/bad_input.hpp"
#include "base/text/printable.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <fmt/core.h>

#include <nlohmann/json.hpp>

namespace allot::metering {
namespace {

using nlohmann::json;
using Handler = std::function<void(Service&, http::Request, const http::Respond&)>;

std::string unquoted(std::string_view value) {
  if (value.size() < 2 || value.front() != '"' || value.back() != '"') return std::string(value);
  std::string inner;
  for (std::size_t at = 1; at + 1 < value.size(); ++at) inner += value[at] == '\\' ? value[++at] : value[at];
  return inner;
}

// As the HTTP binding says: perhaps a quoted string, and then percent-encoded UTF-8. Anything else would be a
// guess at a name, and a wrong guess bills another tenant or counts an event twice.
std::string attribute_in(const std::string& name, std::string_view value) {
  const std::string encoded = unquoted(value);
  std::string decoded = http::percent_decoded(encoded);
  const auto escapes = static_cast<std::size_t>(std::ranges::count(encoded, '%'));
  if (decoded.size() + 2 * escapes == encoded.size() && text::is_utf8(decoded)) return decoded;
  throw text::BadInput(
      fmt::format("the header {} is not percent-encoded UTF-8: {}; encode it, or use structured mode", name,
                  text::quote(value)));
}

// One event is small, and is cut a byte past its limit.
std::string unpacked_event(std::string_view packed) {
  std::string room(billing::kMaxEventBytes + 1, '\0');
  text::Gunzip gunzip;
  room.resize(gunzip.unpack(packed, room).size());
  if (room.size() <= billing::kMaxEventBytes) gunzip.finish();
  return room;
}

// Binary mode as the JSON format. A body that is not one JSON value goes as base64, so that it cannot add
// attributes of its own.
std::string structured_from(const http::Request& request) {
  std::vector<JsonMember> members;
  for (const auto& [name, value] : request.headers) {
    if (name.starts_with("ce-")) members.push_back({name.substr(3), json_string(attribute_in(name, value))});
  }
  const std::string type = request.media_type();
  if (!type.empty()) members.push_back({"datacontenttype", json_string(request.header("content-type"))});
  if ((type.empty() || type.ends_with("json")) && request.body.size() <= billing::kMaxEventBytes &&
      json::accept(request.body)) {
    members.push_back({"data", request.body});
  } else if (!request.body.empty()) {
    members.push_back(
        {"data_base64", '"' + absl::Base64Escape(request.body.substr(0, billing::kMaxEventBytes)) + '"'});
  }
  return json_object(members);
}

// One event's code is its own. A batch is 200 whatever its events were, unless some must be sent again.
unsigned ingest_code(const Batch& batch, Framing framing) {
  if (batch.too_large) return 413;
  const std::string_view status = batch.status();
  if (!batch.refusal_status.empty() || status == "busy" || status == "unavailable")
    return http::code_for(status);
  if (framing == Framing::single)
    return batch.entries[0].event.problem.code == "too_large" ? 413 : http::code_for(status);
  return status == "forbidden" && batch.count(billing::Verdict::forbidden) == batch.entries.size() ? 403
                                                                                                   : 200;
}

void post_events(Service& service, http::Request request, const http::Respond& respond) {
  const std::string type = request.media_type();
  const std::string encoding = absl::AsciiStrToLower(std::string(request.header("content-encoding")));
  const bool gzipped = encoding == "gzip" || encoding == "x-gzip";
  const bool binary =
      !type.starts_with("application/cloudevents") && !request.header("ce-specversion").empty();
  const Framing framing = binary                                         ? Framing::single
                          : type == "application/cloudevents-batch+json" ? Framing::array
                          : type == "application/x-ndjson"               ? Framing::lines
                                                                         : Framing::single;
  if ((!encoding.empty() && encoding != "identity" && !gzipped) ||
      (!binary && framing == Framing::single && type != "application/cloudevents+json")) {
    return respond(http::failure(415, "invalid",
                                 "send application/cloudevents+json, application/cloudevents-batch+json, "
                                 "application/x-ndjson or ce- headers, plain or gzipped"));
  }
  try {
    if (gzipped && framing == Framing::single) request.body = unpacked_event(request.body);
    if (binary) request.body = structured_from(request);
  } catch (const text::BadInput& error) {
    return respond(http::failure(400, "invalid", error.what()));
  }
  service.ingest(request.principal, {std::move(request.body), framing, gzipped && framing != Framing::single},
                 [respond, framing](const std::shared_ptr<const Batch>& batch) {
                   http::Response response{ingest_code(*batch, framing), batch->answer() + '\n'};
                   if (response.status == 429 || response.status == 503)
                     response.add_header("Retry-After", "1");
                   respond(std::move(response));
                 });
}

// The path's captures take these names, in order.
json operation_in(const http::Request& request, const char* op, const std::vector<const char*>& names) {
  json asked = json::object();
  for (const auto& [name, value] : request.query) {
    if (name == "group") {
      asked[name].push_back(value);
    } else {
      asked[name] = value;
    }
  }
  for (std::size_t i = 0; i < names.size(); ++i) asked[names[i]] = request.captures[i];
  for (const char* name : {"line", "limit"}) {
    if (std::size_t number = 0; absl::SimpleAtoi(asked.value(name, ""), &number)) asked[name] = number;
  }
  asked["op"] = op;
  return asked;
}

http::Response response_to(const json& reply) {
  const std::string status = reply.at("status");
  if (status != "ok") return http::failure(http::code_for(status), status, reply.value("message", ""));
  if (reply.contains("content")) return {200, reply.at("content"), reply.at("content_type")};
  return {200, reply.dump(-1, ' ', false, json::error_handler_t::replace) + '\n'};
}

void post_sums(Service& service, http::Request request, const http::Respond& respond) {
  service.take_sums(request.principal, std::move(request.body),
                    [respond](const json& reply) { respond(response_to(reply)); });
}

}  // namespace

void add_routes(http::Router& router, const CurrentService& current) {
  using Parameters = std::vector<std::string_view>;
  const auto add = [&](const char* method, const std::string& path, std::string_view scope,
                       const Handler& handle, std::size_t max_body_bytes, Parameters parameters) {
    router.add({method, path, scope,
                [current, handle](http::Request request, const http::Respond& respond) {
                  if (Service* service = current()) return handle(*service, std::move(request), respond);
                  respond(http::failure(404, "invalid", "the config has no [[meter]]"));
                },
                max_body_bytes, std::move(parameters)});
  };
  const auto add_operation = [&](const char* method, const std::string& path, std::string_view scope,
                                 const char* op, const std::vector<const char*>& names,
                                 Parameters parameters = {}) {
    add(
        method, path, scope,
        [op, names](Service& service, const http::Request& request, const http::Respond& respond) {
          service.request(request.principal, operation_in(request, op, names),
                          [respond](const json& reply) { respond(response_to(reply)); });
        },
        0, std::move(parameters));
  };
  add("POST", "/v1/events", config::kIngestScope, post_events, kMaxBatchBytes, {});
  add("POST", "/v1/fleet/sums", config::kIngestScope, post_sums, kMaxBatchBytes, {});
  add_operation("GET", "/v1/invoices", config::kReadScope, "invoice_page", {}, {"period", "after", "limit"});
  add_operation("POST", "/v1/invoices/{}/close", config::kOperateScope, "invoice_close_page", {"period"},
                {"after", "limit"});
  const std::string tenant = "/v1/tenants/{}";
  add_operation("GET", tenant + "/usage/{}", config::kReadScope, "usage", {"tenant", "period"},
                {"by", "group", "meter"});
  add_operation("GET", tenant + "/quotas", config::kReadScope, "tenant_quotas", {"tenant"});
  add_operation("GET", tenant + "/adjustments", config::kReadScope, "invoice_adjustments", {"tenant"});
  add_operation("GET", tenant + "/invoices", config::kReadScope, "invoice_list", {"tenant"}, {"period"});
  add_operation("GET", tenant + "/invoices/{}", config::kReadScope, "invoice_show", {"tenant", "period"});
  add_operation("GET", tenant + "/invoices/{}/lines/{}", config::kReadScope, "invoice_explain",
                {"tenant", "period", "line"}, {"from"});
  add_operation("GET", tenant + "/invoices/{}/export/{}", config::kExportScope, "invoice_export",
                {"tenant", "period", "format"});
  add_operation("POST", tenant + "/invoices/{}/close", config::kOperateScope, "invoice_close",
                {"tenant", "period"});
}

}  // namespace allot::metering
