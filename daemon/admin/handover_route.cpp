#include "daemon/admin/routes.hpp"
#include "ledger/search/search.hpp"

namespace allot::server {
namespace {

using engine::Engine;
using engine::LostSettlement;
using Settlements = std::vector<LostSettlement>;

constexpr std::size_t kMaxSettlements = 1000;

Settlements settlements_in(const Json& request) {
  Settlements settlements;
  for (const Json& each : request.value("endings", Json::array())) {
    LostSettlement settlement{whole_number(each, "number")};
    if (each.contains("id")) settlement.id = parsed_id(text_of(each, "id"));
    if (each.contains("key") && settlement.id)
      settlement.key = shm::KeyClaim::from_words(each["key"].at(0), each["key"].at(1));
    for (const Json& item : each.at("items"))
      settlement.items.push_back({item.at(0), item.at(1), item.at(2)});
    if (settlements.size() == kMaxSettlements ||
        (!settlements.empty() && settlement.number <= settlements.back().number) ||
        settlement.items.size() > shm::kMaxItems ||
        std::ranges::any_of(settlement.items, [](const auto& item) { return item.used > shm::kMaxAmount; }))
      throw Refused("invalid", "these are not a journal's entries");
    settlements.push_back(std::move(settlement));
  }
  return settlements;
}

struct Source {
  std::uint64_t segment;
  std::uint32_t journal;
};

struct Remainder {
  enum class Segment { present, forgotten, lost } segment = Segment::lost;
  bool is_busy = false;
  Settlements commits;  // whose holds do not stand
};

// Answers once the ledger has the settlements, its own and those that came before.
Remainder end_standing_holds(core::Core& core, Source source, const Settlements& settlements) {
  return core.call<Remainder>([source, settlements](Engine& engine, const auto& done) {
    const std::optional<std::uint64_t> booked =
        engine.lost_settlements.booked_through(source.segment, source.journal);
    if (!booked) {
      const bool is_present = source.segment == engine.context.segment.identity.segment_id;
      return done({is_present ? Remainder::Segment::present : Remainder::Segment::forgotten});
    }
    Remainder rest;
    for (const LostSettlement& settlement : settlements) {
      if (settlement.number <= *booked) continue;
      const shm::ResultCode code = engine.lost_settlements.end(settlement);
      rest.is_busy |= code == shm::ResultCode::retry || code == shm::ResultCode::journal_full;
      if (code != shm::ResultCode::ok && !settlement.items.empty()) rest.commits.push_back(settlement);
    }
    engine.journals.after_drain(
        [&engine, done, rest] { engine.context.recorder.after_sync([done, rest] { done(rest); }); });
  });
}

// Notes what the hold's expiry has committed. Nothing is left if its owner, or whoever had its id, has
// repeated the commit on the new segment.
std::optional<LostSettlement> unbooked_part(core::Core& core, LostSettlement commit) {
  const std::optional<ledger::HoldOutcome> hold =
      commit.id ? ledger::find_outcome(core.index(), *commit.id) : std::nullopt;
  if (!hold) return commit;
  if (hold->settlement == ledger::SettlementKind::committed || ledger::find_late_charge(core.index(), *hold))
    return std::nullopt;
  for (std::size_t index = 0; index < std::min(hold->used.size(), commit.items.size()); ++index)
    commit.items[index].progress = hold->used[index];
  return commit;
}

Json take_over(core::Core& core, Source source, const Settlements& settlements, std::mutex& charging) {
  const std::scoped_lock lock(charging);
  Remainder rest = end_standing_holds(core, source, settlements);
  if (rest.segment == Remainder::Segment::forgotten)
    throw Refused("invalid", "the ledger has no such lost segment");
  if (rest.is_busy) throw Refused("busy", "the daemon's journal is full");
  if (rest.segment == Remainder::Segment::present || settlements.empty())
    return {{"status", "ok"}, {"lost", rest.segment == Remainder::Segment::lost}};
  Settlements unbooked;
  for (const LostSettlement& commit : rest.commits) {
    if (std::optional<LostSettlement> part = unbooked_part(core, commit))
      unbooked.push_back(std::move(*part));
  }
  const bool is_whole = core.call<bool>([source, commits = std::move(unbooked),
                                         last = settlements.back().number](Engine& engine, const auto& done) {
    const std::uint64_t booked =
        engine.lost_settlements.booked_through(source.segment, source.journal).value_or(last);
    bool all = true;
    for (const LostSettlement& commit : commits)
      all &= commit.number <= booked || engine.lost_settlements.charge(commit);
    // In the same frame as the charges.
    if (last > booked) engine.lost_settlements.set_booked_through(source.segment, source.journal, last);
    engine.after_effect([done, all] { done(all); });
  });
  return {{"status", "ok"}, {"lost", true}, {"whole", is_whole}};
}

}  // namespace

void add_handover_route(Dispatcher& dispatcher, core::Core& core,
                        const std::shared_ptr<std::mutex>& charging) {
  dispatcher.route(
      "hand_over", Role::user,
      [&dispatcher, &core, charging](const Json& request, const Peer&, const Reply& reply) {
        const std::uint64_t journal = request.contains("lane") ? whole_number(request, "lane") : 0;
        if (journal > UINT16_MAX) throw Refused("invalid", "no segment has such a journal");
        const Source source{request.at("segment").get<std::uint64_t>(), static_cast<std::uint32_t>(journal)};
        dispatcher.answer_from_worker(
            reply,
            [&core, source, settlements = settlements_in(request), charging] {
              return take_over(core, source, settlements, *charging);
            },
            Queue::lookups);
      });
}

}  // namespace allot::server
