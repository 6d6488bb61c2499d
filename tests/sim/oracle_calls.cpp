// What the clients and the daemon tell the oracle, and the checks on the answers that clients get.
#include "tests/sim/oracle.hpp"

namespace allot::sim {

using shm::ResultCode;

Oracle::Oracle(Machine& machine, Marks& marks, const Configs& configs, const std::set<std::string>& names,
               std::size_t clients)
    : machine_(machine), marks_(marks), configs_(configs), calls_(clients) {
  for (const std::string& name : names) add_level(name);
}

Level& Oracle::add_level(const std::string& name) {
  Level& level = levels_[name];
  if (!level.name.empty()) return level;
  level.name = name;
  if (const std::size_t slash = name.rfind('/'); slash != std::string::npos && slash != 0)
    level.parent = &add_level(name.substr(0, slash));
  for (const auto& config : configs_) {
    const auto rule = config->rule_for(name);
    if (!rule) continue;
    if (rule->window) level.window = &*rule->window;
    level.lent |= rule->scope != config::Scope::host;
    level.strict |= rule->strict_step != 0 || level.lent;
    level.sharded |= rule->shards > 1;
    level.may_be_charged |= rule->charge_overrun == true;
    if (rule->kind != config::QuotaKind::rate) continue;
    level.units_per_us =
        std::max(level.units_per_us, static_cast<double>(rule->rate.units) / rule->rate.period_ms / 1000);
  }
  return level;
}

Hold* Oracle::find(const shm::HoldId& id) {
  const auto found = std::ranges::find_if(
      holds_, [&](const Hold& hold) { return hold.id == id && !hold.lost && !hold.is_consume; });
  return found == holds_.end() ? nullptr : &*found;
}

unsigned Oracle::key_of(const Step& step) const {
  constexpr unsigned kKeysPerQuota = 1000;
  const auto quota = static_cast<unsigned>(std::distance(levels_.begin(), levels_.find(step.names[0])));
  return step.key == 0 ? 0 : quota * kKeysPerQuota + step.key;
}

// The grant that a reserve with this key must still be answered with, if there is one.
const Hold* Oracle::keeper_of(unsigned key, bool even_if_given_back) const {
  const auto retention_ms = static_cast<std::uint64_t>(configs_.front()->keys.retention.count());
  const std::uint64_t now_ms = machine_.steady_us() / 1000;
  for (const Hold& hold : holds_) {
    if (key == 0 || hold.key != key || hold.lost) continue;
    if (hold.state > shm::SlotState::committed && !even_if_given_back) continue;
    if (hold.state == shm::SlotState::held || now_ms <= hold.ended_ms + retention_ms) return &hold;
  }
  return nullptr;
}

void Oracle::begin(Call& call, const Memory& memory, std::uint32_t journal, shm::Now now) {
  after_write();
  // A call happens when it read the clock.
  const auto since_ms = static_cast<std::int64_t>(machine_.now_in(memory).ms - now.ms);
  call = {.active = true,
          .memory = &memory,
          .journal = journal,
          .began_at = machine_.moment + 1,
          .began_ns = machine_.monotonic_ns() - since_ms * 1'000'000,
          .wall_ms = machine_.wall_ms() - since_ms,
          .now = now};
}

void Oracle::begin_reserve(Call& call, const Step& step, std::span<const shm::BoundDemand> demands) {
  call.hold.names = step.names;
  call.hold.act = step.act;
  call.hold.key = key_of(step);
  call.again = step.again;
  call.version_before = levels_.at(step.names[0]).version;
  for (std::size_t item = 0; item < demands.size(); ++item) {
    call.hold.amounts.push_back(demands[item].amount);
    auto depth = static_cast<unsigned>(std::ranges::count(step.names[item], '/'));
    for (Level* level = &levels_.at(step.names[item]); level != nullptr; level = level->parent, --depth) {
      const shm::Kind kind = demands[item].plan.shape().at(depth);
      // The race that step.hpp tolerates: a thread that was paused since it read the clock draws as of then,
      // and the bucket may have been found full meanwhile.
      if (kind == shm::Kind::rate && level->bucket) {
        const auto paused_us = static_cast<double>(machine_.monotonic_ns() - call.began_ns) / 1000;
        *level->bucket +=
            std::min(static_cast<double>(demands[item].amount), level->units_per_us * paused_us);
      }
      if (kind != shm::Kind::none)
        call.hold.entry_items.push_back({level, kind, item, demands[item].amount, level->allowed,
                                         level->sharded ? level->overrun_reviewed : level->overrun});
    }
  }
}

void Oracle::begin_progress(Call& call, const shm::HoldId& id, std::span<const std::uint64_t> amounts) {
  raise_to(call.hold.reported, amounts);
  if (Hold* const hold = find(id); hold != nullptr && hold->state == shm::SlotState::held)
    raise_to(hold->perhaps_reported, amounts);
}

void Oracle::end_reserve(Call& call, ResultCode code, const shm::Attempt& attempt) {
  after_write();
  require((code == ResultCode::ok) == (call.decided != nullptr), "a reserve's answer is not what it decided");
  if (code == ResultCode::ok && call.decided != nullptr) {
    Level& level = levels_.at(call.hold.names[0]);
    require(call.hold.is_consume || attempt.grant.id == call.decided->id, "a grant has the wrong id");
    // Steps on shards leave the version to the daemon.
    require(attempt.grant.version + (level.sharded ? 1 : 0) > call.version_before || !trusts_counters,
            "the version of {} goes from {} to {}", level.name, call.version_before, attempt.grant.version);
    level.version = std::max(level.version, attempt.grant.version);
  } else if (code == ResultCode::key_found) {
    check_replay(call, attempt.search.match);
  } else if (code <= ResultCode::suspended) {
    const Hold* keeper = keeper_of(call.hold.key, !call.again);
    require(keeper == nullptr || keeper->granted_at >= call.began_at,
            "one grant a key: key {} is refused after it was granted", call.hold.key);
  }
  call = {};
}

void Oracle::check_replay(const Call& call, const shm::KeyMatch& match) {
  const Hold* hold = find(match.id);
  require(hold != nullptr && hold->key == call.hold.key,
          "one grant a key: key {} is answered with another's grant", call.hold.key);
  if (hold == nullptr) return;
  const bool was_held = hold->ended_at >= call.began_at;
  require(match.state == hold->state || (match.state == shm::SlotState::held && was_held),
          "one grant a key: a replay shows the wrong state");
  mark(match.state == shm::SlotState::held ? "replay of a hold" : "replay of a settlement");
}

void Oracle::end_settlement(Call& call, const shm::HoldId& id, ResultCode code,
                            const shm::SettleResult& ended) {
  after_write();
  Hold* const hold = find(id);
  if (code == ResultCode::overdue && hold != nullptr) {
    require(hold->earliest_deadline_ms <= call.now.ms,
            "one settlement: a report is overdue before the deadline");
    hold->report_was_overdue = true;
  }
  require(code == ResultCode::ok ? hold != nullptr && call.decided == hold : call.decided == nullptr,
          "one settlement: an answer is not what was decided");
  if (code == ResultCode::ended) {
    require(hold != nullptr && hold->state == ended.found.state(),
            "one settlement: a client is told of another");
    mark("lost the race to end", hold != nullptr && hold->ended_at >= call.began_at);
  }
  // A segment that has been replaced knows only the past, and the client goes on to ask the ledger.
  if (code == ResultCode::moved_on && call.memory == machine_.file) {
    require(hold == nullptr || hold->state != shm::SlotState::held,
            "one settlement: a hold that stands is not found");
    mark("slot moved on");
  }
  call = {};
}

void Oracle::before_config(const config::Config& config) {
  for (auto& [name, level] : levels_) {
    const auto rule = config.rule_for(name);
    const bool is_lent = rule && rule->scope != config::Scope::host;
    if (is_lent) level.allowed = kNever;
    if (!rule || rule->kind != config::QuotaKind::rate || is_lent) level.bucket.reset();
    if (!rule || rule->kind == config::QuotaKind::capacity) continue;
    level.drops_usage = true;
    level.changes.clear();
  }
}

void Oracle::confirm_rules(const engine::Context& context) {
  after_write();
  if (!trusts_segment) return;
  const Unseen unseen;
  refill_buckets();
  const bool anyone_calls = std::ranges::any_of(calls_, &Call::active);
  for (const shm::Record& record : context.segment.records) {
    Level* const level = is_open(record) ? level_of(context.segment, record) : nullptr;
    if (level == nullptr) continue;
    const auto rule = context.config->rule_for(level->name);
    require(rule != nullptr, "{} can be reserved on, and has left the config", level->name);
    if (!rule) continue;
    const auto set = context.ledger_state.overrides().find(level->name);
    const std::uint64_t limit =
        set == context.ledger_state.overrides().end() ? rule->limit : *set->second.limit;
    level->allowed = rule->shadow || rule->scope != config::Scope::host ? kNever : limit;
    level->drops_usage = rule->kind != config::QuotaKind::capacity;
    if (record.queue_length.load() != 0) level->queued_since = std::min(level->queued_since, machine_.moment);
    if (rule->kind != config::QuotaKind::rate || level->allowed == kNever || anyone_calls) continue;
    const auto full = static_cast<double>(limit + level->drawn);
    level->bucket = std::min(level->bucket.value_or(full), full);
    level->burst = limit;
  }
}

void Oracle::confirm_charges(const shm::Segment& segment) {
  after_write();
  const Unseen unseen;
  const auto is_drained = [](const shm::Journal& journal) {
    return journal.open.load() == journal.tail.load();
  };
  if (!std::ranges::all_of(segment.journals, is_drained)) return;
  for (auto& [name, level] : levels_) level.overrun_reviewed = level.overrun;
}

void Oracle::on_free(const std::string& name, std::uint64_t amount) {
  unanswered_frees_.insert(++frees_);
  for (Level* level = &levels_.at(name); level != nullptr; level = level->parent) {
    level->changes.push_back({-static_cast<std::int64_t>(amount), machine_.wall_ms(), nullptr, frees_});
    if (level->window != nullptr) level->excused += amount;
  }
}

void Oracle::on_late_charge(const std::string& name, std::uint16_t shape, Change change) {
  after_write();
  auto depth = static_cast<unsigned>(std::ranges::count(name, '/'));
  for (Level* level = &levels_.at(name); level != nullptr; level = level->parent, --depth) {
    if (shm::Shape{shape}.at(depth) != shm::Kind::capacity || configs_.size() != 1) continue;
    level->changes.push_back(change);
    level->overrun += change.amount;
  }
  const Unseen unseen;
  check_counters();
}

}  // namespace allot::sim
