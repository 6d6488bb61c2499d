#include <fmt/core.h>

#include "daemon/control/routes.hpp"
#include "ledger/text/units.hpp"
#include "shm/hold_id.hpp"

namespace allot::server {
namespace {

using engine::Engine;

// A page is short enough not to hold the engine up.
constexpr std::size_t kRowsPerPage = 500;
constexpr std::uint32_t kLooksPerPage = 100'000;

Json time_or_null(std::int64_t wall_ms, bool known = true) {
  return known ? Json(text::format_time(wall_ms)) : Json();
}

bool is_listed_under(std::string_view name, std::string_view prefix) {
  return prefix.empty() || prefix.ends_with('/') ? name.starts_with(prefix)
                                                 : config::is_at_or_under(name, prefix);
}

std::string_view name_of(shm::Kind kind) {
  return kind == shm::Kind::rate ? "rate" : kind == shm::Kind::concurrency ? "concurrency" : "capacity";
}

Json status_of(Engine& engine, std::string_view io) {
  const log::Writer& writer = engine.context.recorder.writer();
  Json status = vitals_of(engine);
  status.update({{"status", "ok"}, {"io", io}});
  if (writer.health() != log::Health::ok) status.update(failure("unavailable", writer.health_message()));
  return status;
}

Json hold_row(const Engine& engine, std::uint32_t slot, const ledger::Hold& hold) {
  const engine::Context& context = engine.context;
  Json quotas = Json::object();
  for (const ledger::Item& item : hold.items) {
    const std::string& name = context.books.account(item.quota).name;
    quotas[name] = quotas.value(name, std::uint64_t{0}) + item.amount;
  }
  const std::uint32_t pid = std::bit_cast<shm::Holder>(context.segment.slots[slot].holder.load()).pid;
  return {{"id", shm::format_hold_id({slot, hold.generation, hold.created_ms})},
          {"quotas", quotas},
          {"pid", pid != 0 ? Json(pid) : Json()},
          {"since", time_or_null(context.wall(hold.created_ms))},
          {"expires_at", time_or_null(context.wall(hold.deadline_ms))}};
}

// `row` gives null for an index that has none.
Json page(std::uint64_t first, std::uint64_t count, const std::function<Json(std::uint32_t)>& row) {
  Json rows = Json::array();
  std::uint64_t index = first;
  for (; index < count && index - first < kLooksPerPage && rows.size() < kRowsPerPage; ++index) {
    if (Json found = row(static_cast<std::uint32_t>(index)); !found.is_null())
      rows.push_back(std::move(found));
  }
  return {{"status", "ok"}, {"rows", std::move(rows)}, {"next", index < count ? Json(index) : Json()}};
}

std::uint64_t cursor_of(const Json& request) {
  return request.value("after", Json()).is_null() ? 0 : whole_number(request, "after");
}

std::string describe_rule(config::Rule rule, std::uint64_t limit) {
  rule.limit = limit;
  return rule.describe();
}

Json origins_of(const Engine& engine, std::uint32_t quota) {
  const std::string& name = engine.context.books.account(quota).name;
  Json origins = Json::array();
  for (const config::Origin& origin : engine.quotas.rule(quota)->origins) {
    origins.push_back({{"key", origin.key}, {"quota", origin.quota}, {"place", origin.place}});
  }
  const auto& overrides = engine.context.books.overrides();
  if (const auto found = overrides.find(name); found != overrides.end()) {
    const ledger::LimitSet& set = found->second;
    const std::string until =
        set.until_ms == 0 ? "" : " until " + text::format_time(engine.context.wall(set.until_ms));
    origins.push_back({{"key", "limit"},
                       {"quota", name},
                       {"place", fmt::format("override by {}{}: {}", set.actor, until, set.reason)}});
  }
  return origins;
}

std::pair<std::string_view, Json> status_and_reason(shm::Verdict verdict) {
  switch (verdict) {
    case shm::Verdict::never_fits:
      return {"never_fits", "the amount is above the limit"};
    case shm::Verdict::over_limit:
      return {"exhausted", "too little is left"};
    case shm::Verdict::queued:
      return {"exhausted", "others are waiting for it"};
    case shm::Verdict::guaranteed:
      return {"exhausted", "what is left is guaranteed to others"};
    case shm::Verdict::over_share:
      return {"exhausted", "the next level has its share, and others want theirs"};
    case shm::Verdict::elsewhere:
      return {"elsewhere", "another host is its home"};
    case shm::Verdict::cut_off:
      return {"unavailable", "its allowance is spent, and its lender does not answer"};
    case shm::Verdict::suspended:
      return {"unavailable", "metered usage is too far behind"};
    default:
      return {"ok", nullptr};
  }
}

Json explanation(const Engine& engine, const shm::Item& item) {
  const engine::Context& context = engine.context;
  Json answer = {{"status", "ok"}, {"quota", nullptr}, {"levels", Json::array()}};
  engine::for_each_level(context.books, item, [&](std::uint32_t quota, unsigned depth, shm::Kind kind) {
    shm::Obstacle obstacle = shm::obstacle_at(context.segment, {item, false}, depth, 0, context.now);
    // A reserve would ask the lender again; this goes by what it last said.
    if (obstacle.verdict == shm::Verdict::no_headroom && engine.loans.lends(quota) &&
        item.amount > obstacle.available)
      obstacle.verdict = shm::Verdict::over_limit;
    const auto [status, reason] = status_and_reason(obstacle.verdict);
    Json level = quota_row(engine, quota);
    level.update(
        {{"available",
          shm::standing_of(context.segment, context.segment.records[quota], kind, context.now).available()},
         {"rule", describe_rule(*engine.quotas.rule(quota), engine.quotas.limit(quota))},
         {"origins", origins_of(engine, quota)},
         {"verdict", status},
         {"reason", reason}});
    // From the leaf up, so the highest level that refuses is named, as a reserve would name it.
    if (status == "never_fits" || (status != "ok" && answer["status"] != "never_fits"))
      answer.update({{"status", status}, {"quota", level["quota"]}});
    answer["levels"].insert(answer["levels"].begin(), std::move(level));
  });
  return answer;
}

}  // namespace

Json vitals_of(Engine& engine) {
  const engine::Context& context = engine.context;
  const engine::Tally& tally = context.tally;
  return {{"position", context.recorder.writer().appended()},
          {"durable_position", context.recorder.writer().durable()},
          {"reclaim_lag_ms", engine.reaper.lag_ms()},
          {"ledger_lag_ms", context.recorder.lag_ms()},
          {"clients", engine.sessions.count_clients()},
          {"quotas", context.books.open_quotas()},
          {"max_quotas", context.config->segment.max_quotas},
          {"holds", context.books.live_holds()},
          {"max_holds", context.config->segment.max_holds},
          {"keys", context.books.live_keys()},
          {"max_keys", context.config->keys.capacity},
          {"reserves", tally.reserves},
          {"refusals", tally.refusals},
          {"expiries", tally.expiries},
          {"takeovers", tally.takeovers},
          {"recounts", tally.recounts},
          {"repairs", tally.repairs},
          {"lanes_reclaimed", tally.lanes_reclaimed},
          {"evictions", tally.evictions},
          {"shadow_refusals", tally.shadow_refusals},
          {"thresholds", tally.thresholds},
          {"rebuilds", tally.rebuilds}};
}

Json quota_row(const Engine& engine, std::uint32_t quota) {
  const engine::Context& context = engine.context;
  const shm::Record& record = context.segment.records[quota];
  const shm::Standing standing =
      shm::standing_of(context.segment, record, engine.quotas.kind(quota), context.now);
  const bool is_rate = engine.quotas.rule(quota)->rate.units != 0;  // a lent one is served as a capacity
  const std::int64_t window_end_ms = is_rate ? 0 : context.books.account(quota).window_end_wall_ms;
  const std::uint64_t updated_ms = record.updated_ms.peek() & shm::kMaxTimeMs;
  Json row = {{"quota", context.books.account(quota).name},
              {"kind", name_of(is_rate ? shm::Kind::rate : engine.quotas.kind(quota))},
              {"limit", standing.limit},
              {"committed", standing.committed},
              {"reserved", standing.reserved},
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
  if (engine.quotas.rule(quota)->shadow) row["shadow_refusals"] = engine.bookkeeper.shadow_refusals(quota);
  return row;
}

void add_report_routes(Desk& desk, core::Core& core, const std::function<Json()>& more_status) {
  desk.route("status", Role::user, [&core, more_status](const Json&, const Peer&, const Reply& reply) {
    core.post([&core, reply, more = more_status()](Engine& engine) {
      const auto answer = [&core, &engine, reply, more] {
        // So that `position` covers all that clients have done, and a reconciliation can be made as of it.
        engine.context.recorder.end_frame();
        Json status = status_of(engine, core.io_name());
        status.update(more);
        reply(std::move(status));
      };
      engine.context.recorder.has_room() ? engine.lanes.after_drain(answer) : answer();
    });
  });
  desk.route("list", Role::user, [&core](const Json& request, const Peer&, const Reply& reply) {
    core.post([prefix = text_of(request, "prefix", ""), first = cursor_of(request), reply](Engine& engine) {
      const std::vector<ledger::Account>& accounts = engine.context.books.accounts();
      reply(page(first, accounts.size(), [&](std::uint32_t quota) {
        const bool shown = engine.quotas.rule(quota) != nullptr &&
                           engine.quotas.stage(quota) != engine::Quotas::Stage::hidden;
        return shown && is_listed_under(accounts[quota].name, prefix) ? quota_row(engine, quota) : Json();
      }));
    });
  });
  desk.route("holds", Role::user, [&core](const Json& request, const Peer&, const Reply& reply) {
    after_drain(core, reply,
                [prefix = text_of(request, "quota", ""), first = cursor_of(request), reply](Engine& engine) {
                  const ledger::Books& books = engine.context.books;
                  const auto is_wanted = [&](const ledger::Item& item) {
                    return is_listed_under(books.account(item.quota).name, prefix);
                  };
                  reply(page(first, books.slots_seen(), [&](std::uint32_t slot) {
                    const ledger::Hold* hold = books.hold(slot);
                    return hold != nullptr && std::ranges::any_of(hold->items, is_wanted)
                               ? hold_row(engine, slot, *hold)
                               : Json();
                  }));
                });
  });
  desk.route("explain", Role::user, [&core](const Json& request, const Peer&, const Reply& reply) {
    const std::uint64_t amount = std::min(whole_number(request, "amount"), shm::kMaxAmount + 1);
    after_drain(core, reply, [name = text_of(request, "quota"), amount, reply](Engine& engine) {
      const std::uint32_t quota = open_quota(engine, name);
      engine.context.recorder.after_write([&engine, quota, amount, reply] {
        if (engine.quotas.rule(quota) == nullptr)
          return reply(failure("unknown_quota", "the quota has just left the config"));
        reply(explanation(engine, engine.quotas.item(quota, amount)));
      });
    });
  });
}

}  // namespace allot::server
