#include "billing/pricing/price_name.hpp"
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
  std::optional<ledger::HoldOutcome> outcome = ledger::find_outcome(core.index(), id);
  if (!outcome) throw Refused("unknown_reservation", "the ledger has no such reservation");
  return std::move(*outcome);
}

// A commit as a request gives it.
struct LateCommit {
  ledger::Amounts amounts;  // with `usage`, only those of the other quotas
  std::map<std::string, std::uint64_t> usage;
};

// The same with an amount for each of the hold's items, and then for each meter that it lacks.
struct WholeCommit {
  std::vector<std::string> names;
  ledger::Amounts amounts;
};

bool is_priced(const ledger::HoldOutcome& hold) { return hold.items.back().shape == 0; }

bool is_metered_price(std::string_view name) { return name.starts_with(shm::kBeforeMeteredQuota); }

// Whether its reserve named neither its budget nor its prices. Answers leave those out.
bool is_on_credit(const std::vector<std::string>& names) { return is_metered_price(names.back()); }

void set_metered_amounts(WholeCommit& commit) {
  for (std::size_t price = 0; price < commit.names.size(); ++price) {
    if (!is_metered_price(commit.names[price])) continue;
    const std::string quota = commit.names[price].substr(shm::kBeforeMeteredQuota.size());
    commit.amounts[price] = 0;
    for (std::size_t index = 0; index < price; ++index)
      commit.amounts[price] += commit.names[index] == quota ? commit.amounts[index] : 0;
  }
}

// As the hold's caller knows them.
std::vector<std::uint64_t> shown(const ledger::HoldOutcome& hold, const ledger::Amounts& amounts) {
  if (amounts.empty() || !is_on_credit(hold.names)) return {amounts.begin(), amounts.end()};
  return {amounts.begin() + 1, amounts.end() - std::ranges::count_if(hold.names, is_metered_price)};
}

WholeCommit spelt_out(const ledger::HoldOutcome& hold, const LateCommit& commit) {
  WholeCommit whole{hold.names, commit.amounts};
  const bool takes_usage = is_priced(hold) && !is_on_credit(hold.names);
  const bool has_usage = !commit.usage.empty() || is_on_credit(hold.names);
  if (has_usage && !commit.amounts.empty()) whole.amounts.insert(whole.amounts.begin(), 0);
  for (const ledger::RecordedItem& item : hold.items) {
    if (commit.amounts.empty() && !(has_usage && item.shape == 0)) whole.amounts.push_back(item.amount);
    if (has_usage && item.shape == 0 && whole.amounts.size() < shm::kMaxItems) whole.amounts.push_back(0);
  }
  const bool is_whole = commit.amounts.empty() && commit.usage.empty();
  if (whole.amounts.size() != hold.items.size() || (!is_whole && commit.usage.empty() == takes_usage))
    throw Refused("invalid", "a commit has one amount for each quota of its reserve, and usage if that had");
  const auto meter_end = [](const std::string& name) { return std::min(name.find('/', 1), name.size()); };
  for (const auto& [meter, amount] : commit.usage) {
    const auto is_it = [&](const std::string& name) {
      return name.substr(0, meter_end(name)) == '/' + meter;
    };
    if (const auto found = std::ranges::find_if(hold.names, is_it); found != hold.names.end()) {
      whole.amounts[found - hold.names.begin()] = amount;
    } else if (amount != 0) {
      if (whole.amounts.size() == shm::kMaxItems)
        throw Refused("invalid", "a call has at most 8 quotas and meters");
      whole.names.push_back('/' + meter + hold.names.back().substr(meter_end(hold.names.back())));
      whole.amounts.push_back(amount);
    }
  }
  set_metered_amounts(whole);
  if (std::ranges::max(whole.amounts) > shm::kMaxAmount)
    throw Refused("invalid", "an amount is out of range");
  return whole;
}

bool bills_a_quota(const config::Config& config, const std::string& price,
                   std::span<const std::string> names) {
  const billing::Meter& meter = *config.metering.catalog->meter(billing::PriceName::parse(price)->meter);
  return std::ranges::any_of(
      names, [&](const std::string& name) { return billing::tenant_in(meter.quota, name).has_value(); });
}

Refused no_room() {
  return {"table_full", "no room for a record that the commit needs; raise `max_quotas` in [segment]"};
}

