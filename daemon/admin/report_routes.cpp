#include "base/text/units.hpp"
#include "daemon/admin/engine_tasks.hpp"
#include "daemon/admin/figures.hpp"
#include "daemon/admin/routes.hpp"
#include "shm/layout/hold_id.hpp"

namespace allot::server {
namespace {

using engine::Engine;

// A page is short enough not to hold the engine up.
constexpr std::size_t kRowsPerPage = 500;
constexpr std::uint32_t kLooksPerPage = 100'000;

void answer_status(Engine& engine, std::string_view io, const Json& more, const Reply& reply) {
  const auto answer = [&engine, io, more, reply] {
    // So that `position` covers all that clients have done, and a reconciliation can be made as of it.
    engine.context.recorder.end_frame();
    const log::Writer& writer = engine.context.recorder.writer();
    Json status = vitals_of(engine);
    status.update({{"status", "ok"}, {"io", io}});
    if (writer.health() != log::Health::ok) status.update(failure("unavailable", writer.health_message()));
    status.update(more);
    reply(std::move(status));
  };
  engine.context.recorder.has_room() ? engine.journals.after_drain(answer) : answer();
}

Json hold_row(const Engine& engine, std::uint32_t slot, const ledger::LiveHold& hold) {
  const engine::Context& context = engine.context;
  Json quotas = Json::object();
  Json budgets = Json::object();
  for (const ledger::RecordedItem& item : hold.items) {
    const std::string& name = context.ledger_state.account(item.quota).name;
    quotas[name] = quotas.value(name, std::uint64_t{0}) + item.amount;
    if (const config::Rule* rule = engine.quotas.rule(item.quota); rule != nullptr && rule->is_budget())
      budgets[name] = rule->money_places;
  }
  const std::uint32_t pid = std::bit_cast<shm::Holder>(context.segment.slots[slot].holder.load()).pid;
  Json row = {{"id", shm::format_hold_id({slot, hold.generation, hold.created_ms})},
              {"quotas", quotas},
              {"pid", pid != 0 ? Json(pid) : Json()},
              {"since", text::format_time(context.wall(hold.created_ms))},
              {"expires_at", text::format_time(context.wall(hold.deadline_ms))}};
  if (!budgets.empty()) row["money_places"] = std::move(budgets);
  return row;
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

Json page_of_quotas(const Engine& engine, const std::string& prefix, std::uint64_t first) {
  const std::vector<ledger::Account>& accounts = engine.context.ledger_state.accounts();
  return page(first, accounts.size(), [&](std::uint32_t quota) {
    const bool wanted = is_shown(engine, quota) && is_listed_under(accounts[quota].name, prefix);
    return wanted ? quota_row(engine, quota) : Json();
  });
}

Json page_of_holds(const Engine& engine, const std::string& prefix, std::uint64_t first) {
  const ledger::LedgerState& ledger_state = engine.context.ledger_state;
  const auto is_wanted = [&](const ledger::RecordedItem& item) {
    return is_listed_under(ledger_state.account(item.quota).name, prefix);
  };
  return page(first, ledger_state.slots_seen(), [&](std::uint32_t slot) {
    const ledger::LiveHold* hold = ledger_state.hold(slot);
    const bool wanted = hold != nullptr && std::ranges::any_of(hold->items, is_wanted);
    return wanted ? hold_row(engine, slot, *hold) : Json();
  });
}

}  // namespace

void add_report_routes(Dispatcher& dispatcher, core::Core& core, const std::function<Json()>& more_status) {
  dispatcher.route("status", Role::user, [&core, more_status](const Json&, const Peer&, const Reply& reply) {
    core.post([io = core.io_name(), more = more_status(), reply](Engine& engine) {
      answer_status(engine, io, more, reply);
    });
  });
  dispatcher.route("list", Role::user, [&core](const Json& request, const Peer&, const Reply& reply) {
    core.post([prefix = text_of(request, "prefix", ""), first = cursor_of(request), reply](Engine& engine) {
      reply(page_of_quotas(engine, prefix, first));
    });
  });
  dispatcher.route("holds", Role::user, [&core](const Json& request, const Peer&, const Reply& reply) {
    after_drain(core, reply,
                [prefix = text_of(request, "quota", ""), first = cursor_of(request), reply](Engine& engine) {
                  reply(page_of_holds(engine, prefix, first));
                });
  });
  add_explain_route(dispatcher, core);
}

}  // namespace allot::server
