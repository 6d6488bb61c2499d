#include "daemon/metering/commit_fact_id.hpp"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <fmt/core.h>

#include "billing/pricing/stamp.hpp"

namespace allot::metering {

std::optional<CommitFactId> CommitFactId::of(const billing::Fact& fact) {
  using Pair = std::pair<std::string, std::string>;
  if (fact.source != billing::kLedgerSource || !fact.corrects.empty()) return std::nullopt;
  const std::size_t end = fact.id.rfind('/');
  const std::vector<std::string> parts =
      absl::StrSplit(std::string(fact.id.substr(0, end)), absl::MaxSplits('/', 2));
  if (parts.size() != 3) return std::nullopt;
  const Pair range = absl::StrSplit(parts[1], '-');
  const Pair times = absl::StrSplit(std::string(fact.id.substr(end + 1)), '-');
  CommitFactId id{.kind = parts[2], .last_ms = fact.time_ns / 1'000'000};
  const bool is_whole = absl::SimpleHexAtoi(parts[0], &id.fact_log) &&
                        absl::SimpleAtoi(range.first, &id.from) && absl::SimpleAtoi(range.second, &id.to) &&
                        absl::SimpleAtoi(times.first, &id.first_ms) &&
                        (times.second.empty() || absl::SimpleAtoi(times.second, &id.last_ms));
  return is_whole ? std::optional(std::move(id)) : std::nullopt;
}

std::string CommitFactId::text(std::int64_t fact_time_ms) const {
  return fmt::format("{:016x}/{}-{}/{}/{}{}", fact_log, from, to, kind, first_ms,
                     last_ms != fact_time_ms ? fmt::format("-{}", last_ms) : "");
}

}  // namespace allot::metering
