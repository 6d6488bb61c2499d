#include "daemon/metering/pending_sums.hpp"

#include <algorithm>

namespace allot::metering {

Pricing UsageKind::look_up_pricing(const billing::Catalog& catalog, std::string_view tenant) const {
  if (meter == nullptr) return {};
  const absl::Time time = absl::FromUnixMillis(until_ms - 1);
  const billing::Price* const price = meter->price_at(tenant, time, dimensions);
  if (price != nullptr || !is_priced || meter->free) return {price};
  // A hold that has outlasted the last price counts at that price's end, as its budget was charged.
  for (auto change = catalog.price_changes.rbegin(); change != catalog.price_changes.rend(); ++change) {
    const absl::Time before = *change - absl::Milliseconds(1);
    if (const billing::Price* last = before < time ? meter->price_at(tenant, before, dimensions) : nullptr)
      return {last, absl::ToUnixMillis(before)};
  }
  return {};
}

void CommitSum::operator+=(const CommitSum& more) {
  amount += more.amount;
  commits += more.commits;
  first_ms = std::min(first_ms, more.first_ms);
  last_ms = std::max(last_ms, more.last_ms);
  charged += more.charged;
}

Decimal CommitSum::quantity() const {
  constexpr std::int64_t kBase = std::int64_t{1} << 62;
  return Decimal(static_cast<std::int64_t>(amount / kBase)) * kBase +
         static_cast<std::int64_t>(amount % kBase);
}

TenantSums::Sum& TenantSums::free_place_for(std::uint32_t kind) {
  std::size_t place = home_of(kind);
  while (sums_[place].kind != 0) place = (place + 1) & (sums_.size() - 1);
  return sums_[place];
}

TenantSums::Sum& TenantSums::begin_sum(std::uint32_t kind) {
  if (Sum& full = place_of(kind); full.kind != 0) full.kind |= Sum::kFull;
  if (++used_ * 8 > sums_.size() * 7) {
    for (const Sum& sum : std::exchange(sums_, std::vector<Sum>(2 * sums_.size()))) {
      if (sum.kind != 0) free_place_for(sum.kind) = sum;
    }
  }
  return free_place_for(kind) = {kind};
}

std::vector<PendingSums::Line> PendingSums::lines_of(const billing::Catalog& catalog,
                                                     std::string_view tenant) const {
  const auto found = by_tenant.find(tenant);
  if (found == by_tenant.end()) return {};
  const billing::Calendar calendar = catalog.calendar_of(tenant);
  std::vector<Line> parts;
  for (const TenantSums::Sum& each : found->second.places()) {
    if (each.commits == 0) continue;
    const UsageKind* const kind = &kinds[(each.kind & ~TenantSums::Sum::kFull) - 1];
    const CommitSum sum{each.amount, each.commits, kind->until_ms - each.first_before_ms,
                        kind->until_ms - each.last_before_ms, static_cast<std::int64_t>(each.charged)};
    const auto [price, latest_ms] = kind->pricing(catalog, tenant);
    const std::int64_t time_ms = std::min(sum.last_ms, latest_ms);
    parts.push_back({kind, calendar.hour_at(absl::FromUnixMillis(time_ms)), price, sum, time_ms});
  }
  // Only neighbours in time are joined, so that no line's span has another's commits in it.
  std::ranges::sort(parts, {},
                    [](const Line& line) { return std::tie(line.kind->name, line.kind->until_ms); });
  const auto key_of = [](const Line& line) { return std::tie(line.kind->name, line.hour, line.price); };
  std::vector<Line> lines;
  for (const Line& part : parts) {
    if (lines.empty() || key_of(lines.back()) != key_of(part)) {
      lines.push_back(part);
    } else {
      lines.back().sum += part.sum;
      lines.back().time_ms = std::max(lines.back().time_ms, part.time_ms);
    }
  }
  return lines;
}

void PendingSums::add_usage_of(const billing::Catalog& catalog, std::string_view tenant,
                               std::vector<billing::PendingUsage>& usage) const {
  for (const auto& [kind, hour, price, sum, time_ms] : lines_of(catalog, tenant)) {
    if (kind->meter == nullptr) continue;  // it will be a dead letter
    usage.push_back(
        {{kind->type, price != nullptr ? price->version : "", kind->meter->unit, kind->meter->aggregation},
         hour,
         sum.quantity(),
         {std::min(sum.first_ms, time_ms) * 1'000'000, time_ms * 1'000'000},
         kind->dimensions_json,
         {sum.charged, static_cast<std::int64_t>(sum.commits)}});
  }
}

const UsageKind& PendingSums::kind_like(const billing::Catalog& catalog, const UsageKind& kind) {
  std::uint32_t& number = kind_numbers[{kind.name, kind.until_ms}];
  if (number != 0) return kinds[number - 1];
  UsageKind& added = kinds.emplace_back(kind);
  added.listed = added.look_up_pricing(catalog, "");
  added.number = number = static_cast<std::uint32_t>(kinds.size());
  return added;
}

}  // namespace allot::metering
