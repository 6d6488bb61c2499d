#include "client/src/control.hpp"

#include <allot/metering.hpp>
#include <boost/beast/core/detail/base64.hpp>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <cstdio>
#include <ctime>

namespace allot {
namespace {

constexpr std::array<std::string_view, 7> kVerdictNames{"accepted",  "duplicate", "conflict",   "invalid",
                                                        "forbidden", "busy",      "unavailable"};
constexpr std::size_t kEventsPerRequest = 2000;
constexpr std::size_t kBytesPerRequest = 512 << 10;
constexpr std::size_t kLongestSentBytes = (64 << 10) + 1;  // enough for the daemon to refuse it as too large

// Bytes that are not UTF-8 pass through, so that the daemon refuses them instead of billing another name.
std::string in_quotes(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string out = "\"";
  for (const char c : text) {
    if (static_cast<unsigned char>(c) < 0x20 || c == '"' || c == '\\') {
      out += {'\\', 'u', '0', '0', kDigits[c >> 4], kDigits[c & 15]};
    } else {
      out += c;
    }
  }
  return out + '"';
}

std::string timestamp_of(std::chrono::system_clock::time_point time) {
  const auto whole = std::chrono::floor<std::chrono::seconds>(time);
  const std::time_t seconds = whole.time_since_epoch().count();
  std::tm civil{};
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%S.", gmtime_r(&seconds, &civil));
  return text.data() +
         std::to_string(1'000'000'000 + std::chrono::nanoseconds(time - whole).count()).substr(1) + 'Z';
}

std::string cloud_event_of(const UsageEvent& event) {
  std::string out = R"({"specversion":"1.0","id":)" + in_quotes(event.id) + R"(,"source":)" +
                    in_quotes(event.source) + R"(,"type":)" + in_quotes(event.meter) + R"(,"subject":)" +
                    in_quotes(event.tenant) + R"(,"time":")" + timestamp_of(event.time) +
                    R"(","data":{"dimensions":{)";
  for (const auto& [name, value] : event.dimensions)
    out.append(out.back() == '{' ? "" : ",").append(in_quotes(name)).append(":").append(in_quotes(value));
  out += '}';
  if (!event.quantity.empty()) out += R"(,"quantity":)" + in_quotes(event.quantity);
  if (!event.corrects.empty()) out += R"(,"corrects":)" + in_quotes(event.corrects);
  if (!event.reason.empty()) out += R"(,"reason":)" + in_quotes(event.reason);
  return out + "}}";
}

// Exactly one line, which is not blank.
void append_line(std::string& lines, std::string_view event) {
  const std::size_t first = event.find_first_not_of(" \t\r\n");
  const auto start = static_cast<std::ptrdiff_t>(lines.size());
  lines += first == std::string_view::npos ? "null" : event.substr(first, kLongestSentBytes);
  // A carriage return is white space where a line feed is, and is as wrong inside a string.
  std::replace(lines.begin() + start, lines.end(), '\n', '\r');
  lines += '\n';
}

Receipt receipt_in(const nlohmann::json& result) {
  const auto* name = std::ranges::find(kVerdictNames, result.at("status").get_ref<const std::string&>());
  return {name == kVerdictNames.end() ? Receipt::Verdict::unavailable
                                      : static_cast<Receipt::Verdict>(name - kVerdictNames.begin()),
          result.value("fact", ""), result.value("code", ""), result.value("message", ""),
          result.value("set_aside", "")};
}

// In base64, as a JSON string cannot carry the bytes of a malformed event.
nlohmann::json ingest_request(const std::string& lines) {
  namespace base64 = boost::beast::detail::base64;
  std::string encoded(base64::encoded_size(lines.size()), '\0');
  base64::encode(encoded.data(), lines.data(), lines.size());
  return {{"op", "ingest"}, {"lines_base64", std::move(encoded)}};
}

}  // namespace

std::string_view to_string(Receipt::Verdict verdict) noexcept {
  return kVerdictNames[static_cast<std::size_t>(verdict)];
}

std::vector<Receipt> Producer::send(std::span<const UsageEvent> events) const {
  std::vector<std::string> texts(events.size());
  std::ranges::transform(events, texts.begin(), cloud_event_of);
  return send_json(texts);
}

std::vector<Receipt> Producer::send_json(std::span<const std::string> events) const {
  std::vector<Receipt> receipts;
  try {
    while (receipts.size() < events.size()) {
      std::string lines;
      std::size_t end = receipts.size();
      while (end < events.size() && end - receipts.size() < kEventsPerRequest &&
             lines.size() < kBytesPerRequest) {
        append_line(lines, events[end++]);
      }
      const nlohmann::json reply = control::call(socket_, ingest_request(lines), timeout_);
      if (!reply.contains("results")) {
        receipts.resize(end, receipt_in(reply));
        continue;
      }
      for (const nlohmann::json& result : reply["results"]) receipts.push_back(receipt_in(result));
      if (receipts.size() != end)
        throw Error(Status::unavailable, "the daemon answered for another number of events");
    }
  } catch (const Error& error) {
    const bool forbidden = error.status() == Status::forbidden;
    receipts.resize(events.size(),
                    {.verdict = forbidden ? Receipt::Verdict::forbidden : Receipt::Verdict::unavailable,
                     .message = error.what()});
  }
  return receipts;
}

}  // namespace allot
