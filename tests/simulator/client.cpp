#include "tests/simulator/client.hpp"

#include "shm/quota_index.hpp"
#include "tests/shm/short_way.hpp"
#include "tests/simulator/world.hpp"

namespace allot::sim {
namespace {

using shm::Verdict;

constexpr unsigned kPatience = 12;  // in tries, with a nap between those that wait for the daemon

std::uint64_t ttl_of(const Step& step) { return step.ttl_ms != 0 ? step.ttl_ms : kLongTtlMs; }

std::string_view branch_of(Verdict verdict) {
  static const std::map<Verdict, std::string_view> kBranches = {{Verdict::over_limit, "over the limit"},
                                                                {Verdict::queued, "behind a queue"},
                                                                {Verdict::guaranteed, "kept for a sibling"},
                                                                {Verdict::over_share, "over its share"},
                                                                {Verdict::no_headroom, "no headroom"},
                                                                {Verdict::cut_off, "cut off"},
                                                                {Verdict::no_daemon, "no daemon"},
                                                                {Verdict::no_journal, "journal full"},
                                                                {Verdict::no_slot, "no slot"},
                                                                {Verdict::no_key_node, "no key node"},
                                                                {Verdict::rerouted, "rerouted"},
                                                                {Verdict::retry, "tried again"}};
  const auto found = kBranches.find(verdict);
  return found == kBranches.end() ? "other answer" : found->second;
}

}  // namespace

Client::Client(World& world, std::size_t index)
    : call(world.oracle.call_of(index)), world_(world), machine_(world.machine), oracle_(world.oracle) {}

void Client::assign(Script script) {
  script_ = std::move(script);
  next_ = 0;
}

void Client::run() {
  while (next_ < script_.size()) perform(script_[next_++]);
  detach();
}

void Client::bury() {
  machine_.close_session(session_);
  journal_.reset();
  bindings_.clear();
  memory_ = nullptr;
  queued_ = false;
  call = {};
}

void Client::perform(const Step& step) {
  machine_.pass_us(step.delay_ms * 1000);
  switch (step.act) {
    case Act::reserve:
      return reserve(step);
    case Act::commit:
    case Act::release:
    case Act::extend:
      return end(step);
    case Act::sync:
      return sync();
    case Act::leave:
      return give_lane_back();
    case Act::idle:
      machine_.pass_us(step.amount * 1000);
      return world_.nap();
    default:
      return world_.daemon.request(step);
  }
}

void Client::reserve(const Step& step) {
  const std::uint64_t ticket = machine_.moment;
  bool called = false;
  short_way_ = step.names.size() == 1 && !step.waits;
  for (unsigned tries = 0; tries < kPatience; ++tries) {
    const Verdict verdict = attach() ? attempt_reserve(step, called) : Verdict::no_daemon;
    last_verdict = verdict;
    if (verdict == Verdict::ok || verdict == Verdict::key_found) {
      const shm::HoldId id = verdict == Verdict::ok ? attempt_.grant.id : attempt_.search.match.id;
      own_holds_.push_back(id);
      world_.known_holds.push_back(id);
      oracle_.mark("granted in its turn", called);
      break;
    }
    if (verdict == Verdict::retry || verdict == Verdict::rerouted) continue;
    if (verdict == Verdict::never_fits || verdict == Verdict::unknown_quota || verdict == Verdict::cut_off)
      break;
    ask_for_room(verdict);
    if (verdict <= Verdict::over_share) {
      if (!step.waits) break;
      called = await_turn(ticket);
      continue;
    }
    if (verdict == Verdict::no_daemon && memory_ != nullptr) {
      leave_queue();
      called = false;
      if (is_defunct() && machine_.served != nullptr && machine_.served != memory_) detach();
    }
    world_.nap();
  }
  leave_queue();
}

Verdict Client::attempt_reserve(const Step& step, bool called) {
  demands_.clear();
  for (const std::string& name : step.names) {
    const Binding binding = bindings_[name];
    const shm::Route route{
        binding.quota < segment().records.size() ? segment().records[binding.quota].route.load() : 0};
    if (!route.is_open() || route.serial() != binding.serial) return resolve(name);
    demands_.push_back({binding.quota, route, step.amount});
  }
  return claim_lane() ? attempt_bound(step, called) : Verdict::no_daemon;
}

Verdict Client::attempt_bound(const Step& step, bool called) {
  // Odd keys share one chain and even keys the other, whatever their quota.
  const shm::KeyClaim claim{{step.key, step.key}, step.amount};
  const shm::Terms terms{ttl_of(step), step.key != 0 ? &claim : nullptr, step.bound, called};
  const shm::Now now = machine_.now_in(*memory_);
  oracle_.begin_reserve(call, step, demands_, now);
  call.called = called;
  call.hold.bound_session = step.bound ? session_ : 0;
  world_.begin_operation();
  const bool is_short = std::exchange(short_way_, false);
  attempt_ = {};
  const Verdict verdict = try_reserve(is_short, terms, now);
  if (verdict == Verdict::retry && !is_short && world_.ran_alone_since(call.began_at)) {
    oracle_.require(was_revoked() || !oracle_.trusts_counters,
                    "nobody waits: a reserve runs alone and gets no answer");
  }
  oracle_.end_reserve(call, verdict, attempt_);
  oracle_.mark(branch_of(verdict));
  oracle_.mark(is_short ? "granted the short way" : "granted the long way", verdict == Verdict::ok);
  oracle_.mark("granted though revoked", verdict == Verdict::ok && was_revoked());
  oracle_.mark(is_short ? "granted on a shard the short way" : "granted on a shard",
               verdict == Verdict::ok && demands_[0].shard != 0);
  return verdict;
}

// A thread may be on another processor at each attempt.
Verdict Client::try_reserve(bool is_short, const shm::Terms& terms, shm::Now now) {
  const bool has_shards = !segment().shards.empty();
  const auto processor = static_cast<unsigned>(has_shards ? machine_.below(3) : 0);
  if (!is_short) {
    if (has_shards) shm::choose_shard(segment(), demands_, processor);
    return shm::try_reserve(*journal_, demands_, terms, now, attempt_);
  }
  if (demands_[0].route.has(shm::Route::kSharded)) demands_[0].shard = shm::shard_for(processor);
  const Verdict verdict = shm::try_plain_reserve(*journal_, demands_[0], terms, now, attempt_, was_refused_);
  was_refused_ = verdict == Verdict::over_limit;
  return verdict;
}

Verdict Client::resolve(const std::string& name) {
  if (const auto found = shm::find_quota(segment(), segment().hasher.name(name))) {
    bindings_[name] = {found->quota, found->route.serial()};
    return Verdict::rerouted;
  }
  const auto is_live = [&] { return segment().header->live_at(machine_.now_in(*memory_).ms); };
  if (!is_live() || !claim_lane()) return Verdict::no_daemon;
  const std::optional<std::uint64_t> question = journal_->ask_to_open(name);
  for (unsigned naps = 0; question && naps < kPatience; ++naps, world_.nap()) {
    const bool passed = journal_->lane().tail.load() >= *question;
    const std::uint64_t answer = journal_->lane().answer.load();
    const auto verdict = static_cast<Verdict>(answer);
    if (answer >> 8 == *question) return verdict == Verdict::ok ? Verdict::rerouted : verdict;
    if (passed) return Verdict::rerouted;
    if (!is_live()) return Verdict::no_daemon;
  }
  return Verdict::no_journal;
}

void Client::ask_for_room(Verdict verdict) {
  if (verdict > Verdict::no_headroom) return;
  const shm::Obstacle obstacle = attempt_.obstacle;
  if (verdict == Verdict::no_headroom)
    return journal_->want(shm::WantKind::headroom, obstacle.record,
                          shm::asked_of(segment(), demands_, obstacle.record));
  if (!shm::Route{segment().records[obstacle.record].route.load()}.has(shm::Route::kShared)) return;
  const std::uint32_t child = shm::child_below(segment(), demands_[obstacle.demand].item(), obstacle.depth);
  if (child != shm::kNone) journal_->want(shm::WantKind::share, child, 0);
}

bool Client::await_turn(std::uint64_t ticket) {
  shm::Waiter& waiter = journal_->lane().waiter;
  queued_ = true;
  waiter.ticket.put(ticket);
  waiter.count.put(static_cast<std::uint32_t>(demands_.size()));
  for (std::size_t index = 0; index < demands_.size(); ++index)
    waiter.items[index].store(demands_[index].item());
  waiter.turn.store(shm::Turn::waiting);
  for (unsigned naps = 0; naps < 2 && waiter.turn.load() == shm::Turn::waiting; ++naps) world_.nap();
  return waiter.turn.load() == shm::Turn::called;
}

void Client::leave_queue() {
  if (std::exchange(queued_, false)) journal_->lane().waiter.turn.store(shm::Turn::absent);
}

void Client::end(const Step& step) {
  const std::vector<shm::HoldId>& known = step.anyones ? world_.known_holds : own_holds_;
  if (known.empty()) return;
  // Mostly a recent one, which others may be ending too.
  const std::size_t reach = !step.anyones        ? 1
                            : machine_.one_in(4) ? known.size()
                                                 : std::min<std::size_t>(known.size(), 2);
  Hold* const hold = oracle_.find(known[known.size() - 1 - machine_.below(reach)]);
  if (!step.anyones && step.act != Act::extend) own_holds_.pop_back();
  short_way_ = true;
  for (unsigned tries = 0; hold != nullptr && tries < kPatience; ++tries) {
    if (attach() && !segment().header->live_at(machine_.now_in(*memory_).ms) && is_defunct()) detach();
    shm::Ended ended{};
    const Verdict verdict = attach() && claim_lane() ? attempt_end(step, *hold, ended) : Verdict::no_lane;
    const bool is_gone = verdict == Verdict::ended || verdict == Verdict::moved_on;
    if (is_gone && step.act == Act::commit && hold->state == shm::State::expired)
      world_.daemon.charge_late(*hold, step.amount);
    if (verdict == Verdict::no_lane || verdict == Verdict::no_journal) {
      world_.nap();
    } else if (verdict != Verdict::retry) {
      return;
    }
  }
}

Verdict Client::attempt_end(const Step& step, const Hold& hold, shm::Ended& ended) {
  const shm::Now now = machine_.now_in(*memory_);
  oracle_.begin(call, now);
  if (step.act == Act::commit && step.amount != 0) call.hold.used.assign(hold.amounts.size(), step.amount);
  const shm::Ending ending{step.act == Act::commit ? shm::State::committed : shm::State::released,
                           call.hold.used};
  world_.begin_operation();
  const bool is_short = std::exchange(short_way_, false) && segment().header->live_at(now.ms);
  const Verdict verdict = step.act == Act::extend
                              ? shm::try_extend(*journal_, hold.id, now.ms + ttl_of(step), ended)
                          : is_short ? shm::try_plain_end(*journal_, hold.id, ending, now, ended)
                                     : shm::try_end(*journal_, hold.id, ending, now, ended);
  // A segment that has been replaced knows only the past, and the client goes on to ask the ledger.
  oracle_.end_ending(call, hold.id,
                     verdict == Verdict::moved_on && memory_ != machine_.file ? Verdict::retry : verdict,
                     ended);
  oracle_.mark("ended though revoked", verdict == Verdict::ok && was_revoked());
  oracle_.mark("extended", step.act == Act::extend && verdict == Verdict::ok);
  return verdict;
}

void Client::sync() {
  if (!attach()) return;
  const std::uint64_t asked_at = machine_.moment;
  const std::uint64_t ticket = segment().header->sync_requested.add(1);
  for (unsigned naps = 0; naps < kPatience; ++naps, world_.nap()) {
    const std::uint64_t done = segment().header->sync_done.load();
    if (done == UINT64_MAX) return;  // it says nothing of the next segment
    if (done < ticket) continue;
    oracle_.mark("synced");
    return oracle_.on_sync(asked_at);
  }
}

bool Client::attach() {
  if (memory_ == nullptr && machine_.served != nullptr) {
    memory_ = machine_.served;
    session_ = machine_.open_session();
  }
  return memory_ != nullptr;
}

void Client::detach() {
  give_lane_back();
  machine_.close_session(session_);
  memory_ = nullptr;
}

bool Client::claim_lane() {
  if (journal_) return true;
  if (const auto lane = shm::Journal::claim_lane(segment(), session_)) {
    journal_.emplace(segment(), *lane, shm::Holder{session_, session_});
  } else {
    segment().header->lane_wanted.store(1);
  }
  return journal_.has_value();
}

void Client::give_lane_back() {
  if (journal_) journal_->give_lane_back();
  journal_.reset();
}

bool Client::was_revoked() const {
  const Unseen unseen;
  return journal_->lane().revoked.load() >= journal_->lane().open.load();
}

bool Client::is_defunct() const { return segment().header->retired.load() != 0 || memory_ != machine_.file; }

}  // namespace allot::sim
