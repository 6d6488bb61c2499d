#include "daemon/metering/roll_up.hpp"

#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include <nlohmann/json.hpp>

#include "daemon/clock/wall_clock.hpp"
#include "daemon/metering/commit_fact_id.hpp"

namespace allot::metering {
namespace {

// How far the quota ledger may run on, with nothing to bill, before that is written down for retention.
constexpr Position kUnstoredLedgerBytes = 1 << 20;

// What an attempt at a range had stored when it stopped.
BilledSpans already_billed(billing::FactLog& fact_log, Position from, Position facts_from) {
  BilledSpans spans;
  if (facts_from == 0) return spans;
  fact_log.repair();
  const Position end = fact_log.durable();
  billing::RecordReader reader = fact_log.reader();
  billing::FactRecord record;
  for (reader.seek(facts_from); reader.next(record, end);) {
    for (const billing::Fact& fact : record.facts) {
      if (const auto id = CommitFactId::of(fact); id && id->fact_log == fact_log.id() && id->from == from)
        spans[{std::string(record.tenant), id->kind}].emplace_back(id->first_ms, id->last_ms);
    }
  }
  return spans;
}

QuotaByMeter metered_quotas(const billing::Catalog& catalog) {
  QuotaByMeter quotas;
  for (const auto& [name, meter] : catalog.meters) {
    if (!meter.quota.empty()) quotas[name] = meter.quota;
  }
  if (!catalog.budget.empty()) quotas[""] = catalog.budget;
  return quotas;
}

std::vector<std::string> events_of(const billing::Catalog& catalog, const PendingSums& sums,
                                   std::uint64_t fact_log, Position from, Position to) {
  std::vector<std::string> events;
  for (const auto& [tenant, of_tenant] : sums.by_tenant) {
    for (const PendingSums::Line& line : sums.lines_of(catalog, tenant)) {
      const UsageKind& kind = *line.kind;
      const CommitSum& sum = line.sum;
      const std::string id =
          CommitFactId{fact_log, from, to, kind.name, sum.first_ms, sum.last_ms}.text(line.time_ms);
      events.push_back(fmt::format(
          R"({{"specversion":"1.0","source":"{}","id":{},"type":{},"subject":{},"time":"{}",{})"
          R"("data":{{{}"quantity":"{}","ledger_from":{},"ledger_to":{},"commits":{}}}}})",
          billing::kLedgerSource, json_string(id), json_string(kind.type), json_string(tenant),
          billing::to_text(absl::FromUnixMillis(line.time_ms)),
          sum.charged == 0 ? "" : fmt::format(R"("{}":"{}",)", billing::kChargedAttribute, sum.charged),
          kind.dimensions_json.empty() ? "" : R"("dimensions":)" + kind.dimensions_json + ',',
          sum.quantity().text(), from, to, sum.commits));
    }
  }
  return events;
}

}  // namespace

RollUp::RollUp(billing::Projection& projection, Ingest& ingest, QuotaLink& link, OnUsage on_usage)
    : fact_log_(projection.fact_log()), ingest_(ingest), link_(link), on_usage_(std::move(on_usage)) {
  billing::Rows row = projection.db().query("SELECT roll_up FROM progress WHERE roll_up NOT IN ('', '{}')");
  if (row.next()) {
    const auto note = nlohmann::json::parse(row.text(0));
    range_ = {note.at("from").get<Position>(), note.at("to").get<Position>(),
              note.at("facts_from").get<Position>(), note.value("meters", QuotaByMeter())};
    stored_from_ = range_->from;
    cut_back_to(link_.sync());  // now, before clients can make the ledger grow past the range
  }
  link_.pin(range_ ? std::optional(stored_from_) : std::nullopt);
}

// A backup copies the quota ledger before the facts, and a salvage may shorten it.
void RollUp::cut_back_to(Position end) {
  if (!range_ || range_->to <= end) return;
  spdlog::warn("the quota ledger ends at {}, before the {} that was billed; billing goes on from its end",
               end, range_->to);
  store(range_->from < end ? Range{range_->from, end, range_->facts_from, range_->quota_by_meter}
                           : Range{end, end});
}

void RollUp::follow(const billing::Catalog& catalog) {
  if (range_ && range_->from != range_->to) {
    PendingSums rest;
    sum_commits(link_, catalog,
                {range_->quota_by_meter, range_->from, range_->to,
                 already_billed(fact_log_, range_->from, range_->facts_from)},
                rest, on_usage_);
    bill(catalog, *range_, rest);
  }
  const QuotaByMeter quotas = metered_quotas(catalog);
  if (quotas.empty()) {
    if (range_) store(std::nullopt);
    return;
  }
  const Position end = link_.sync();
  if (!range_) return store(Range{end, end});
  const Position from = std::max(range_->from, pending_to_);
  if (from == end) return;
  try {
    sum_commits(link_, catalog, {quotas, from, end}, pending_, on_usage_);
  } catch (...) {
    forget_pending();
    throw;
  }
  pending_to_ = end;
}

void RollUp::run(const billing::Catalog& catalog) {
  follow(catalog);
  if (!range_ || pending_to_ <= range_->from) return;
  bill(catalog, {range_->from, std::exchange(pending_to_, 0), 0, metered_quotas(catalog)},
       std::exchange(pending_, {}));
}

void RollUp::forget_pending() {
  pending_ = {};
  pending_to_ = 0;
}

void RollUp::store_progress() {
  if (range_ && range_->from != stored_from_) store(range_);
}

void RollUp::bill(const billing::Catalog& catalog, Range range, const PendingSums& sums) {
  const std::vector<std::string> events = events_of(catalog, sums, fact_log_.id(), range.from, range.to);
  if (events.empty() && range.to - stored_from_ < kUnstoredLedgerBytes) {
    range_ = {range.to, range.to};
    return;
  }
  if (!events.empty()) {
    if (range.facts_from == 0) range.facts_from = fact_log_.durable();
    range_ = range;  // even if the append fails, for it may be in the log
    store(range);
    const auto batch =
        ingest_.submit_own(config::Principal::owner(std::string(billing::kDaemonActor)), events);
    if (batch->count(billing::Verdict::unavailable) != 0)
      throw billing::AppendFailed("cannot store the facts of commits");
    if (batch->status() != "ok")
      spdlog::error("some commits were set aside; see `allot dead-letters list` and `allot conflicts list`");
  }
  store(Range{range.to, range.to});
}

void RollUp::store(std::optional<Range> range) {
  nlohmann::json note = nlohmann::json::object();
  if (range) {
    note["from"] = range->from;
    note["to"] = range->to;
    note["facts_from"] = range->facts_from;
    note["meters"] = range->quota_by_meter;
  }
  fact_log_.append(billing::encode_note(billing::RecordKind::roll_up, "", note.dump()), wall_clock::now());
  range_ = range;
  stored_from_ = range ? range->from : 0;
  link_.pin(range ? std::optional(stored_from_) : std::nullopt);
}

}  // namespace allot::metering
