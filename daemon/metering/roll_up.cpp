#include "daemon/metering/roll_up.hpp"

#include <absl/strings/numbers.h>
#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include <nlohmann/json.hpp>

#include <algorithm>

#include "billing/pricing/price_name.hpp"
#include "daemon/clock/wall_clock.hpp"

namespace allot::metering {
namespace {

// How far the quota ledger may run on, with nothing to bill, before that is written down for retention.
constexpr Position kUnstoredLedgerBytes = 1 << 20;

// Every zone's hours begin on a quarter of UTC's.
constexpr std::int64_t kQuarterHourMs = 900'000;

using QuotaByMeter = std::map<std::string, std::string>;

// How the ids of a range's facts begin. TO/METER/FIRST follows, with the time of the fact's first commit.
std::string id_prefix(const billing::FactLog& fact_log, Position from) {
  return fmt::format("{:016x}/{}-", fact_log.id(), from);
}

// What an attempt at a range had stored when it stopped.
class AlreadyBilled {
 public:
  AlreadyBilled() = default;
  AlreadyBilled(billing::FactLog& fact_log, Position from, Position facts_from) {
    if (facts_from == 0) return;
    fact_log.repair();
    const std::string prefix = id_prefix(fact_log, from);
    const Position end = fact_log.durable();
    billing::RecordReader reader = fact_log.reader();
    billing::FactRecord record;
    for (reader.seek(facts_from); reader.next(record, end);) {
      for (const billing::Fact& fact : record.facts) {
        if (fact.source != billing::kLedgerSource || !fact.corrects.empty() || !fact.id.starts_with(prefix))
          continue;
        const std::size_t meter_at = fact.id.find('/', prefix.size()) + 1;
        const std::size_t meter_end = fact.id.rfind('/');
        const Key key(record.tenant, fact.id.substr(meter_at, meter_end - meter_at));
        if (std::int64_t first_ms = 0;
            absl::SimpleAtoi(std::string(fact.id.substr(meter_end + 1)), &first_ms))
          spans_ms_[key].emplace_back(first_ms, fact.time_ns / 1'000'000);
      }
    }
  }

  [[nodiscard]] bool is_empty() const { return spans_ms_.empty(); }
  [[nodiscard]] bool covers(std::string_view tenant, std::string_view meter, std::int64_t time_ms) const {
    if (spans_ms_.empty()) return false;
    const auto found = spans_ms_.find(Key(tenant, meter));
    return found != spans_ms_.end() && std::ranges::any_of(found->second, [&](const auto& span) {
             return span.first <= time_ms && time_ms <= span.second;
           });
  }

 private:
  using Key = std::pair<std::string, std::string>;  // the tenant, and the meter as the id names it

  std::map<Key, std::vector<std::pair<std::int64_t, std::int64_t>>> spans_ms_;
};

QuotaByMeter metered_quotas(const billing::Catalog& catalog) {
  QuotaByMeter quotas;
  for (const auto& [name, meter] : catalog.meters) {
    if (!meter.quota.empty()) quotas[name] = meter.quota;
  }
  if (!catalog.budget.empty()) quotas[""] = catalog.budget;
  return quotas;
}

// A meter of the range, and the one that stands for it in the config now.
struct Succession {
  billing::Meter then;
  const billing::Meter* now = nullptr;  // null if it has gone
};

// No two meters have one quota, so a renamed one is known by it. The commits of one that has gone become dead
// letters.
std::vector<Succession> successions(const QuotaByMeter& quotas, const billing::Catalog& catalog) {
  std::vector<Succession> found;
  for (const auto& [name, quota] : quotas) {
    if (name.empty()) continue;
    const billing::Meter then{.name = name, .quota = quota};
    const billing::Meter* now = catalog.meter(name);
    for (const auto& [other, meter] : catalog.meters) {
      if (meter.quota == quota) now = &meter;
    }
    found.push_back({then, now});
  }
  return found;
}

// Sorts commits into sums.
class Summing {
 public:
  Summing(const billing::Catalog& catalog, const QuotaByMeter& quotas, const AlreadyBilled& billed,
          PendingSums& sums, const RollUp::OnUsage& on_usage)
      : catalog_(catalog),
        meters_(successions(quotas, catalog)),
        budget_(quotas.contains("") ? quotas.at("") : ""),
        billed_(billed),
        sums_(sums),
        on_usage_(on_usage) {
    for (const auto& [then, now] : meters_) {
      const billing::Meter& meter = now ? *now : then;
      metered_usages_.push_back({then.name, {meter.name}, "", &meter});
    }
  }

  void read(QuotaLink& link, Position from, Position to) {
    CommitReader reader{
        [this](const Commit& commit) { commit.price.empty() ? add_metered(commit) : add_priced(commit); },
        [this](std::int64_t time_ms) { return next_cut(time_ms); }};
    if (!meters_.empty())
      reader.is_same_meter = [this](std::string_view quota, std::string_view price) {
        return is_same_meter(quota, price);
      };
    link.read_commits(from, to, reader);
    add_waiting();
  }

