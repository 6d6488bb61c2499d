#include "daemon/monitor/sampling/reading.hpp"

#include "daemon/admin/figures.hpp"

namespace allot::monitor {
namespace {

using engine::Engine;

constexpr std::uint32_t kLooksPerTask = 1024;
constexpr std::size_t kNamesPerTask = 256;
// Under Prometheus's default timeout, so that a scrape can still say what is wrong.
constexpr std::chrono::seconds kEnginePatience(5);

// `read` may run after this has given up, so it must own what it uses.
template <class Read>
auto on_engine(core::Core& core, Read read) {
  using Result = std::invoke_result_t<Read, Engine&>;
  const auto task = std::make_shared<std::packaged_task<Result(Engine&)>>(std::move(read));
  std::future<Result> result = task->get_future();
  core.post([task](Engine& engine) { (*task)(engine); });
  if (result.wait_for(kEnginePatience) != std::future_status::ready) throw EngineSilent();
  return result.get();
}

std::optional<Figures> figures_of(const Engine& engine, std::uint32_t quota) {
  const engine::Context& context = engine.context;
  if (quota >= context.ledger_state.accounts().size() || !context.ledger_state.account(quota).is_open() ||
      !server::is_shown(engine, quota))
    return std::nullopt;
  const auto [grants, refusals] = engine.activity.of(quota);
  shm::LevelUsage usage = shm::standing_of(context.segment, context.segment.records[quota],
                                           engine.quotas.kind(quota), context.now);
  // A lent rate is shown as the bucket that its lender has.
  if (server::kind_shown(*engine.quotas.rule(quota)) == config::QuotaKind::rate)
    usage = {usage.limit, engine::saturating_sub(usage.limit, usage.available()), 0};
  return Figures{{quota, context.ledger_state.account(quota).serial}, usage, grants, refusals};
}

Slice slice_from(const Engine& engine, std::uint32_t first) {
  const std::vector<ledger::Account>& accounts = engine.context.ledger_state.accounts();
  Slice slice;
  if (first + kLooksPerTask < accounts.size()) slice.next = first + kLooksPerTask;
  const std::size_t end = slice.next.value_or(accounts.size());
  slice.entries.reserve(end - std::min<std::size_t>(first, end));
  std::map<const config::Rule*, std::uint32_t> patterns;
  for (std::uint32_t quota = first; quota < end; ++quota) {
    const std::optional<Figures> figures = figures_of(engine, quota);
    if (!figures) continue;
    std::uint32_t pattern = Slice::kNamed;
    if (const config::Rule* rule = engine.quotas.rule(quota); rule->is_template) {
      const auto [entry, is_new] = patterns.try_emplace(rule, slice.templates.size());
      if (is_new) slice.templates.push_back(rule->name);
      pattern = entry->second;
    }
    slice.entries.push_back({*figures, pattern, accounts[quota].depth});
  }
  return slice;
}

std::vector<QuotaReading> readings_of(const Engine& engine, const std::vector<QuotaId>& ids) {
  std::vector<QuotaReading> readings;
  for (const QuotaId id : ids) {
    const std::optional<Figures> figures = figures_of(engine, id.index);
    if (!figures || figures->id != id) continue;
    const ledger::Account& account = engine.context.ledger_state.account(id.index);
    const config::Rule& rule = *engine.quotas.rule(id.index);
    const config::QuotaKind kind = server::kind_shown(rule);
    readings.push_back({*figures, account.name, kind, engine.quotas.extras(id.index).queue_length,
                        kind == config::QuotaKind::rate ? 0 : account.window_end_wall_ms,
                        rule.shadow ? std::optional(engine.applier.shadow_refusals(id.index)) : std::nullopt,
                        rule.money_places});
  }
  return readings;
}

}  // namespace

Slice read_slice(core::Core& core, std::uint32_t first) {
  return on_engine(core, [first](Engine& engine) { return slice_from(engine, first); });
}

std::vector<QuotaReading> read_quotas(core::Core& core, const std::vector<QuotaId>& ids) {
  std::vector<QuotaReading> readings;
  for (std::span left(ids); !left.empty();) {
    const std::span part = left.first(std::min(left.size(), kNamesPerTask));
    left = left.subspan(part.size());
    std::ranges::move(on_engine(core, [some = std::vector(part.begin(), part.end())](
                                          Engine& engine) { return readings_of(engine, some); }),
                      std::back_inserter(readings));
  }
  return readings;
}

Json read_vitals(core::Core& core) { return on_engine(core, server::vitals_of); }

}  // namespace allot::monitor
