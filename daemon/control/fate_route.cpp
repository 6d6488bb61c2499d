#include "daemon/control/routes.hpp"
#include "ledger/books/history.hpp"
#include "ledger/books/search.hpp"
#include "shm/hold_id.hpp"

namespace allot::server {
namespace {

using engine::Engine;

ledger::HoldId parsed_id(const std::string& text) {
  const std::optional<shm::HoldId> id = shm::parse_hold_id(text);
  if (!id) throw Refused("invalid", "not a reservation's id");
  return {id->slot, id->generation, id->created_ms};
}

// The books at a position that is durable.
struct Moment {
  log::Position position;
  std::int64_t wall_less_steady_ms;
  std::vector<std::string> names;
};

Moment durable_moment(core::Core& core, const ledger::Items& items) {
  return core.call<Moment>([items](Engine& engine, const auto& done) {
    engine.lanes.after_drain([&engine, items, done] {
      const ledger::Books& books = engine.context.books;
      engine.context.recorder.end_frame();
      Moment moment{engine.context.recorder.writer().appended(), books.wall_less_steady_ms()};
      for (const ledger::Item& item : items)
        moment.names.push_back(item.quota < books.accounts().size() ? books.account(item.quota).name : "");
      engine.context.recorder.after_sync([done, moment] { done(moment); });
    });
  });
}

std::vector<std::string> names_at(const core::Core& core, const ledger::Fate& fate) {
  ledger::History history(core.ledger_dir(), log::local_disk(), core.keys());
  history.skip_to(fate.ending_frame);
  std::vector<std::string> names;
  history.next([&](const ledger::Event& event, const ledger::Books& books, const log::Frame&) {
    const auto* ended = std::get_if<ledger::Ended>(&event);
    if (ended == nullptr || ended->slot != fate.id.slot || !names.empty() ||
        books.hold(ended->slot) == nullptr || books.hold(ended->slot)->generation != fate.id.generation) {
      return;
    }
    for (const ledger::Item& item : fate.items) names.push_back(books.account(item.quota).name);
  });
  return names;
}

// Returns false, and charges nothing, if a quota has gone or none of them charges overruns.
bool charge(Engine& engine, const ledger::HoldId& id, const std::vector<std::string>& names,
            const ledger::Amounts& amounts) {
  ledger::Charged event{.id = id};
  bool any_charges = false;
  for (std::size_t index = 0; index < names.size(); ++index) {
    const engine::Registry::Opened opened = engine.registry.open(names[index]);
    if (opened.verdict != shm::Verdict::ok) return false;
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
ledger::Amounts charge_once(core::Core& core, log::Reader& reader, const ledger::Fate& fate,
                            ledger::Amounts amounts, std::mutex& one_at_a_time) {
  const std::scoped_lock lock(one_at_a_time);
  if (amounts.empty()) {
    for (const ledger::Item& item : fate.items) amounts.push_back(item.amount);
  }
  if (amounts.size() != fate.items.size() || *std::ranges::max_element(amounts) > shm::kMaxAmount) {
    throw Refused("invalid", "a commit has one amount for each quota of its reserve");
  }
  Moment moment = durable_moment(core, fate.items);
  const ledger::Aftermath aftermath = ledger::find_aftermath(reader, fate, moment.position, core.keys());
  if (aftermath.charged) return *aftermath.charged;
  if (aftermath.quota_was_evicted) moment.names = names_at(core, fate);
  const bool charged =
      core.call<bool>([id = fate.id, names = moment.names, amounts](Engine& engine, const auto& done) {
        engine.after_effect([done, charged = charge(engine, id, names, amounts)] { done(charged); });
      });
  return charged ? amounts : ledger::Amounts{};
}

Json tell_fate(core::Core& core, const ledger::HoldId& id, const std::optional<ledger::Amounts>& late_commit,
               std::mutex& charging) {
  const Moment moment = durable_moment(core, {});
  log::Reader reader(core.ledger_dir());
  std::optional<ledger::Fate> fate = ledger::find_fate(reader, id, moment.position, core.keys());
  if (!fate) throw Refused("unknown_reservation", "the ledger has no such reservation");
  if (late_commit && fate->ending == ledger::Ending::expired)
    fate->used = charge_once(core, reader, *fate, *late_commit, charging);
  static constexpr std::array kStates = {"held", "committed", "released", "expired"};
  std::vector<std::uint64_t> held;
  for (const ledger::Item& item : fate->items) held.push_back(item.amount);
  return {{"status", "ok"},
          {"state", kStates.at(static_cast<std::size_t>(fate->ending.value_or(ledger::Ending{})))},
          {"expires_ms", static_cast<std::int64_t>(fate->deadline_ms) + moment.wall_less_steady_ms},
          {"held", held},
          {"used", std::vector(fate->used.begin(), fate->used.end())}};
}

}  // namespace

std::vector<std::string> quotas_of_hold(core::Core& core, const std::string& id) {
  using Names = std::vector<std::string>;
  const ledger::HoldId wanted = parsed_id(id);
  auto names = core.call<Names>([wanted](Engine& engine, const auto& done) {
    engine.lanes.after_drain([&books = engine.context.books, wanted, done] {
      Names found;
      const ledger::Hold* const hold = books.hold(wanted.slot);
      if (hold != nullptr && hold->generation == wanted.generation && hold->created_ms == wanted.created_ms) {
        for (const ledger::Item& item : hold->items) found.push_back(books.account(item.quota).name);
      }
      done(found);
    });
  });
  if (!names.empty()) return names;
  log::Reader reader(core.ledger_dir());
  const std::optional<ledger::Fate> fate =
      ledger::find_fate(reader, wanted, durable_moment(core, {}).position, core.keys());
  if (!fate) throw Refused("unknown_reservation", "the ledger has no such reservation");
  const Moment moment = durable_moment(core, fate->items);
  const bool renamed =
      fate->ending && ledger::find_aftermath(reader, *fate, moment.position, core.keys()).quota_was_evicted;
  return renamed ? names_at(core, *fate) : moment.names;
}

void add_fate_route(Desk& desk, core::Core& core) {
  const auto charging = std::make_shared<std::mutex>();
  desk.route("fate", Role::user,
             [&desk, &core, charging](const Json& request, const Peer&, const Reply& reply) {
               const ledger::HoldId id = parsed_id(text_of(request, "id"));
               std::optional<ledger::Amounts> late_commit;
               if (request.contains("commit")) {
                 const auto amounts = request["commit"].get<std::vector<std::uint64_t>>();
                 late_commit.emplace(amounts.begin(), amounts.end());
               }
               desk.answer_from_worker(reply, [&core, id, late_commit, charging] {
                 return tell_fate(core, id, late_commit, *charging);
               });
             });
}

}  // namespace allot::server
