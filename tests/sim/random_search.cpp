// Schedules drawn from a seed. Each run first draws a temperament, so that calm runs go deep and wild ones
// pile faults on each other. Switches favour writes, and a client that is stopped at one tends to stay
// stopped until the daemon is in the middle of taking it over.
#include "tests/sim/vandal.hpp"

namespace allot::sim {
namespace {

class RandomSchedule final : public Schedule {
 public:
  explicit RandomSchedule(World& world)
      : world_(world), machine_(world.machine), faults_(world.stage.scenario.faults) {
    for (std::uint64_t& priority : priorities_) priority = kFirstPriority + machine_.below(1000);
    until_switch_ = draw_distance();
  }

  bool interrupts(const Access& access) override {
    const Part part = access.place.part;
    const bool hot = access.writes && part != Part::header && part != Part::page;
    const bool follows_hot = std::exchange(was_hot_, hot);
    const bool decides =
        hot && (part == Part::chain || (part != Part::journal && access.place.within() == 0));
    until_switch_ -= 1 + (hot || follows_hot ? 8 : 0) + (decides ? 24 : 0) + (part == focus_ ? 24 : 0);
    if (until_switch_ > 0) return false;
    until_switch_ = draw_distance();
    stopped_at_ = access;
    stopped_hot_ = hot || follows_hot;
    return true;
  }

  std::size_t choose() override {
    ++turn_;
    const std::optional<Access> stopped = std::exchange(stopped_at_, std::nullopt);
    if (stopped) {
      on_interruption(*stopped);
    } else if (last_ == kDaemon) {
      machine_.pass_us(machine_.below(longest_nap_us_));
    }
    if (machine_.one_in(fault_odds_)) strike();
    if (machine_.one_in(disk_odds_)) vary_disk();
    priorities_[last_] = kFirstPriority - turn_;
    return last_ = pick();
  }

  [[nodiscard]] bool wrote_to_a_counter() const { return wrote_to_a_counter_; }

 private:
  static constexpr std::uint64_t kFirstPriority = 1 << 20;

  std::uint64_t one_of(std::initializer_list<std::uint64_t> values) {
    return values.begin()[machine_.below(values.size())];
  }
  std::int64_t draw_distance() { return static_cast<std::int64_t>(1 + machine_.below(2 * mean_distance_)); }
  void park(std::size_t actor) { parked_until_[actor] = turn_ + machine_.below(one_of({4, 16, 64})); }

  void on_interruption(const Access& access) {
    if (faults_.vandal && access.actor == kDaemon && machine_.one_in(vandal_odds_)) vandalise(access.place);
    if (!stopped_hot_) return;
    if (faults_.kills && machine_.one_in(kill_odds_[access.actor == kDaemon])) {
      world_.kill(access.actor);
      park(access.actor);
    } else if (machine_.one_in(access.actor == kDaemon ? 4 * park_odds_ : park_odds_)) {
      park(access.actor);
    } else if (access.actor == kDaemon && machine_.one_in(4)) {
      woken_ = 1 + machine_.below(kClients);
    }
  }

  // Only once the clients have left something to damage. One goes on as the vandal, to keep the run alive.
  void vandalise(const Place& next) {
    if (turn_ < vandal_turn_ || turn_ > vandal_turn_ + 60) return;
    write_anywhere(world_, next);
    if (!world_.oracle.trusts_segment) world_.clients[0].assign(Script(8, {Act::idle, {}, 10}));
  }

  void strike() {
    const std::uint64_t fault = machine_.below(8);
    if (fault == 0 && faults_.kills) {
      world_.kill(kDaemon);
      park(kDaemon);
    } else if (fault <= 2 && faults_.power_loss) {
      world_.lose_power();
    } else if (fault == 3 && faults_.wall_steps) {
      machine_.step_wall_clock(static_cast<std::int64_t>(machine_.below(61)) - 30);
    } else if (fault == 4 && faults_.full_disk) {
      machine_.disk.set_full(true);
    } else if (fault >= 6 && faults_.full_memory && machine_.served != nullptr) {
      machine_.served->is_full = !machine_.served->is_full;
    } else if (faults_.stray_write && !wrote_to_a_counter_) {
      wrote_to_a_counter_ = write_to_a_counter(world_);
    } else {
      machine_.pass_us(1000 * one_of({26, 26, 26, 50, 50, 110, 520, 1100}));
    }
  }

