#include "daemon/admin/figures.hpp"

#include "base/text/units.hpp"

namespace allot::server {
namespace {

Json time_or_null(std::int64_t wall_ms, bool known = true) {
  return known ? Json(text::format_time(wall_ms)) : Json();
}

}  // namespace

Json vitals_of(engine::Engine& engine) {
  const engine::Context& context = engine.context;
  const engine::Tally& tally = context.tally;
  return {{"position", context.recorder.writer().appended()},
          {"durable_position", context.recorder.writer().durable()},
          {"reclaim_lag_ms", engine.reaper.lag_ms()},
          {"ledger_lag_ms", context.recorder.lag_ms()},
          {"clients", engine.sessions.count_clients()},
          {"quotas", context.ledger_state.open_quotas()},
          {"max_quotas", engine.tables.max_quotas()},
          {"holds", context.ledger_state.live_holds()},
          {"max_holds", engine.tables.max_holds()},
          {"keys", engine.keys.count()},
          {"max_keys", engine.tables.max_keys()},
          {"memory_bytes", engine.growth.used_bytes()},
          {"max_memory_bytes", engine.growth.max_bytes()},
          {"reserves", tally.reserves},
          {"refusals", tally.refusals},
          {"expiries", tally.expiries},
          {"takeovers", tally.takeovers},
          {"recounts", tally.recounts},
          {"repairs", tally.repairs},
          {"lanes_reclaimed", tally.journals_reclaimed},
          {"thread_shortages", tally.thread_shortages},
          {"quota_shortages", tally.quota_shortages},
          {"evictions", tally.evictions},
          {"pending_deliveries", engine.context.ledger_state.outbox().pending()},
          {"shadow_refusals", tally.shadow_refusals},
          {"thresholds", tally.thresholds},
          {"rebuilds", tally.rebuilds}};
}

Json quota_row(const engine::Engine& engine, std::uint32_t quota) {
  const engine::Context& context = engine.context;
  const shm::Record& record = context.segment.records[quota];
  const shm::LevelUsage usage =
      shm::standing_of(context.segment, record, engine.quotas.kind(quota), context.now);
  const config::QuotaKind kind = kind_shown(*engine.quotas.rule(quota));
  const std::int64_t window_end_ms =
      kind != config::QuotaKind::rate ? context.ledger_state.account(quota).window_end_wall_ms
      : engine.quotas.kind(quota) == shm::Kind::rate
          ? shm::full_again_ms(context.segment, record, {record.bucket.load()}, context.now)
          : 0;
  const std::uint64_t updated_ms = record.updated_ms.peek() & shm::kMaxTimeMs;
  Json row = {{"quota", context.ledger_state.account(quota).name},
              {"kind", to_string(kind)},
              {"limit", usage.limit},
              {"committed", usage.committed},
              {"reserved", usage.reserved},
              {"available", shm::available_along(context.segment, engine.quotas.item(quota, 0), context.now)},
              {"version", record.version()},
              {"updated_at", time_or_null(context.wall(updated_ms), updated_ms != 0)},
              {"resets_at", time_or_null(window_end_ms, window_end_ms != 0)},
              {"as_of", time_or_null(context.wall(context.now.ms))},
              {"stale", false},
              {"queue_length", engine.quotas.extras(quota).queue_length},
              {"grants", engine.activity.of(quota).grants},
              {"refusals", engine.activity.of(quota).refusals}};
  const std::int64_t metered_ms = context.segment.header->metered_as_of_ms.peek();
  row["metered_as_of"] = time_or_null(metered_ms, metered_ms != 0);
  if (const config::Rule& rule = *engine.quotas.rule(quota); rule.is_budget())
    row.update({{"kind", "budget"}, {"money_places", rule.money_places}});
  if (engine.quotas.rule(quota)->shadow) row["shadow_refusals"] = engine.applier.shadow_refusals(quota);
  return row;
}

Json refusal_rows(engine::Engine& engine, const std::string& name, std::uint64_t span_ms) {
  const engine::Context& context = engine.context;
  if (context.recorder.has_room()) engine.activity.record_refusals(true);
  const auto span = static_cast<std::int64_t>(
      std::min<std::uint64_t>(span_ms, ledger::RefusalCounts::kKeptMinutes * 60'000));
  Json rows = Json::array();
  for (const ledger::RefusalsCounted& counted :
       context.ledger_state.refusals().of(name, (context.wall(context.now.ms) - span) / 60'000)) {
    rows.push_back({{"quota", name},
                    {"minute", text::format_time(counted.minute * 60'000)},
                    {"reason", to_string(counted.reason)},
                    {"count", counted.count}});
  }
  return rows;
}

bool is_shown(const engine::Engine& engine, std::uint32_t quota) {
  return engine.quotas.rule(quota) != nullptr && engine.quotas.stage(quota) != engine::Quotas::Stage::hidden;
}

config::QuotaKind kind_shown(const config::Rule& rule) {
  return rule.rate.units != 0 ? config::QuotaKind::rate : rule.kind;
}

bool is_listed_under(std::string_view name, std::string_view prefix) {
  return prefix.empty() || prefix.ends_with('/') ? name.starts_with(prefix)
                                                 : config::is_at_or_under(name, prefix);
}

}  // namespace allot::server
