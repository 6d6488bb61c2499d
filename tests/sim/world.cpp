#include "tests/sim/world.hpp"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include <csignal>

namespace allot::sim {
namespace {

// With nobody else running. A daemon's are those of a round, a start or a retirement.
constexpr std::uint64_t kMostAccessesOfAnOperation = 500;
constexpr std::uint64_t kMostAccessesBetweenNaps = 2'000'000;
constexpr unsigned kMostTurns = 20'000;
constexpr unsigned kTurnsAfterTheClients = 2;

World* the_world = nullptr;
const std::string* the_label = nullptr;
bool is_unseen = true;

void name_the_run_that_crashed(int signal) {
  if (the_label != nullptr) fmt::print(stderr, "crashed; replay with ALLOT_SIM_REPLAY={}\n", *the_label);
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

// In place of the defaults, which a scenario's config may set itself.
std::shared_ptr<const config::Config> with_small_tables(config::Config config, const Scenario& scenario) {
  const auto shrink = [](auto& setting, auto usual, auto small) {
    if (setting == usual) setting = small;
  };
  shrink(config.segment.max_quotas, config::SegmentSettings().max_quotas, 6U);
  shrink(config.segment.max_holds, config::SegmentSettings().max_holds, 8U);
  shrink(config.keys.capacity, config::KeySettings().capacity, 4U);
  shrink(config.keys.retention, config::KeySettings().retention, std::chrono::milliseconds(40));
  config.segment.max_threads = kClients;
  config.segment.journal_bytes = 8 * sizeof(shm::Page);
  config.templates.evict_after = std::chrono::milliseconds(10);
  config.ledger.file_bytes = scenario.ledger_file_bytes;
  return std::make_shared<const config::Config>(std::move(config));
}

}  // namespace

Unseen::Unseen() : was_unseen_(std::exchange(is_unseen, true)) {}
Unseen::~Unseen() { is_unseen = was_unseen_; }

Stage::Stage(const Scenario& scenario, const Options& options) : scenario(scenario), options(options) {
  spdlog::set_level(spdlog::level::off);
  for (const int signal : {SIGABRT, SIGSEGV, SIGFPE}) std::signal(signal, name_the_run_that_crashed);
  for (const std::string& text : scenario.configs) {
    // The engine never reads the endpoint: `Lender` stands in for all that is behind it.
    const std::string fleet =
        "[fleet]\nhost = 'here'\nendpoints = ['http://127.0.0.1:1']\nbilling = [{host = 'here'}]\n";
    configs.push_back(with_small_tables(config::parse(text + fleet, scenario.name), scenario));
    for (const std::string& name : configs.back()->exact_names()) names.insert(name);
  }
  std::vector<Script> scripts = scenario.scripts;
  scripts.insert(scripts.end(), {scenario.prologue, scenario.menu});
  for (const Script& script : scripts) {
    for (const Step& step : script) names.insert(step.names.begin(), step.names.end());
  }
}

World::World(const Stage& stage, std::uint64_t seed, std::string label, Marks& marks)
    : stage(stage),
      machine(seed),
      oracle(machine, marks, stage.configs, stage.names, kClients),
      daemon(*this, stage.configs),
      lender(*this),
      label_(stage.scenario.name + ":" + std::move(label)) {
  the_world = this;
  the_label = &label_;
  for (std::size_t index = 0; index < kClients; ++index) clients.emplace_back(*this, index);
  run_until_quiet();
  bring_versions_near_their_wrap();
  clients[0].assign(stage.scenario.prologue);
  while (!failed() && !clients[0].finished()) {
    resume(kDaemon);
    resume(1);
  }
}

World::~World() {
  for (std::size_t actor = 0; actor < kActors; ++actor) bury(actor);
  the_world = nullptr;
  the_label = nullptr;
}

// A note has 31 bits of a version, so there are two wraps to cross.
void World::bring_versions_near_their_wrap() {
  if (failed()) return;
  const shm::Segment& segment = machine.file->segment;
  const auto near_wrap = [&] {
    return (machine.one_in(2) ? UINT32_MAX : INT32_MAX) - static_cast<std::uint32_t>(machine.below(6));
  };
  for (shm::Record& record : segment.records) {
    if (!is_open(record)) continue;
    record.counter.reset(shm::Counter::of(0, 0, near_wrap()).bits);
    record.version_base.store(shm::version_of(record.counter.load()));
  }
  for (shm::Record& shard : segment.shards.first(std::min<std::size_t>(segment.shards.size(), 8)))
    shard.counter.reset(shm::Counter::of(0, 0, near_wrap()).bits);
  for (shm::Slot& slot : segment.slots)
    slot.word.reset(shm::SlotWord::of(UINT32_MAX - machine.below(2), shm::SlotState::voided, 0, 0).bits);
  for (auto& chain : segment.key_chains) chain.store(std::uint64_t{near_wrap()} << 32);
}

std::string World::run(Schedule& schedule) {
  schedule_ = &schedule;
  for (unsigned turns = 0, alone = 0; turns < kMostTurns && alone < kTurnsAfterTheClients && !failed();
       ++turns) {
    alone = std::ranges::all_of(clients, &Client::finished) ? alone + 1 : 0;
    resume(schedule.choose());
  }
  schedule_ = nullptr;
  if (!failed()) come_to_rest();
  return oracle.failure();
}

void World::resume(std::size_t index) {
  lender.run(schedule_ != nullptr && !stage.scenario.menu.empty());
  Actor& actor = actor_at(index);
  if (index == kDaemon && !actor.alive()) actor.start([this] { daemon.run(); });
  if (index == kDaemon) oracle.on_daemon_runs();
  show_hidden_store(index);
  buffered_ = {};
  running_ = index;
  resumed_at_ = machine.moment;
  accesses_alone_ = 0;
  is_unseen = false;
  index == kDaemon ? actor.resume() : clients[index - 1].resume();
  is_unseen = true;
  oracle.after_write();
  if (!actor.alive()) bury(index);
}

void World::nap() { actor_at(running_).suspend(); }

// A store may wait in its core's buffer while later loads go ahead. That matters for one store, a journal's
// `open`, which the load of `revoked` follows. So a client that has written nothing since may stop with it
// unseen.
void World::interrupt() {
  const Scenario& scenario = stage.scenario;
  Store& hidden = hidden_[running_];
  if (buffered_.journal != nullptr &&
      (scenario.faults.late_opens || (!scenario.menu.empty() && machine.one_in(2)))) {
    const Unseen unseen;
    hidden = {buffered_.journal, buffered_.journal->open.exchange(buffered_.open)};
    oracle.mark("opened unseen");
  }
  nap();
}

void World::show_hidden_store(std::size_t actor) {
  if (const Store store = std::exchange(hidden_[actor], {}); store.journal != nullptr)
    store.journal->open.store(store.open);
}

void World::on_access(const void* address, bool writes) {
  oracle.after_write();
  const Access access{running_, machine.locate(address), writes};
  Call* const call = running_ == kDaemon ? nullptr : &clients[running_ - 1].call;
  const bool in_operation = call != nullptr && call->active;
  if (access.place.memory == nullptr) {
    oracle.require(false, "actor {} reaches outside the segment", running_);
  } else if (!access.place.memory->is_allocated(access.place.offset)) {
    oracle.require(false, "actor {} gets SIGBUS at {}", running_, access.place.describe());
  }
  if (++accesses_alone_ > (in_operation ? kMostAccessesOfAnOperation : kMostAccessesBetweenNaps))
    oracle.require(false, "nobody waits: actor {} runs alone and does not finish", running_);
  if (failed() || (schedule_ != nullptr && schedule_->interrupts(access))) interrupt();
  if (writes) buffered_ = {};
  if (writes && call != nullptr && access.place.part == Part::journal &&
      access.place.within() == offsetof(shm::Journal, open)) {
    const Unseen unseen;
    shm::Journal& journal = access.place.memory->segment.journals[access.place.element()];
    buffered_ = {&journal, journal.open.load()};
  }

  ++machine.moment;
  fingerprint_ = fingerprint_ * 31 + access.place.offset * kActors + running_;
  if (stage.options.trace)
    note(fmt::format("{} {} {}", running_, writes ? "writes" : "reads ", access.place.describe()));
  if (writes) oracle.before_write(access.place, call);
}

void World::kill(std::size_t actor) {
  if (!actor_at(actor).alive()) return;
  note(fmt::format("{} is killed", actor));
  if (actor != kDaemon) oracle.mark("killed in an operation", clients[actor - 1].call.active);
  bury(actor);
}

void World::bury(std::size_t actor) {
  show_hidden_store(actor);
  if (actor != kDaemon) return clients[actor - 1].kill();
  daemon.actor.unwind();
  machine.disk.kill_process(machine.random());
  daemon.bury();
}

void World::lose_power() {
  note("the power is lost");
  for (std::size_t actor = 0; actor < kActors; ++actor) kill(actor);
  machine.disk.lose_power(machine.random());
  machine.file = nullptr;
  machine.pass_us(5000);
  oracle.on_power_loss();
}

void World::add_to(Findings& findings) const {
  ++findings.schedules;
  findings.accesses += machine.moment;
  findings.fingerprint = findings.fingerprint * 31 + fingerprint_;
  findings.replay = label_;
}

void World::note(std::string_view event) const {
  if (stage.options.trace) fmt::print("{:6} {:5} ms  {}\n", machine.moment, machine.uptime_ms(), event);
}

}  // namespace allot::sim

namespace allot::shm {

void before_access(const void* address, bool writes) {
  if (!sim::is_unseen) sim::the_world->on_access(address, writes);
}

bool in_place(Safeguard safeguard) { return sim::the_world->stage.options.removed != safeguard; }

}  // namespace allot::shm
