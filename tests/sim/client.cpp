#include "tests/sim/client.hpp"

#include "tests/sim/world.hpp"

namespace allot::sim {
namespace {

constexpr std::chrono::milliseconds kPatience(250);
constexpr std::chrono::milliseconds kWait(150);

Client* the_client = nullptr;

std::chrono::milliseconds ttl_of(const Step& step) {
  return std::chrono::milliseconds(step.ttl_ms != 0 ? step.ttl_ms : kLongTtlMs);
}

shm::HoldId id_of(allot::Hold& hold) {
  const allot::Hold::Data& data = detail::Access::data(hold);
  return {data.slot, data.generation, data.created_ms};
}

}  // namespace

Client::Client(World& world, std::size_t index)
    : world(world), call(world.oracle.call_of(index)), machine_(world.machine), oracle_(world.oracle) {}

Client* Client::current() { return the_client; }

void Client::assign(Script script) {
  script_ = std::move(script);
  next_ = 0;
}

void Client::resume() {
  if (!actor.alive()) {
    process.emplace();
    actor.start([this] { run(); });
  }
  the_client = this;
  detail::last_thread_state = process->last_thread_state;
  actor.resume();
  process->last_thread_state = detail::last_thread_state;
  the_client = nullptr;
}

void Client::kill() {
  if (!process) return;
  actor.abandon();
  for (const std::uint32_t session : process->sessions) machine_.close_session(session);
  // It may have been anywhere: its journals stay as they are, and its lock is held by nobody.
  for (detail::ThreadState& thread_state : process->thread.thread_states) thread_state.writer.reset();
  std::construct_at(&process->state.mutex);
  the_client = this;
  process->library.reset();
  the_client = nullptr;
  process.reset();
  call = {};
}

void Client::run() {
  while (next_ < script_.size()) {
    step = &script_[next_++];
    decided = nullptr;
    perform();
  }
  end_thread();
}

void Client::perform() {
  machine_.pass_us(step->delay_ms * 1000);
  switch (step->act) {
    case Act::reserve:
    case Act::consume:
      return reserve();
    case Act::look_up:
      return look_up();
    case Act::commit:
    case Act::release:
    case Act::extend:
    case Act::progress:
      return end();
    case Act::sync:
      return sync();
    case Act::leave:
      return end_thread();
    case Act::idle:
      machine_.pass_us(step->amount * 1000);
      return world.nap();
    default:
      return world.daemon.request(*step);
  }
}

bool Client::connect() {
  constexpr unsigned kMostNaps = 12;
  if (process->library) return true;
  for (unsigned naps = 0; machine_.served == nullptr && naps < kMostNaps; ++naps) world.nap();
  if (machine_.served == nullptr) return false;
  process->library = allot::Client::connect({.patience = kPatience});
  return true;
}

const Quota& Client::quota(const std::string& name) {
  if (!process->quotas.contains(name)) process->quotas.emplace(name, process->library->quota(name));
  return process->quotas.at(name);
}

// Odd keys share one chain and even keys the other, whatever their quota.
std::string Client::key_text() const {
  if (step->key == 0) return "";
  const shm::Hasher& hasher = process->files.back()->segment.hasher;
  const shm::Digest name = hasher.name(step->names[0]);
  for (unsigned salt = 0;; ++salt) {
    std::string text = fmt::format("{}.{}", step->key, salt);
    if (hasher.key(name, text).low % kKeyChains == step->key % kKeyChains) return text;
  }
}

void Client::reserve() {
  last_status = Status::unavailable;
  if (!connect()) return world.nap();
  process->demands.clear();
  for (const std::string& name : step->names) {
    if (name != kPriceName) process->demands.push_back({quota(name), step->amount});
  }
  const std::string key = key_text();
  const ReserveOptions options{.ttl = ttl_of(*step),
                               .key = key,
                               .wait = step->waits ? kWait : std::chrono::milliseconds(0),
                               .bind_to_process = step->bound,
                               .reserve_again = step->again};
  const std::uint64_t began_at = machine_.moment;
  if (step->act == Act::consume) {
    const Result<Balance> balance =
        process->library->consume(process->demands[0].quota, step->amount, options);
    last_status = balance.status();
    oracle_.check_consume(*step, last_status, balance && balance->replayed, decided);
  } else {
    Result<allot::Hold> hold = is_priced(step->names)
                                   ? process->library->reserve_usage(
                                         process->demands[0].quota, {{kMeter, step->amount}}, {}, {}, options)
                                   : process->library->reserve(process->demands, options);
    last_status = hold.status();
    if (hold) {
      detail::Access::data(*hold).owned = false;
      own_holds_.push_back(id_of(*hold));
      world.known_holds.push_back(id_of(*hold));
    }
    const Hold* given = hold ? oracle_.find(id_of(*hold)) : nullptr;
    oracle_.check_reserve(*step, last_status, given, hold && hold->replayed(), decided, began_at);
  }
  oracle_.mark(to_string(last_status));
  if (last_status == Status::unavailable) world.nap();
}

void Client::look_up() {
  if (!connect()) return world.nap();
  const Quota& first = quota(step->names[0]);
  const std::uint64_t began_at = machine_.moment;
  Result<allot::Hold> hold = process->library->find(first, key_text());
  // A segment that has been replaced knows only the past.
  if (hold || process->files.back() == machine_.file)
    oracle_.check_look_up(*step, hold.status(), hold ? oracle_.find(id_of(*hold)) : nullptr, began_at);
}

void Client::end() {
  const std::vector<shm::HoldId>& known = step->anyones ? world.known_holds : own_holds_;
  if (known.empty()) return;
  // Mostly a recent one, which others may be ending too.
  const std::size_t reach = !step->anyones       ? 1
                            : machine_.one_in(4) ? known.size()
                                                 : std::min<std::size_t>(known.size(), 2);
  const Hold* const truth = oracle_.find(known[known.size() - 1 - machine_.below(reach)]);
  if (!step->anyones && (step->act == Act::commit || step->act == Act::release)) own_holds_.pop_back();
  if (truth == nullptr || !connect()) return;
  allot::Hold hold({.connection = &detail::Access::connection(*process->library),
                    .slot = truth->id.slot,
                    .generation = truth->id.generation,
                    .created_ms = truth->id.created_ms});
  const Outcome outcome = step->act == Act::release  ? hold.release()
                          : step->act == Act::extend ? hold.extend(ttl_of(*step))
                                                     : spend_or_report(hold, *truth);
  oracle_.check_settlement(*step, outcome.status(), *truth, decided);
}

Outcome Client::spend_or_report(allot::Hold& hold, const Hold& truth) {
  const bool commits = step->act == Act::commit;
  if (is_priced(truth.names) && step->amount != 0) {
    const std::array<Quantity, 1> usage{{{kMeter, step->amount}}};
    return commits ? hold.commit_usage(usage) : hold.progress_usage(usage);
  }
  process->amounts.assign(step->amount != 0 ? truth.amounts.size() : 0, step->amount);
  return commits ? hold.commit(process->amounts) : hold.progress(process->amounts);
}

void Client::sync() {
  if (!connect()) return;
  const std::uint64_t asked_at = machine_.moment;
  if (!process->library->sync(kPatience)) return;
  oracle_.mark("synced");
  // A retired segment answers at once. It has all of this process's operations, and not all of the others'.
  const Unseen unseen;
  const bool is_retired = detail::last_thread_state->segment->header->retired.load() != 0;
  oracle_.on_sync(is_retired ? process->decided_at : asked_at);
}

void Client::end_thread() {
  detail::last_thread_state = nullptr;
  std::exchange(process->thread.thread_states, {});
}

}  // namespace allot::sim