// Of the commit's first `count` items, or why it cannot add a meter that was not reserved.
std::variant<std::uint64_t, Refused> cost_of(Engine& engine, const WholeCommit& commit, std::size_t reserved,
                                             std::size_t count) {
  shm::u128 parts = 0;
  for (std::size_t index = 1; index < commit.names.size(); ++index) {
    if (!commit.names[index].starts_with('/')) continue;
    const engine::Registry::Opened opened = engine.registry.open_price(commit.names[index], index < reserved);
    if (opened.code == shm::ResultCode::no_record) return no_room();
    const engine::ListedPrice listed =
        opened.code == shm::ResultCode::ok ? *engine.quotas.price(opened.quota) : engine::ListedPrice();
    if (index >= reserved && listed.unit.has(shm::UnitPrice::kEnded))
      return Refused("unpriced", "no price covers a meter that the commit adds");
    if (index >= reserved && bills_a_quota(*engine.context.config, commit.names[index], commit.names))
      return Refused("invalid", "a commit cannot add a meter that one of its quotas is billed to");
    if (index < count) parts += listed.parts_for(commit.amounts[index]);
  }
  return std::min(shm::cost_of(parts), shm::kMaxAmount);
}

void price(core::Core& core, WholeCommit& commit, std::size_t reserved, std::size_t count) {
  const auto cost = core.call<std::variant<std::uint64_t, Refused>>(
      [=](Engine& engine, const auto& done) { done(cost_of(engine, commit, reserved, count)); });
  if (const Refused* const refused = std::get_if<Refused>(&cost)) throw *refused;
  commit.amounts[0] = std::get<std::uint64_t>(cost);
}

// Charges what the settlement has left of the commit. It charges nothing if a quota cannot be opened, or
// if the hold has expired and none of them charges overruns.
shm::ResultCode charge(Engine& engine, const ledger::HoldOutcome& hold, const WholeCommit& commit) {
  ledger::Charged event{.id = hold.id, .asked = commit.amounts};
  const bool was_committed = hold.settlement == ledger::SettlementKind::committed;
  const auto used = [&](std::size_t index) { return index < hold.used.size() ? hold.used[index] : 0; };
  std::map<std::string_view, bool> charges;
  shm::u128 parts = 0;
  for (std::size_t index = 0; index < commit.names.size(); ++index) {
    const std::string_view name = commit.names[index];
    const bool is_usage = name.starts_with('/');
    const engine::Registry::Opened opened =
        is_usage ? engine.registry.open_price(name, true) : engine.registry.open(name);
    if (opened.code != shm::ResultCode::ok) return opened.code;
    // A quota that refuses overruns is passed over, so that it does not hide the others' usage. A price goes
    // with its metered quota, or else with the budget, and what needs credit goes with the budget too.
    charges[name] = is_metered_price(name) ? charges[name.substr(shm::kBeforeMeteredQuota.size())]
                    : is_usage             ? charges[commit.names[0]]
                                           : was_committed || engine.quotas.charges_overrun(opened.quota);
    if (std::ranges::count(commit.names, std::string(shm::kBeforeMeteredQuota).append(name)) != 0)
      charges[name] &= charges[commit.names[0]];
    const std::uint64_t rest = charges[name] ? engine::saturating_sub(commit.amounts[index], used(index)) : 0;
    event.items.push_back(engine::booked(engine.quotas.item(opened.quota, rest)));
    if (is_usage) parts += engine.quotas.price(opened.quota)->parts_for(used(index) + rest);
  }
  // Only what is billed takes credit.
  if (std::ranges::any_of(hold.names, is_metered_price)) {
    const std::uint64_t cost = std::min(shm::cost_of(parts), shm::kMaxAmount);
    event.items[0].amount = engine::saturating_sub(cost, used(0));
  }
  if (is_on_credit(hold.names)) charges.erase(commit.names[0]);
  const bool any_charges = std::ranges::any_of(charges, [](const auto& each) { return each.second; });
  if (any_charges) engine.adjustments.charge_late(event);
  return any_charges ? shm::ResultCode::ok : shm::ResultCode::ended;
}