 private:
  // A meter with its dimensions.
  struct Usage {
    std::string name;  // in ids
    billing::PriceName parts;
    std::string dimensions;
    const billing::Meter* meter;  // null if it has gone
    // What the list gave for the last commit, and the first change of prices after that.
    const billing::Price* listed = nullptr;
    absl::Time listed_until = absl::InfinitePast();
    // The last commit's, with its price.
    const UsageKind* kind = nullptr;
    const billing::Price* kind_price = nullptr;
  };

  // Most sums are out of the cache, and in a batch their misses overlap.
  static constexpr std::size_t kWaitingAtOnce = 16;
  struct Waiting {
    PendingSums::OfTenant* of_tenant;
    const UsageKind* kind;
    CommitSum more;
  };

  // What was billed in part is told apart by the second.
  [[nodiscard]] std::int64_t next_cut(std::int64_t time_ms) const {
    const std::int64_t step_ms = billed_.is_empty() ? kQuarterHourMs : 1000;
    const absl::Time change = catalog_.next_price_change(absl::FromUnixMillis(time_ms));
    return std::min((time_ms / step_ms + 1) * step_ms, std::max(absl::ToUnixMillis(change), time_ms + 1));
  }

  // Good until the next call.
  Usage& usage_of(std::string_view price) {
    if (const auto known = usages_.find(absl::string_view(price.data(), price.size()));
        known != usages_.end())
      return known->second;
    Usage usage{.parts = billing::PriceName::parse(price).value_or(billing::PriceName())};
    usage.dimensions = billing::dimensions_json(usage.parts.dimensions);
    usage.name = usage.parts.meter + '?' + usage.dimensions;
    usage.meter = catalog_.meter(usage.parts.meter);
    return usages_.emplace(std::string(price), std::move(usage)).first->second;
  }

  bool is_same_meter(std::string_view quota, std::string_view price) {
    const billing::Meter* const meter = usage_of(price.substr(0, price.find("//"))).meter;
    return meter != nullptr && billing::tenant_in(meter->quota, quota);
  }

  void add_metered(const Commit& commit) {
    for (std::size_t index = 0; index < meters_.size(); ++index) {
      const auto tenant = billing::tenant_in(meters_[index].then.quota, commit.quota);
      if (tenant && commit.amount != 0) add(*tenant, metered_usages_[index], commit);
    }
  }

  void add_priced(const Commit& commit) {
    // If the budget has been renamed since, the tenant is most likely where it was.
    const std::size_t slash = commit.quota.rfind('/');
    const std::string_view tenant =
        billing::tenant_in(budget_, commit.quota).value_or(commit.quota.substr(slash + 1));
    add(tenant, usage_of(commit.price.substr(0, commit.price.find("//"))), commit);
  }

  const billing::Price* price_of(Usage& usage, std::string_view tenant, absl::Time time) const {
    if (usage.meter == nullptr) return nullptr;
    if (usage.meter->prices.contains(tenant))
      return usage.meter->price_at(tenant, time, usage.parts.dimensions);
    const absl::Time until = catalog_.next_price_change(time);
    if (std::exchange(usage.listed_until, until) != until)
      usage.listed = usage.meter->price_at(tenant, time, usage.parts.dimensions);
    return usage.listed;
  }

  const UsageKind* kind_of(Usage& usage, const billing::Price* price, absl::Time time) {
    const std::int64_t quarter = absl::ToUnixMillis(time) / kQuarterHourMs;
    if (std::exchange(quarter_, quarter) != quarter) hour_ = calendar_.hour_at(time);
    if (std::exchange(usage.kind_price, price) == price && usage.kind != nullptr && usage.kind->hour == hour_)
      return usage.kind;
    const UsageKind kind{usage.name, hour_, price ? price->version : "", usage.parts.meter, usage.dimensions};
    return usage.kind = &*sums_.kinds.insert(kind).first;
  }

