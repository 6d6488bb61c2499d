#include "tests/sim/daemon.hpp"

#include "daemon/engine/tables/segment_plan.hpp"
#include "tests/sim/world.hpp"

namespace allot::sim {

using Start = engine::Engine::Start;

Daemon::Daemon(World& world, const Configs& configs)
    : world_(world), machine_(world.machine), oracle_(world.oracle), configs_(configs) {}

void Daemon::run() {
  try {
    recorder_.emplace(machine_.disk, kLedgerDirectory, log::NewLog{1, machine_.wall_ms()});
    oracle_.after_recovery();
    oracle_.before_config(config());
    if (!take_up_segment()) build_segment();
    serving_ = true;
    while (!stopping_) serve();
    if (engine_->allowances.any()) hand_back_lent_quotas();
    engine_->pause();
    oracle_.mark("stopped in good order");
  } catch (const std::exception& error) {
    const bool blames_the_disk =
        std::string_view(error.what()).find("No space left") != std::string_view::npos;
    oracle_.require(blames_the_disk, "the daemon throws: {}", error.what());
  }
}

void Daemon::hand_back_lent_quotas() {
  constexpr unsigned kMostRounds = 30;
  const auto handed_back = std::make_shared<bool>(false);
  engine_->allowances.hand_back([handed_back] { *handed_back = true; });
  for (unsigned rounds = 0; !*handed_back && rounds < kMostRounds; ++rounds) serve();
  oracle_.mark("handed back", *handed_back);
}

void Daemon::serve() {
  machine_.served = signed_;
  oracle_.confirm_rules(engine_->context);
  world_.nap();
  engine_->context.read_clock();
  oracle_.on_round(engine_->context.now.ms);
  for (const Task& task : std::exchange(tasks_, {})) {
    engine_->context.read_clock();
    task();
    oracle_.confirm_rules(engine_->context);
  }
  const std::uint64_t bytes = signed_->allocated_bytes();
  engine_->round();
  oracle_.mark("grew", signed_->allocated_bytes() != bytes);
  oracle_.mark("could not grow", std::exchange(signed_->failed_allocations, 0));
  if (!engine_->settling()) oracle_.confirm_charges(engine_->context.segment);
  const std::string& damage = engine_->context.damage;
  oracle_.require(damage.empty() || !oracle_.trusts_segment, "an honest run reports damage: {}", damage);
  oracle_.mark("disk full", recorder_->writer().health() != log::Health::ok);
  if ((!rebuild_ && damage.empty()) || recorder_->writer().health() != log::Health::ok) return;
  oracle_.mark(damage.empty() ? "segment retired" : "segment damaged");
  rebuild_ = false;
  engine_->retire();
  oracle_.require(damage.empty() || !oracle_.trusts_segment, "an honest run reports damage: {}", damage);
  build_segment();
}

bool Daemon::take_up_segment() {
  if (machine_.file == nullptr) return false;
  const shm::Segment& left = machine_.file->segment;
  if (machine_.file->allocated_bytes() == 0 || left.header->identity != left.identity ||
      !engine::continues_ledger(left, *recorder_))
    return false;
  oracle_.mark("segment kept");
  start_engine(*machine_.file, Start::kept_segment);
  if (left.header->retired.load() == 0 && geometry() == left.identity.geometry) return true;
  oracle_.mark("retired at a start");
  engine_->retire();
  return false;
}

shm::Geometry Daemon::geometry() const {
  shm::Geometry planned =
      engine::geometry_for(config(), recorder_->ledger_state(), machine_.default_memory());
  planned.key_chains = kKeyChains;
  return planned;
}

void Daemon::build_segment() {
  shm::Identity identity = engine::new_identity(config(), recorder_->ledger_state(), machine_);
  identity.geometry = geometry();
  // Steady time may skip ahead here. To a window that a reload brings, earlier usage then seems that much
  // older.
  constexpr std::int64_t kLongestSkipMs = 11;
  if (configs_.size() > 1 && machine_.file != nullptr) machine_.doubt_wall_clock(kLongestSkipMs);
  oracle_.after_write();
  start_engine(machine_.create_segment(identity), Start::new_segment);
}

void Daemon::start_engine(Memory& memory, Start start) {
  engine_.reset();
  memory.is_full = false;
  engine_ = std::make_unique<engine::Engine>(memory.segment, memory, start, *recorder_, machine_, tally_,
                                             configs_[config_]);
  oracle_.on_round(engine_->context.now.ms);
  memory.segment.header->alive_until_ms.store(engine_->context.now.ms + shm::kLeaseMs);
  const Unseen unseen;
  oracle_.on_daemon_up();
  if (signed_ != nullptr) signed_->segment.header->daemon_thread.store(FUTEX_OWNER_DIED);
  signed_ = &memory;
  memory.segment.header->daemon_thread.store(1);
}

void Daemon::bury() {
  const Unseen unseen;
  if (signed_ != nullptr) signed_->segment.header->daemon_thread.store(FUTEX_OWNER_DIED);
  oracle_.on_daemon_down();
  oracle_.mark("taken over", tally_.takeovers);
  oracle_.mark("counter repaired", tally_.repairs);
  oracle_.mark("lane reclaimed", tally_.journals_reclaimed);
  oracle_.mark("evicted", tally_.evictions);
  oracle_.mark("shadow refusal", tally_.shadow_refusals);
  tally_ = {};
  engine_.reset();
  recorder_.reset();
  tasks_.clear();
  world_.lender.on_daemon_death();
  signed_ = machine_.served = nullptr;
  serving_ = rebuild_ = stopping_ = false;
}

void Daemon::request(const Step& step) {
  if (!serving_) return;
  switch (step.act) {
    case Act::free:
      return post_after_drain([this, step] { free(step); });
    case Act::reload:
      tasks_.emplace_back([this] { reload(); });
      return;
    case Act::rebuild:
      rebuild_ = true;
      return;
    case Act::stop_daemon:
      stopping_ = true;
      return;
    default:
      return post_after_drain([this, step] { set_limit(step); });
  }
}

// An answer may be to a report that was sent during the start, so this does not wait for `serving_`.
void Daemon::post(std::function<void(engine::Engine&)> task) {
  if (actor.alive()) tasks_.emplace_back([this, task = std::move(task)] { task(*engine_); });
}

void Daemon::post_after_drain(Task task) {
  tasks_.emplace_back([this, task = std::move(task)] {
    if (recorder_->writer().health() == log::Health::ok) engine_->journals.after_drain(task);
  });
}

void Daemon::free(const Step& step) {
  const engine::Registry::Opened opened = engine_->registry.open(step.names[0]);
  if (opened.code != shm::ResultCode::ok || engine_->quotas.kind(opened.quota) != shm::Kind::capacity) return;
  const std::string key = step.key == 0 ? "" : std::to_string(step.key);
  const std::uint64_t number = oracle_.next_free();
  if (engine_->adjustments.free(opened.quota, step.amount, key, std::to_string(number)) !=
      engine::Adjustments::Freed::done) {
    return;
  }
  oracle_.on_free(step.names[0], step.amount);
  engine_->after_effect([this, number] { oracle_.on_free_answered(number); });
}

void Daemon::set_limit(const Step& step) {
  if (engine_->registry.open(step.names[0]).code != shm::ResultCode::ok) return;
  engine_->adjustments.set_limit(
      {.name = step.names[0],
       .limit = step.act == Act::set_limit ? std::optional(step.amount) : std::nullopt,
       .until_ms = step.ttl_ms == 0 ? 0 : engine_->context.now.ms + step.ttl_ms});
}

void Daemon::reload() {
  const std::size_t before = std::exchange(config_, (config_ + 1) % configs_.size());
  oracle_.before_config(config());
  if (engine_->reload(configs_[config_])) {
    config_ = before;
    return;
  }
  oracle_.mark("reloaded");
  rebuild_ |= config().segment != configs_[before]->segment;
}

void Daemon::charge_late(Hold& hold, std::uint64_t amount) {
  if (!serving_ || hold.names.size() != 1 || std::exchange(hold.charged_late, true)) return;
  post_after_drain([this, &hold, amount] {
    const engine::Registry::Opened opened = engine_->registry.open(hold.names[0]);
    if (opened.code != shm::ResultCode::ok || !engine_->quotas.charges_overrun(opened.quota)) return;
    const ledger::RecordedItem item = engine::booked(engine_->quotas.item(opened.quota, amount));
    const Change change{static_cast<std::int64_t>(amount), engine_->context.wall(engine_->context.now.ms)};
    engine_->adjustments.charge_late(
        {{hold.id.slot, hold.id.generation, hold.id.created_ms}, {item}, {amount}});
    engine_->after_effect([this, &hold, item, change] {
      oracle_.on_late_charge(hold.names[0], engine::shared(item).shape.bits, change);
    });
  });
}

}  // namespace allot::sim