  void vary_disk() {
    machine_.disk.set_full(false);
    machine_.disk.hold({.writes = machine_.one_in(slow_disk_ ? 1 : 3), .syncs = machine_.one_in(2)});
    if (machine_.disk.in_flight() != 0 && machine_.one_in(slow_disk_ ? 4 : 1))
      machine_.disk.complete(machine_.below(machine_.disk.in_flight()));
  }

  // By priority, the actor that last ran has the lowest; so the others run on until they nap.
  std::size_t pick() {
    if (const std::size_t woken = std::exchange(woken_, kDaemon); woken != kDaemon && world_.can_run(woken))
      return woken;
    std::optional<std::size_t> best;
    for (std::size_t actor = 0; actor < kActors; ++actor) {
      if (!by_priority_) priorities_[actor] = machine_.below(actor == kDaemon ? daemon_weight_ : 1000);
      if (!world_.can_run(actor) || parked_until_[actor] > turn_) continue;
      if (!best || priorities_[actor] > priorities_[*best]) best = actor;
    }
    return best.value_or(kDaemon);
  }

  World& world_;
  Machine& machine_;
  const Faults& faults_;

  const bool by_priority_ = machine_.one_in(3);
  const std::uint64_t mean_distance_ = by_priority_ ? one_of({100, 400, 1200}) : one_of({30, 100, 300});
  const Part focus_ = static_cast<Part>(machine_.below(kParts + 2));
  const std::uint64_t park_odds_ = one_of({2, 4, 12});
  const std::array<std::uint64_t, 2> kill_odds_ = {one_of({8, 40, 1000}), one_of({12, 60, 1000})};
  const std::uint64_t fault_odds_ = one_of({20, 60, 200});
  const std::uint64_t disk_odds_ = one_of({3, 10, 1000});
  const bool slow_disk_ = machine_.one_in(4);
  const std::uint64_t daemon_weight_ = one_of({600, 1000, 1500});
  const std::uint64_t longest_nap_us_ = one_of({1000, 10'000, 30'000});
  const std::uint64_t vandal_odds_ = one_of({1, 4, 12});
  const std::uint64_t vandal_turn_ = machine_.below(80);

  std::array<std::uint64_t, kActors> priorities_{};
  std::array<std::uint64_t, kActors> parked_until_{};
  std::uint64_t turn_ = 0;
  std::size_t last_ = kDaemon;
  std::size_t woken_ = kDaemon;
  std::int64_t until_switch_ = 0;
  std::optional<Access> stopped_at_;
  bool stopped_hot_ = false;
  bool was_hot_ = false;
  bool wrote_to_a_counter_ = false;
};

// Each run leaves out some of the menu, so that what remains meets more often.
void deal_scripts(World& world) {
  Machine& machine = world.machine;
  Script menu;
  for (const Step& step : world.stage.scenario.menu) {
    if (menu.empty() || !machine.one_in(4)) menu.push_back(step);
  }
  const auto up_to = [&](std::uint64_t bound) { return bound == 0 ? 0 : 1 + machine.below(bound); };
  for (Client& client : world.clients) {
    Script script(4 + machine.below(world.stage.scenario.most_steps - 4));
    for (Step& step : script) {
      step = menu[machine.below(menu.size())];
      step.key = static_cast<unsigned>(up_to(step.key));
      // A key mostly comes with the same request.
      const bool repeats = step.key != 0 && step.amount != 0 && !machine.one_in(4);
      step.amount = repeats ? 1 + step.key % std::min<std::uint64_t>(step.amount, 2) : up_to(step.amount);
      step.ttl_ms = up_to(step.ttl_ms);
    }
    client.assign(std::move(script));
  }
}

}  // namespace

Findings search_at_random(const Scenario& scenario, std::uint64_t first_seed, std::uint64_t seeds,
                          const Options& options) {
  const Stage stage(scenario, options);
  Findings findings;
  for (std::uint64_t seed = first_seed; seed < first_seed + seeds && findings.failure.empty(); ++seed) {
    World world(stage, seed, std::to_string(seed), findings.reached);
    deal_scripts(world);
    RandomSchedule schedule(world);
    findings.failure = world.run(schedule);
    // It may just cancel what an operation that was taken over had left.
    if (findings.failure.empty() && schedule.wrote_to_a_counter() &&
        world.daemon.repairs() + world.daemon.takeovers() == 0)
      findings.failure = "a stray write is not counted as a repair";
    world.add_to(findings);
  }
  return findings;
}

}  // namespace allot::sim