  void add(std::string_view tenant, Usage& usage, const Commit& commit) {
    if (billed_.covers(tenant, usage.name, commit.time_ms)) return;
    if (of_tenant_ == nullptr || tenant != tenant_) {
      tenant_ = tenant;
      calendar_ = catalog_.calendar_of(tenant);
      quarter_.reset();
      of_tenant_ = &sums_.by_tenant[tenant_];
    }
    absl::Time time = absl::FromUnixMillis(commit.time_ms);
    const auto price_at = [&](absl::Time when) { return price_of(usage, tenant, when); };
    const billing::Price* price = price_at(time);
    const bool is_priced = !commit.price.empty() && usage.meter != nullptr && !usage.meter->free;
    // A hold that has outlasted the last price counts at that price's end, as its budget was charged.
    for (auto change = catalog_.price_changes.rbegin();
         price == nullptr && is_priced && change != catalog_.price_changes.rend(); ++change) {
      const absl::Time before = *change - absl::Milliseconds(1);
      price = before < time ? price_at(before) : nullptr;
      if (price != nullptr) time = before;
    }
    const UsageKind* const kind = kind_of(usage, price, time);
    of_tenant_->prefetch(kind);
    waiting_.push_back({of_tenant_, kind,
                        CommitSum{commit.amount, commit.count, commit.first_ms, absl::ToUnixMillis(time),
                                  static_cast<std::int64_t>(commit.cost)}});
    if (waiting_.size() == kWaitingAtOnce) add_waiting();
    on_usage_(tenant, commit.price.empty() ? nullptr : price, commit.amount);
  }

  void add_waiting() {
    for (const auto& [of_tenant, kind, more] : waiting_) (*of_tenant)[kind] += more;
    waiting_.clear();
  }

  const billing::Catalog& catalog_;
  const std::vector<Succession> meters_;
  const std::string budget_;
  const AlreadyBilled& billed_;
  PendingSums& sums_;
  const RollUp::OnUsage& on_usage_;
  absl::flat_hash_map<std::string, Usage> usages_;
  std::vector<Usage> metered_usages_;  // one for each of `meters_`
  std::vector<Waiting> waiting_;
  // The last that had a commit.
  std::string tenant_;
  billing::Calendar calendar_;
  std::optional<std::int64_t> quarter_;  // of an hour, which lies within `hour_`
  billing::LocalHour hour_;
  PendingSums::OfTenant* of_tenant_ = nullptr;
};

std::vector<std::string> events_of(const PendingSums& sums, std::string_view prefix, Position from,
                                   Position to) {
  std::vector<std::string> events;
  for (const auto& [tenant, of_tenant] : sums.by_tenant) {
    for (const auto* each : PendingSums::in_order(of_tenant)) {
      const UsageKind& kind = *each->first;
      const CommitSum& sum = each->second;
      events.push_back(fmt::format(
          R"({{"specversion":"1.0","source":"{}","id":{},"type":{},"subject":{},"time":"{}",{})"
          R"("data":{{{}"quantity":"{}","ledger_from":{},"ledger_to":{},"commits":{}}}}})",
          billing::kLedgerSource, json_string(fmt::format("{}{}/{}/{}", prefix, to, kind.name, sum.first_ms)),
          json_string(kind.type), json_string(tenant), billing::to_text(absl::FromUnixMillis(sum.last_ms)),
          sum.charged == 0 ? "" : fmt::format(R"("{}":"{}",)", billing::kChargedAttribute, sum.charged),
          kind.dimensions.empty() ? "" : R"("dimensions":)" + kind.dimensions + ',', sum.quantity().text(),
          from, to, sum.commits));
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
    const AlreadyBilled billed(fact_log_, range_->from, range_->facts_from);
    Summing(catalog, range_->quota_by_meter, billed, rest, on_usage_).read(link_, range_->from, range_->to);
    bill(*range_, rest);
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
    const AlreadyBilled none;
    Summing(catalog, quotas, none, pending_, on_usage_).read(link_, from, end);
  } catch (...) {
    forget_pending();
    throw;
  }
  pending_to_ = end;
}

void RollUp::run(const billing::Catalog& catalog) {
  follow(catalog);
  if (!range_ || pending_to_ <= range_->from) return;
  bill({range_->from, std::exchange(pending_to_, 0), 0, metered_quotas(catalog)},
       std::exchange(pending_, {}));
}

void RollUp::forget_pending() {
  pending_ = {};
  pending_to_ = 0;
}

std::vector<billing::PendingUsage> RollUp::pending_of(const billing::Catalog& catalog,
                                                      std::string_view tenant) const {
  std::vector<billing::PendingUsage> usage;
  const auto found = pending_.by_tenant.find(tenant);
  if (found == pending_.by_tenant.end()) return usage;
  for (const auto* each : PendingSums::in_order(found->second)) {
    const UsageKind& kind = *each->first;
    const CommitSum& sum = each->second;
    const billing::Meter* const meter = catalog.meter(kind.type);
    if (meter == nullptr) continue;  // it will be a dead letter
    usage.push_back({{kind.type, kind.version, meter->unit, meter->aggregation},
                     kind.hour,
                     sum.quantity(),
                     sum.last_ms * 1'000'000,
                     kind.dimensions,
                     {sum.charged, static_cast<std::int64_t>(sum.commits)}});
  }
  return usage;
}

void RollUp::store_progress() {
  if (range_ && range_->from != stored_from_) store(range_);
}

void RollUp::bill(Range range, const PendingSums& sums) {
  const std::vector<std::string> events =
      events_of(sums, id_prefix(fact_log_, range.from), range.from, range.to);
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
