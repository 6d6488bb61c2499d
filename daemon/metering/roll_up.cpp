#include "daemon/metering/roll_up.hpp"

#include <absl/time/clock.h>
#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include <nlohmann/json.hpp>

#include <algorithm>

namespace allot::metering {
namespace {

// How far the quota ledger may run on, with nothing to bill, before that is written down for retention.
constexpr Position kUnstoredLedgerBytes = 1 << 20;

struct Rolled {
  billing::Decimal quantity;
  std::uint64_t commits = 0;
  std::int64_t last_ms = 0;
};

std::vector<std::string> events_of(const billing::Catalog& catalog, QuotaLink& link, std::uint64_t log_id,
                                   Position from, Position to) {
  std::vector<const billing::Meter*> metered;
  for (const auto& [name, meter] : catalog.meters) {
    if (!meter.quota.empty()) metered.push_back(&meter);
  }
  std::map<std::tuple<std::string, std::string_view, billing::LocalHour, std::string_view>, Rolled> sums;
  link.read_commits(from, to, [&](const Commit& commit) {
    for (const billing::Meter* meter : metered) {
      const auto tenant = meter->tenant_of(commit.quota);
      if (!tenant || commit.amount == 0) continue;
      const absl::Time time = absl::FromUnixMillis(commit.time_ms);
      const billing::Price* price = meter->price_at(*tenant, time);
      Rolled& sum =
          sums[{std::string(*tenant), meter->name, billing::LocalHour::at(time, catalog.zone_of(*tenant)),
                price ? price->version : std::string_view()}];
      sum.quantity += static_cast<std::int64_t>(commit.amount);
      sum.commits += commit.count;
      sum.last_ms = std::max(sum.last_ms, commit.time_ms);
    }
  });
  std::vector<std::string> events;
  for (const auto& [key, sum] : sums) {
    const auto& [tenant, meter, hour, version] = key;
    events.push_back(fmt::format(
        R"({{"specversion":"1.0","source":"{}","id":{},"type":{},"subject":{},"time":"{}",)"
        R"("data":{{"quantity":"{}","ledger_from":{},"ledger_to":{},"commits":{}}}}})",
        billing::kLedgerSource,
        billing::json_string(
            fmt::format("{:016x}/{}-{}/{}/{}/{}", log_id, from, to, meter, hour.text(), version)),
        billing::json_string(meter), billing::json_string(tenant),
        billing::to_text(absl::FromUnixMillis(sum.last_ms)), sum.quantity.text(), from, to, sum.commits));
  }
  return events;
}

}  // namespace

RollUp::RollUp(billing::Projection& projection, Ingest& ingest, QuotaLink& link)
    : journal_(projection.journal()), ingest_(ingest), link_(link) {
  billing::Rows row = projection.db().query("SELECT roll_up FROM progress WHERE roll_up NOT IN ('', '{}')");
  if (row.next()) {
    const auto note = nlohmann::json::parse(row.text(0));
    range_ = {note.at("from").get<Position>(), note.at("to").get<Position>()};
    stored_from_ = range_->from;
  }
  link_.pin(range_ ? std::optional(stored_from_) : std::nullopt);
}

void RollUp::run(const billing::Catalog& catalog) {
  if (std::ranges::all_of(catalog.meters, [](const auto& named) { return named.second.quota.empty(); })) {
    if (range_) store(std::nullopt);
    return;
  }
  const Position end = link_.sync();
  if (range_ && range_->to > end) {
    spdlog::warn("the quota ledger ends at {}, before the {} that was billed; billing goes on from its end",
                 end, range_->to);
  }
  if (!range_ || range_->to > end) return store(Range{end, end});
  if (range_->from != range_->to) bill(catalog, *range_);
  if (range_->from != end) bill(catalog, {range_->from, end});
}

void RollUp::bill(const billing::Catalog& catalog, Range range) {
  const std::vector<std::string> events = events_of(catalog, link_, journal_.id(), range.from, range.to);
  if (events.empty() && range.to - stored_from_ < kUnstoredLedgerBytes) {
    range_ = {range.to, range.to};
    return;
  }
  if (!events.empty()) {
    range_ = range;  // even if the append fails, for it may be in the log
    store(range);
    const auto batch = ingest_.submit_own(config::Principal::owner("allotd"), events);
    if (batch->count(billing::Verdict::unavailable) != 0)
      throw billing::AppendFailed("cannot store the facts of commits");
    if (batch->status() != "ok")
      spdlog::error("some commits were set aside; see `allot dead-letters list` and `allot conflicts list`");
  }
  store(Range{range.to, range.to});
}

void RollUp::store(std::optional<Range> range) {
  const std::string note = range ? fmt::format(R"({{"from":{},"to":{}}})", range->from, range->to) : "{}";
  journal_.append(billing::encode_note(billing::RecordKind::roll_up, "", note), absl::Now());
  range_ = range;
  stored_from_ = range ? range->from : 0;
  link_.pin(range ? std::optional(stored_from_) : std::nullopt);
}

}  // namespace allot::metering
