#include "daemon/metering/sums_message.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/text/json_depth.hpp"
#include "base/text/json_text.hpp"
#include "billing/facts/event.hpp"
#include "billing/facts/refused.hpp"

namespace allot::metering {
namespace {

constexpr int kSumsVersion = 1;
constexpr int kSumsDepth = 4;

void require_of_sums(bool holds, std::string_view otherwise) {
  if (!holds) throw billing::BillingError("invalid", fmt::format("the sums cannot be read: {}", otherwise));
}

UsageKind kind_in(const nlohmann::json& row) {
  UsageKind kind{.name = row.at(0), .until_ms = row.at(3), .type = row.at(1), .is_priced = row.at(2)};
  require_of_sums(kind.until_ms > billing::kQuarterHourMs && kind.until_ms < INT64_MAX / 1'000'000,
                  "a time is out of range");
  if (!kind.is_priced) return kind;
  require_of_sums(kind.name.starts_with(kind.type + '?'), "a name does not start with its meter");
  kind.dimensions_json = kind.name.substr(kind.type.size() + 1);
  require_of_sums(kind.dimensions_json.size() <= billing::kMaxAttributeBytes * 2, "a name is too long");
  kind.dimensions = billing::parse_dimensions(kind.dimensions_json);
  return kind;
}

TenantSums::Sum sum_in(const nlohmann::json& row, std::size_t kinds) {
  const auto at = [&](std::size_t index, std::uint64_t end) -> std::uint64_t {
    require_of_sums(row.at(index).is_number_unsigned() && row[index] < end, "a number is out of range");
    return row[index];
  };
  const auto small_at = [&](std::size_t index, std::uint64_t end) {
    return static_cast<std::uint32_t>(at(index, end));
  };
  const std::uint32_t first_before_ms = small_at(2, billing::kQuarterHourMs + 1);
  return {small_at(0, kinds), small_at(1, 1ULL << 32), first_before_ms, small_at(3, first_before_ms + 1),
          at(4, 1ULL << 63),  at(5, 1ULL << 63)};
}

// With the full sums that it has taken over from.
TenantSums::Sum whole_sum(TenantSums::Sum sum, std::span<const TenantSums::Sum> full) {
  const auto add = [](auto& to, std::uint64_t more, std::uint64_t most) { to = std::min(to + more, most); };
  for (const TenantSums::Sum& earlier : full) {
    if (earlier.kind != (sum.kind | TenantSums::Sum::kFull)) continue;
    add(sum.commits, earlier.commits, UINT32_MAX);
    add(sum.amount, earlier.amount, INT64_MAX);
    add(sum.charged, earlier.charged, INT64_MAX);
    sum.first_before_ms = std::max(sum.first_before_ms, earlier.first_before_ms);
  }
  return sum;
}

const char* comma_after(const std::string& list) { return list.empty() ? "" : ","; }

}  // namespace

SumsMessage SumsMessage::read(std::string_view text) try {
  require_of_sums(!text::nests_deeper_than(text, kSumsDepth), "they nest too deep");
  const auto json = nlohmann::json::parse(text);
  require_of_sums(json.at("version") == kSumsVersion, "they have another version");
  SumsMessage message{json.at("fact_log"), json.at("from"), json.value("part", std::size_t{0}),
                      !json.value("more", false)};
  for (const nlohmann::json& row : json.at("kinds")) message.kinds.push_back(kind_in(row));
  for (const auto& [tenant, rows] : json.at("tenants").items()) {
    require_of_sums(!tenant.empty() && tenant.find('/') == std::string::npos, "a tenant has a bad name");
    std::vector<TenantSums::Sum>& sums = message.tenants[tenant];
    for (const nlohmann::json& row : rows) sums.push_back(sum_in(row, message.kinds.size()));
  }
  return message;
} catch (const nlohmann::json::exception& error) {
  throw billing::BillingError("invalid", fmt::format("the sums cannot be read: {}", error.what()));
}

// A table keeps its places until it grows.
void SumsWriter::add(std::string_view tenant, std::span<const TenantSums::Sum> places,
                     std::vector<std::uint32_t>& written) {
  using Sum = TenantSums::Sum;
  if (written.size() != places.size()) written.assign(places.size(), 0);
  const auto is_full = [](const Sum& sum) { return (sum.kind & Sum::kFull) != 0; };
  std::vector<Sum> full;
  std::ranges::copy_if(places, std::back_inserter(full), is_full);
  std::string rows;
  const auto end_rows = [&] {
    if (rows.empty()) return;
    tenants_ += fmt::format("{}{}:[{}]", comma_after(tenants_), json_string(tenant), std::exchange(rows, {}));
  };
  for (std::uint32_t* commits = written.data(); const Sum& place : places) {
    if (std::exchange(*commits++, place.commits) == place.commits || is_full(place)) continue;
    if (kinds_.size() + tenants_.size() + rows.size() >= part_bytes_) {
      end_rows();
      end_part(false);
    }
    const Sum sum = whole_sum(place, full);
    fmt::format_to(std::back_inserter(rows), "{}[{},{},{},{},{},{}]", comma_after(rows), index_of(sum.kind),
                   sum.commits, sum.first_before_ms, sum.last_before_ms, sum.amount, sum.charged);
  }
  end_rows();
}

void SumsWriter::end_part(bool is_last) {
  ended_bytes_ = size();
  indices_.clear();
  const std::string place =
      parts_.empty() && is_last ? "" : fmt::format(R"("part":{},"more":{},)", parts_.size(), !is_last);
  parts_.push_back(fmt::format(R"({{"version":{},"fact_log":{},"from":{},{}"kinds":[{}],"tenants":{{{}}}}})",
                               kSumsVersion, fact_log_, from_, place, std::exchange(kinds_, {}),
                               std::exchange(tenants_, {})));
}

std::deque<std::string> SumsWriter::finish() {
  end_part(true);
  return std::move(parts_);
}

std::size_t SumsWriter::index_of(std::uint32_t number) {
  const auto [entry, is_new] = indices_.try_emplace(number, indices_.size());
  if (const UsageKind& kind = sums_.kinds[number - 1]; is_new) {
    kinds_ += fmt::format("{}[{},{},{},{}]", comma_after(kinds_), json_string(kind.name),
                          json_string(kind.type), kind.is_priced, kind.until_ms);
  }
  return entry->second;
}

}  // namespace allot::metering
