// Left alone, the actors take turns: a client runs until it naps or ends, and the daemon for long enough to
// take an operation over and recount. A departure from that, before any access, is a switch to another actor
// or the death of the one that is running. The search runs every schedule of up to a given number of
// departures.
//
// It skips accesses that no other actor contests, since stopping before one is the same as stopping after it.
// Which those are is learnt from the runs, and the search repeats until it learns nothing more.
#include <sstream>

#include "tests/sim/world.hpp"

namespace allot::sim {
namespace {

struct Departure {
  std::uint64_t access;  // counted from the end of the prologue
  std::size_t to;        // the running actor itself stands for its death
  auto operator<=>(const Departure&) const = default;
};
using Departures = std::vector<Departure>;

struct Crossing {
  std::uint64_t access;
  std::size_t offset;
  std::uint8_t actor;
  std::uint8_t runnable;  // one bit an actor
  bool writes;
};

// Who has read and who has written each cell of the segment.
class Contention {
 public:
  void learn(const Access& access) {
    if (access.place.offset >= cells_.size()) cells_.resize(access.place.memory->bytes().size());
    std::uint8_t& actors = cells_[access.place.offset][access.writes ? 1 : 0];
    grew_ |= (actors >> access.actor & 1) == 0;
    actors |= 1 << access.actor;
  }
  [[nodiscard]] bool contested(const Crossing& crossing) const {
    const auto [readers, writers] = cells_[crossing.offset];
    return ((writers | (crossing.writes ? readers : 0)) & ~(1 << crossing.actor)) != 0;
  }
  bool take_growth() { return std::exchange(grew_, false); }

 private:
  std::vector<std::array<std::uint8_t, 2>> cells_;
  bool grew_ = false;
};

class TurnTaking final : public Schedule {
 public:
  TurnTaking(World& world, const Departures& departures, Contention& contention)
      : world_(world), departures_(departures), contention_(contention) {}

  bool interrupts(const Access& access) override {
    contention_.learn(access);
    ++accesses_;
    if (taken_ < departures_.size()) return departing_ = departures_[taken_].access == accesses_;
    std::uint8_t runnable = 0;
    for (std::size_t actor = 0; actor < kActors; ++actor) runnable |= world_.can_run(actor) << actor;
    crossings.push_back(
        {accesses_, access.place.offset, static_cast<std::uint8_t>(access.actor), runnable, access.writes});
    return false;
  }

  std::size_t choose() override {
    constexpr unsigned kRoundsATurn = 3;
    if (std::exchange(departing_, false)) {
      const std::size_t to = departures_[taken_++].to;
      rounds_ = 0;
      if (to == stopped_) stopped_ = kDaemon;
      if (to != running_ && running_ != kDaemon) stopped_ = running_;
      if (to != running_) return running_ = to;
      world_.kill(running_);
      if (running_ == kDaemon) return kDaemon;
    } else if (running_ == kDaemon && started_) {
      world_.machine.pass_us(26'000);
      if (++rounds_ < kRoundsATurn) return kDaemon;
    }
    started_ = true;
    rounds_ = 0;
    do {
      running_ = (running_ + 1) % kActors;
    } while (!world_.can_run(running_) || (running_ != kDaemon && running_ == stopped_ && others_remain()));
    return running_;
  }

  std::vector<Crossing> crossings;  // since the last departure

 private:
  [[nodiscard]] bool others_remain() const {
    for (std::size_t actor = 1; actor < kActors; ++actor) {
      if (actor != stopped_ && world_.can_run(actor)) return true;
    }
    return false;
  }

  World& world_;
  const Departures& departures_;
  Contention& contention_;
  std::uint64_t accesses_ = 0;
  std::size_t taken_ = 0;
  std::size_t running_ = kDaemon;
  std::size_t stopped_ = kDaemon;  // a client that was switched away from waits for the others to finish
  unsigned rounds_ = 0;
  bool departing_ = false;
  bool started_ = false;
};

class Explorer {
 public:
  Explorer(const Scenario& scenario, const Options& options) : stage_(scenario, options) {}

  std::vector<Crossing> run(const Departures& departures) {
    std::string label = "0";
    for (const Departure& departure : departures)
      label += fmt::format(",{}-{}", departure.access, departure.to);
    World world(stage_, 0, label, findings.reached);
    for (std::size_t index = 0; index < stage_.scenario.scripts.size(); ++index)
      world.clients[index].assign(stage_.scenario.scripts[index]);
    TurnTaking schedule(world, departures, contention_);
    findings.failure = world.run(schedule);
    world.add_to(findings);
    return std::move(schedule.crossings);
  }

  // The shallow schedules first: they teach the most, and give the shortest failures.
  void search(unsigned bound) {
    for (unsigned depth = 0; depth <= bound; ++depth) {
      do {
        extend({}, depth);
      } while (contention_.take_growth() && findings.failure.empty());
    }
    findings.schedules = seen_.size();
  }

  Findings findings;

 private:
  void extend(const Departures& departures, unsigned more) {
    const bool is_new = seen_.insert(departures).second;
    if (!findings.failure.empty() || (more == 0 && !is_new)) return;
    const std::vector<Crossing> crossings = run(departures);
    for (const Crossing& crossing : crossings) {
      if (more == 0) break;
      for (std::size_t to = 0; to < kActors; ++to) {
        // A death leaves something new only between writes, whoever may read them.
        const bool matters = to == crossing.actor ? crossing.writes && stage_.scenario.faults.kills
                                                  : contention_.contested(crossing);
        if (!matters || (crossing.runnable >> to & 1) == 0) continue;
        Departures longer = departures;
        longer.push_back({crossing.access, to});
        extend(longer, more - 1);
      }
    }
  }

  Stage stage_;
  Contention contention_;
  std::set<Departures> seen_;
};

}  // namespace

Findings search_exhaustively(const Scenario& scenario, unsigned bound, const Options& options) {
  Explorer explorer(scenario, options);
  explorer.search(bound);
  return explorer.findings;
}

Findings replay_departures(const Scenario& scenario, const std::string& text, const Options& options) {
  std::istringstream in(text.substr(1));
  Departures departures;
  Departure departure{};
  for (char separator = 0; in >> separator >> departure.access >> separator >> departure.to;)
    departures.push_back(departure);
  Explorer explorer(scenario, options);
  explorer.run(departures);
  return explorer.findings;
}

}  // namespace allot::sim
