#include "client/envoy/response.hpp"

#include <fmt/compile.h>
#include <fmt/format.h>

#include <array>
#include <limits>

namespace allot::envoy {
namespace {

std::uint32_t clamp_to_32_bits(std::uint64_t figure) {
  return static_cast<std::uint32_t>(
      std::min<std::uint64_t>(figure, std::numeric_limits<std::uint32_t>::max()));
}

std::int64_t whole_seconds(std::chrono::milliseconds span) {
  return std::max<std::int64_t>(std::chrono::ceil<std::chrono::seconds>(span).count(), 0);
}

template <class Format, class... Values>
void add_header(rls::Response& response, std::string_view name, const Format& format,
                const Values&... values) {
  std::array<char, 64> value;  // the longest has two figures of 20 digits, and 15 other characters
  const char* const end = fmt::format_to(value.data(), format, values...);
  rls::Header& header = *response.add_response_headers_to_add();
  header.mutable_key()->append(name);
  header.mutable_value()->append(value.data(), end - value.data());
}

// That of the name that refused, and otherwise the one that has the least left. Null if none is known.
const Limit* limit_to_describe(const Decision& decision) {
  const Limit* least = nullptr;
  for (const Charge& charge : decision.charges) {
    if (!charge.limit) continue;
    if (decision.refusal && charge.is_at_or_under(decision.refusal->quota.view())) return &*charge.limit;
    if (least == nullptr || charge.limit->remaining < least->remaining) least = &*charge.limit;
  }
  return least;
}

}  // namespace

bool is_over_limit(Status status) {
  switch (status) {
    case Status::exhausted:
    case Status::busy:
    case Status::never_fits:
    case Status::forbidden:
    case Status::unknown_quota:
    case Status::invalid:
      return true;
    default:
      return false;
  }
}

grpc::Status failure_of(const Refusal& refusal) {
  std::string message(to_string(refusal.status));
  if (refusal.cause != Cause::none) message += fmt::format(": {}", explain(refusal.cause));
  return {grpc::StatusCode::UNAVAILABLE, message};
}

void write_statuses(const Decision& decision, int descriptors, Time now, rls::Response& response) {
  response.set_overall_code(decision.refusal ? rls::OVER_LIMIT : rls::OK);
  for (int index = 0; index < descriptors; ++index) response.add_statuses()->set_code(rls::OK);
  for (const Charge& charge : decision.charges) {
    rls::DescriptorStatus& status = *response.mutable_statuses(charge.descriptor);
    if (charge.is_over) status.set_code(rls::OVER_LIMIT);
    if (!charge.limit) continue;
    status.mutable_current_limit()->set_requests_per_unit(clamp_to_32_bits(charge.limit->limit));
    status.mutable_current_limit()->set_unit(charge.rule->unit());
    status.set_limit_remaining(clamp_to_32_bits(charge.limit->remaining));
    // Envoy reads only the seconds, so a fraction would have its callers come back too soon.
    if (charge.limit->resets_at)
      status.mutable_duration_until_reset()->set_seconds(whole_seconds(*charge.limit->resets_at - now));
  }
}

void write_limit_headers(const Decision& decision, Time now, rls::Response& response) {
  const Limit* const limit = limit_to_describe(decision);
  if (limit == nullptr) return;
  const std::int64_t reset_s = limit->resets_at ? whole_seconds(*limit->resets_at - now) : 0;
  add_header(response, "x-ratelimit-limit", FMT_COMPILE("{}"), limit->limit);
  add_header(response, "x-ratelimit-remaining", FMT_COMPILE("{}"), limit->remaining);
  add_header(response, "x-ratelimit-reset", FMT_COMPILE("{}"), reset_s);
  if (limit->resets_at) {
    add_header(response, "ratelimit", FMT_COMPILE("\"default\";r={};t={}"), limit->remaining, reset_s);
  } else {
    add_header(response, "ratelimit", FMT_COMPILE("\"default\";r={}"), limit->remaining);
  }
  add_header(response, "ratelimit-policy", FMT_COMPILE("\"default\";q={}"), limit->limit);
}

void write_refusal(const Refusal& refusal, rls::Response& response) {
  if (refusal.status == Status::exhausted || refusal.status == Status::busy) {
    const std::int64_t wait_s = whole_seconds(refusal.retry_after.value_or(std::chrono::milliseconds(0)));
    add_header(response, "retry-after", FMT_COMPILE("{}"), std::max<std::int64_t>(wait_s, 1));
  }
  response.mutable_raw_body()->assign(to_string(refusal.status)).push_back('\n');
}

}  // namespace allot::envoy
