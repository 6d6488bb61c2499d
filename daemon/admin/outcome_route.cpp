#include "daemon/admin/routes.hpp"
#include "ledger/search/search.hpp"
#include "shm/layout/hold_id.hpp"

namespace allot::server {
namespace {

using engine::Engine;

// A moment at which the ledger's files have all that clients had done before it was asked for.
struct Moment {
  log::Position durable;
  std::int64_t wall_less_steady_ms;
};

Moment written_moment(core::Core& core) {
  return core.call<Moment>([](Engine& engine, const auto& done) {
    engine.journals.after_drain([&context = engine.context, done] {
      context.recorder.after_write([&context, done] {
        done({context.recorder.writer().durable(), context.ledger_state.wall_less_steady_ms()});
      });
    });
  });
}

void await_sync(core::Core& core) {
  core.call<bool>(
      [](Engine& engine, const auto& done) { engine.context.recorder.after_sync([done] { done(true); }); });
}

ledger::HoldOutcome known_outcome(core::Core& core, const ledger::RecordedId& id) {
  std::optional<ledger::HoldOutcome> hold_outcome = ledger::find_outcome(core.index(), id);
  if (!hold_outcome) throw Refused("unknown_reservation", "the ledger has no such reservation");
  return std::move(*hold_outcome);
}

// Returns false, and charges nothing, if a quota has gone or none of them charges overruns.
bool charge(Engine& engine, const ledger::RecordedId& id, const std::vector<std::string>& names,
            const ledger::Amounts& amounts) {
  ledger::Charged event{.id = id};
  bool any_charges = false;
  for (std::size_t index = 0; index < names.size(); ++index) {
    const engine::Registry::Opened opened = engine.registry.open(names[index]);
    if (opened.code != shm::ResultCode::ok) return false;
    const bool charges = engine.quotas.charges_overrun(opened.quota);
    // A quota that refuses overruns is passed over, so that it does not hide the others' usage.
    event.items.push_back(engine::booked(engine.quotas.item(opened.quota, charges ? amounts[index] : 0)));
    any_charges |= charges;
  }
  event.asked = amounts;
  if (any_charges) engine.adjustments.charge_late(event);
  return any_charges;
}

// Returns the amounts that the expired reservation has been charged, by this request or an earlier one.
ledger::Amounts charge_once(core::Core& core, const ledger::HoldOutcome& hold_outcome,
                            ledger::Amounts amounts, std::mutex& one_at_a_time) {
  const std::scoped_lock lock(one_at_a_time);
  if (amounts.empty()) {
    for (const ledger::RecordedItem& item : hold_outcome.items) amounts.push_back(item.amount);
  }
  if (amounts.size() != hold_outcome.items.size() || *std::ranges::max_element(amounts) > shm::kMaxAmount) {
    throw Refused("invalid", "a commit has one amount for each quota of its reserve");
  }
  await_sync(core);  // an earlier request may have given up waiting for its charge
  if (std::optional<ledger::Amounts> earlier = ledger::find_late_charge(core.index(), hold_outcome))
    return *earlier;
  const bool charged = core.call<bool>(
      [id = hold_outcome.id, names = hold_outcome.names, amounts](Engine& engine, const auto& done) {
        engine.after_effect([done, charged = charge(engine, id, names, amounts)] { done(charged); });
      });
  return charged ? amounts : ledger::Amounts{};
}

Json tell_outcome(core::Core& core, const ledger::RecordedId& id,
                  const std::optional<ledger::Amounts>& late_commit, std::mutex& charging) {
  const Moment moment = written_moment(core);
  ledger::HoldOutcome hold_outcome = known_outcome(core, id);
  if (hold_outcome.position > moment.durable) await_sync(core);
  if (late_commit && hold_outcome.settlement == ledger::SettlementKind::expired)
    hold_outcome.used = charge_once(core, hold_outcome, *late_commit, charging);
  static constexpr std::array kStates = {"held", "committed", "released", "expired"};
  std::vector<std::uint64_t> held;
  for (const ledger::RecordedItem& item : hold_outcome.items) held.push_back(item.amount);
  return {{"status", "ok"},
          {"state",
           kStates.at(static_cast<std::size_t>(hold_outcome.settlement.value_or(ledger::SettlementKind{})))},
          {"expires_ms", static_cast<std::int64_t>(hold_outcome.deadline_ms) + moment.wall_less_steady_ms},
          {"held", held},
          {"used", std::vector(hold_outcome.used.begin(), hold_outcome.used.end())}};
}

}  // namespace

ledger::RecordedId parsed_id(const std::string& text) {
  const std::optional<shm::HoldId> id = shm::parse_hold_id(text);
  if (!id) throw Refused("invalid", "not a reservation's id");
  return {id->slot, id->generation, id->created_ms};
}

std::vector<std::string> quotas_of_hold(core::Core& core, const std::string& id) {
  using Names = std::vector<std::string>;
  const ledger::RecordedId wanted = parsed_id(id);
  auto names = core.call<Names>([wanted](Engine& engine, const auto& done) {
    engine.journals.after_drain([&ledger_state = engine.context.ledger_state, wanted, done] {
      Names found;
      const ledger::LiveHold* const hold = ledger_state.hold(wanted.slot);
      if (hold != nullptr && hold->generation == wanted.generation && hold->created_ms == wanted.created_ms) {
        for (const ledger::RecordedItem& item : hold->items)
          found.push_back(ledger_state.account(item.quota).name);
      }
      done(found);
    });
  });
  if (!names.empty()) return names;
  written_moment(core);
  return known_outcome(core, wanted).names;
}

void add_outcome_route(Dispatcher& dispatcher, core::Core& core) {
  const auto charging = std::make_shared<std::mutex>();
  add_handover_route(dispatcher, core, charging);
  dispatcher.route(
      "fate", Role::user,
      [&dispatcher, &core, charging](const Json& request, const Peer&, const Reply& reply) {
        const ledger::RecordedId id = parsed_id(text_of(request, "id"));
        std::optional<ledger::Amounts> late_commit;
        if (request.contains("commit")) {
          const auto amounts = request["commit"].get<std::vector<std::uint64_t>>();
          late_commit.emplace(amounts.begin(), amounts.end());
        }
        dispatcher.answer_from_worker(
            reply,
            [&core, id, late_commit, charging] { return tell_outcome(core, id, late_commit, *charging); },
            Queue::lookups);
      });
}

}  // namespace allot::server
