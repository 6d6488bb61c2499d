#include <fmt/core.h>

#include "base/text/units.hpp"
#include "daemon/admin/engine_tasks.hpp"
#include "daemon/admin/figures.hpp"
#include "daemon/admin/routes.hpp"

namespace allot::server {
namespace {

using engine::Engine;

// A lent rate is served as a capacity.
std::string describe_rule(config::Rule rule) {
  rule.kind = kind_shown(rule);
  return rule.describe();
}

std::string describe_override(const engine::Context& context, const ledger::LimitSet& set) {
  const std::string until =
      set.until_ms == 0 ? "" : " until " + text::format_time(context.wall(set.until_ms));
  return fmt::format("an override by {}{}{}{}", set.actor, until, set.reason.empty() ? "" : ": ", set.reason);
}

Json origins_of(const Engine& engine, std::uint32_t quota) {
  const config::Rule& rule = *engine.quotas.rule(quota);
  Json origins = Json::array();
  std::vector<std::string_view> overridden;
  if (const ledger::Override* set =
          engine.quotas.override_for(engine.context.ledger_state.account(quota).name, rule)) {
    if (set->rate_units != 0) overridden.emplace_back("rate");
    overridden.emplace_back(kind_shown(rule) == config::QuotaKind::rate ? "burst" : "limit");
    for (const std::string_view key : overridden)
      origins.push_back(
          {{"key", key}, {"quota", nullptr}, {"place", describe_override(engine.context, *set)}});
  }
  for (const config::Origin& origin : rule.origins) {
    if (std::ranges::count(overridden, origin.key) == 0)
      origins.push_back({{"key", origin.key}, {"quota", origin.quota}, {"place", origin.place}});
  }
  return origins;
}

std::pair<std::string_view, Json> status_and_reason(shm::ResultCode code) {
  switch (code) {
    case shm::ResultCode::never_fits:
      return {"never_fits", "the amount is above the limit"};
    case shm::ResultCode::over_limit:
      return {"exhausted", "too little is left"};
    case shm::ResultCode::queued:
      return {"exhausted", "others are waiting for it"};
    case shm::ResultCode::guaranteed:
      return {"exhausted", "what is left is guaranteed to others"};
    case shm::ResultCode::over_share:
      return {"exhausted", "the next level has its share, and others want theirs"};
    case shm::ResultCode::elsewhere:
      return {"elsewhere", "another host is its home"};
    case shm::ResultCode::cut_off:
      return {"unavailable", "its allowance is spent, and its lender does not answer"};
    case shm::ResultCode::suspended:
      return {"unavailable", "metered usage is too far behind"};
    default:
      return {"ok", nullptr};
  }
}

Json explanation(Engine& engine, const shm::Item& item, std::uint64_t since_ms) {
  const engine::Context& context = engine.context;
  Json answer = {{"status", "ok"}, {"quota", nullptr}, {"levels", Json::array()}};
  engine::for_each_level(
      context.ledger_state, item, [&](std::uint32_t quota, unsigned depth, shm::Kind kind) {
        shm::LevelRefusal level_refusal =
            shm::obstacle_at(context.segment, {item, false}, depth, 0, context.now);
        // A reserve would ask the lender again; this goes by what it last said.
        if (level_refusal.code == shm::ResultCode::no_allowance && engine.allowances.lends(quota) &&
            item.amount > level_refusal.available)
          level_refusal.code = shm::ResultCode::over_limit;
        const auto [status, reason] = status_and_reason(level_refusal.code);
        Json level = quota_row(engine, quota);
        level.update({{"available",
                       shm::standing_of(context.segment, context.segment.records[quota], kind, context.now)
                           .available()},
                      {"rule", describe_rule(*engine.quotas.rule(quota))},
                      {"origins", origins_of(engine, quota)},
                      {"refused", refusal_rows(engine, context.ledger_state.account(quota).name, since_ms)},
                      {"verdict", status},
                      {"reason", reason}});
        // From the leaf up, so the highest level that refuses is named, as a reserve would name it.
        if (status == "never_fits" || (status != "ok" && answer["status"] != "never_fits"))
          answer.update({{"status", status}, {"quota", level["quota"]}});
        answer["levels"].insert(answer["levels"].begin(), std::move(level));
      });
  return answer;
}

void answer_explain(Engine& engine, const std::string& name, std::uint64_t amount, std::uint64_t since_ms,
                    const Reply& reply) {
  const std::uint32_t quota = open_quota(engine, name);
  engine.context.recorder.after_write([&engine, quota, amount, since_ms, reply] {
    if (engine.quotas.rule(quota) == nullptr)
      return reply(failure("unknown_quota", "the quota has just left the config"));
    reply(explanation(engine, engine.quotas.item(quota, amount), since_ms));
  });
}

}  // namespace

void add_explain_route(Dispatcher& dispatcher, core::Core& core) {
  dispatcher.route("explain", Role::user, [&core](const Json& request, const Peer&, const Reply& reply) {
    const std::uint64_t amount = std::min(whole_number(request, "amount"), shm::kMaxAmount + 1);
    const std::uint64_t since_ms =
        request.contains("since_ms") ? whole_number(request, "since_ms") : kDefaultRefusalSpanMs;
    after_drain(core, reply, [name = text_of(request, "quota"), amount, since_ms, reply](Engine& engine) {
      answer_explain(engine, name, amount, since_ms, reply);
    });
  });
}

}  // namespace allot::server
