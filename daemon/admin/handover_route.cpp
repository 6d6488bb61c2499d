#include "daemon/admin/routes.hpp"
#include "ledger/search/search.hpp"

namespace allot::server {
namespace {

using engine::Engine;
using engine::LostEnding;
using Endings = std::vector<LostEnding>;

constexpr std::size_t kMaxEndings = 1000;

Endings endings_in(const Json& request) {
  Endings endings;
  for (const Json& each : request.value("endings", Json::array())) {
    LostEnding ending{whole_number(each, "number")};
    if (each.contains("id")) ending.id = parsed_id(text_of(each, "id"));
    if (each.contains("key") && ending.id)
      ending.key = shm::KeyClaim::from_words(each["key"].at(0), each["key"].at(1));
    for (const Json& item : each.at("items")) ending.items.push_back({item.at(0), item.at(1), item.at(2)});
    if (endings.size() == kMaxEndings || (!endings.empty() && ending.number <= endings.back().number) ||
        ending.items.size() > shm::kMaxItems ||
        std::ranges::any_of(ending.items, [](const auto& item) { return item.used > shm::kMaxAmount; }))
      throw Refused("invalid", "these are not a journal's entries");
    endings.push_back(std::move(ending));
  }
  return endings;
}

struct Source {
  std::uint64_t segment;
  std::uint32_t lane;
};

struct Remainder {
  enum class Segment { present, forgotten, lost } segment = Segment::lost;
  bool is_busy = false;
  Endings commits;  // whose holds do not stand
};

// Answers once the ledger has the endings, its own and those that came before.
Remainder end_standing_holds(core::Core& core, Source source, const Endings& endings) {
  return core.call<Remainder>([source, endings](Engine& engine, const auto& done) {
    const std::optional<std::uint64_t> booked =
        engine.lost_endings.booked_through(source.segment, source.lane);
    if (!booked) {
      const bool is_present = source.segment == engine.context.segment.identity.segment_id;
      return done({is_present ? Remainder::Segment::present : Remainder::Segment::forgotten});
    }
    Remainder rest;
    for (const LostEnding& ending : endings) {
      if (ending.number <= *booked) continue;
      const shm::Verdict verdict = engine.lost_endings.end(ending);
      rest.is_busy |= verdict == shm::Verdict::retry || verdict == shm::Verdict::no_journal;
      if (verdict != shm::Verdict::ok && !ending.items.empty()) rest.commits.push_back(ending);
    }
    engine.lanes.after_drain(
        [&engine, done, rest] { engine.context.recorder.after_sync([done, rest] { done(rest); }); });
  });
}

// Its owner, or whoever had its id, may have repeated the commit on the new segment.
bool is_booked(core::Core& core, const LostEnding& commit) {
  const std::optional<ledger::Fate> fate =
      commit.id ? ledger::find_fate(core.index(), *commit.id) : std::nullopt;
  return fate && (fate->ending == ledger::Ending::committed || ledger::find_late_charge(core.index(), *fate));
}

Json take_over(core::Core& core, Source source, const Endings& endings, std::mutex& charging) {
  const std::scoped_lock lock(charging);
  Remainder rest = end_standing_holds(core, source, endings);
  if (rest.segment == Remainder::Segment::forgotten)
    throw Refused("invalid", "the ledger has no such lost segment");
  if (rest.is_busy) throw Refused("busy", "the daemon's journal is full");
  if (rest.segment == Remainder::Segment::present || endings.empty())
    return {{"status", "ok"}, {"lost", rest.segment == Remainder::Segment::lost}};
  std::erase_if(rest.commits, [&](const LostEnding& commit) { return is_booked(core, commit); });
  const bool is_whole = core.call<bool>([source, commits = std::move(rest.commits),
                                         last = endings.back().number](Engine& engine, const auto& done) {
    const std::uint64_t booked =
        engine.lost_endings.booked_through(source.segment, source.lane).value_or(last);
    bool all = true;
    for (const LostEnding& commit : commits)
      all &= commit.number <= booked || engine.lost_endings.charge(commit);
    // In the same frame as the charges.
    if (last > booked) engine.lost_endings.set_booked_through(source.segment, source.lane, last);
    engine.after_effect([done, all] { done(all); });
  });
  return {{"status", "ok"}, {"lost", true}, {"whole", is_whole}};
}

}  // namespace

void add_handover_route(Desk& desk, core::Core& core, const std::shared_ptr<std::mutex>& charging) {
  desk.route("hand_over", Role::user,
             [&desk, &core, charging](const Json& request, const Peer&, const Reply& reply) {
               const std::uint64_t lane = request.contains("lane") ? whole_number(request, "lane") : 0;
               if (lane > UINT16_MAX) throw Refused("invalid", "no segment has such a lane");
               const Source source{request.at("segment").get<std::uint64_t>(),
                                   static_cast<std::uint32_t>(lane)};
               desk.answer_from_worker(
                   reply,
                   [&core, source, endings = endings_in(request), charging] {
                     return take_over(core, source, endings, *charging);
                   },
                   Queue::lookups);
             });
}

}  // namespace allot::server