// Returns the commit that the ended reservation has been charged for, by this request or an earlier one.
ledger::Amounts charge_once(core::Core& core, const ledger::HoldOutcome& hold, const WholeCommit& commit,
                            std::mutex& one_at_a_time) {
  const std::scoped_lock lock(one_at_a_time);
  await_sync(core);  // an earlier request may have given up waiting for its charge
  if (std::optional<ledger::Amounts> earlier = ledger::find_late_charge(core.index(), hold)) return *earlier;
  const auto code =
      core.call<shm::ResultCode>([hold = hold, commit = commit](Engine& engine, const auto& done) {
        engine.after_effect([done, made = charge(engine, hold, commit)] { done(made); });
      });
  if (code == shm::ResultCode::no_record) throw no_room();
  return code == shm::ResultCode::ok ? commit.amounts : ledger::Amounts{};
}

// Whether the commit is the one that was made, but for meters that the reserve did not have.
bool only_adds_meters(const ledger::HoldOutcome& hold, const WholeCommit& commit) {
  return hold.settlement == ledger::SettlementKind::committed && commit.amounts.size() > hold.used.size() &&
         std::equal(hold.used.begin() + 1, hold.used.end(), commit.amounts.begin() + 1);
}

Json tell_outcome(core::Core& core, const ledger::RecordedId& id,
                  const std::optional<LateCommit>& late_commit, std::mutex& charging) {
  const Moment moment = written_moment(core);
  const ledger::HoldOutcome hold = known_outcome(core, id);
  if (hold.position > moment.durable) await_sync(core);
  ledger::Amounts used = hold.used;
  WholeCommit commit;
  const bool has_expired = hold.settlement == ledger::SettlementKind::expired;
  if (late_commit && (has_expired || !late_commit->usage.empty())) {
    commit = spelt_out(hold, *late_commit);
    const std::size_t count = hold.settlement ? commit.amounts.size() : hold.items.size();
    if (is_priced(hold)) price(core, commit, hold.items.size(), count);
    commit.amounts.resize(count);
    if (has_expired || only_adds_meters(hold, commit)) used = charge_once(core, hold, commit, charging);
  }
  static constexpr std::array kStates = {"held", "committed", "released", "expired"};
  ledger::Amounts held;
  for (const ledger::RecordedItem& item : hold.items) held.push_back(item.amount);
  return {{"status", "ok"},
          {"state", kStates.at(static_cast<std::size_t>(hold.settlement.value_or(ledger::SettlementKind{})))},
          {"expires_ms", static_cast<std::int64_t>(hold.deadline_ms) + moment.wall_less_steady_ms},
          {"priced", is_priced(hold) && !is_on_credit(hold.names)},
          {"held", shown(hold, held)},
          {"used", shown(hold, used)},
          {"asked", shown(hold, commit.amounts)}};
}

std::optional<LateCommit> late_commit_in(const Json& request) {
  if (!request.contains("commit")) return std::nullopt;
  const auto amounts = request["commit"].get<std::vector<std::uint64_t>>();
  if (amounts.size() + (request.contains("usage") ? 1 : 0) > shm::kMaxItems)
    throw Refused("invalid", "a commit has at most 8 amounts");
  LateCommit commit{{amounts.begin(), amounts.end()}};
  for (const Json& quantity : request.value("usage", Json::array())) {
    const std::string meter = quantity.at(0);
    if (meter.find('/') != std::string::npos || !commit.usage.emplace(meter, quantity.at(1)).second)
      throw Refused("invalid", "usage names each meter once");
  }
  return commit;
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
  if (names.empty()) {
    written_moment(core);
    names = known_outcome(core, wanted).names;
  }
  if (is_on_credit(names)) names.erase(names.begin());
  std::erase_if(names, [](const std::string& name) { return name.starts_with('/'); });
  return names;
}

void add_outcome_route(Dispatcher& dispatcher, core::Core& core) {
  const auto charging = std::make_shared<std::mutex>();
  add_handover_route(dispatcher, core, charging);
  dispatcher.route(
      "fate", Role::user,
      [&dispatcher, &core, charging](const Json& request, const Peer&, const Reply& reply) {
        const ledger::RecordedId id = parsed_id(text_of(request, "id"));
        const std::optional<LateCommit> late_commit = late_commit_in(request);
        dispatcher.answer_from_worker(
            reply,
            [&core, id, late_commit, charging] { return tell_outcome(core, id, late_commit, *charging); },
            Queue::lookups);
      });
}

}  // namespace allot::server
