#include "tests/system/storm/worker.hpp"

#include <fmt/core.h>

namespace allot::storm {
namespace {

using namespace std::chrono_literals;
using Kind = Intention::Kind;

// Covers the difference between the daemon's reading of the wall clock and ours.
constexpr std::chrono::milliseconds kClockSlack = 10ms;

std::uint64_t ms_of(std::chrono::system_clock::time_point time) {
  return std::chrono::floor<std::chrono::milliseconds>(time.time_since_epoch()).count();
}

std::uint64_t wall_ms() { return ms_of(std::chrono::system_clock::now()); }

bool leaves_doubt(Status status) { return status == Status::unavailable || status == Status::busy; }

Client await_daemon(const std::string& socket) {
  for (;; std::this_thread::sleep_for(2ms)) {
    try {
      return Client::connect(socket);
    } catch (const Error& error) {
      if (error.status() != Status::unavailable) throw;
    }
  }
}

}  // namespace

Worker::Worker(Board& board, Seat& seat, const std::string& socket, std::uint64_t seed)
    : board_(board), seat_(seat), dice_(seed), client_(await_daemon(socket)) {
  if (seat_.stage == Seat::Stage::tallying) tally();
  if (seat_.stage == Seat::Stage::in_doubt) settle();
}

// What sleeps is rare, or most kills would find a client asleep.
void Worker::do_something() {
  const std::uint64_t roll = dice_.below(1000);
  if (roll < 150) return reserve_and_release_in_a_burst();
  if (roll < 550) return reserve_and_end();
  if (roll < 650) return make_a_gateway_call();
  if (roll < 795) return consume_with_no_key();
  if (roll < 800) return join_the_crowd();
  if (roll < 880) return run_a_job();
  if (roll < 940) return try_the_valve();
  if (roll < 950) return race_for_a_key();
  if (roll < 960) return consume_or_free(Kind::consume, any_leaf(), 1 + dice_.below(20));
  if (roll < 962) return consume_or_free(Kind::free, disk_a + dice_.below(3), 1 + dice_.below(800));
  if (roll < 963 && dice_.one_in(4)) std::ignore = client_.sync(100ms);
  std::ignore = client_.query(quota(any_leaf()));
}

void Worker::reserve_and_release_in_a_burst() {
  const Quota& busy = quota(dice_.below(billed));
  for (unsigned count = 0; count < 32 && client_.reserve(busy, 5, {.ttl = 100ms}); ++count) ++seat_.grants;
}

void Worker::reserve_and_end() {
  Parts parts;
  for (std::size_t count = dice_.one_in(4) ? 2 + dice_.below(2) : 1; parts.size() < count;) {
    const unsigned leaf = any_leaf();
    if (std::ranges::count(parts, leaf, &Intention::Part::leaf) == 0)
      parts.push_back({leaf, 1 + dice_.below(20)});
  }
  auto hold = reserve(
      parts, {.ttl = any_ttl(), .wait = dice_.one_in(200) ? 5ms : 0ms, .bind_to_process = dice_.one_in(8)});
  if (!hold) return;
  if (dice_.one_in(8)) check_settlement(*hold, hold->extend(any_ttl()).status(), "extend");
  if (dice_.one_in(2000) && hold->extend(1ms)) std::this_thread::sleep_for(15ms);
  if (dice_.one_in(50)) return static_cast<void>(hold->detach());
  if (dice_.one_in(5)) return release(*hold);

  const bool is_above_hold = dice_.one_in(8);
  for (Intention::Part& part : parts) part.amount = dice_.one_in(2) ? part.amount : dice_.below(part.amount);
  if (is_above_hold) parts[0].amount += 20 + 1;
  commit(*hold, parts, is_above_hold);
}

// Its hold ends only after later ones have been made.
void Worker::make_a_gateway_call() {
  auto hold = reserve({{tick_a, 9}, {rate, 1}, {jobs, 1}}, {.ttl = 60ms});
  const std::size_t kept = hold ? 2 : 0;
  if (hold) gateway_calls_.push_back(*std::move(hold));
  if (gateway_calls_.size() <= kept) return;
  commit(gateway_calls_.front(), {{tick_a, dice_.below(10)}, {rate, 1}, {jobs, 1}}, false);
  gateway_calls_.pop_front();
}

void Worker::consume_with_no_key() {
  const unsigned leaf = tab_a + dice_.below(first_user - tab_a);
  const std::uint64_t amount = 1 + dice_.below(20);
  const Quota& spent = quota(leaf);
  seat_.perhaps_consumed[leaf] += amount;
  const Status status = client_.consume(spent, amount).status();
  if (status == Status::ok) {
    seat_.surely_consumed[leaf] += amount;
    return;
  }
  seat_.perhaps_consumed[leaf] -= amount;
  if (!leaves_doubt(status) && (status != Status::exhausted || leaf == tab_a))
    board_.fault(fmt::format("a consume of {} got {}", name_of(leaf), to_string(status)));
}

// New names, and keyed holds that are left to expire.
void Worker::join_the_crowd() {
  const Quota name = client_.quota(fmt::format("crowd/{}", dice_.below(kCrowd)));
  for (unsigned count = 0; count < 64; ++count) {
    auto hold = client_.reserve(name, 1, {.ttl = 2s, .key = fmt::format("crowd {}", board_.next_key++)});
    if (!hold && !leaves_doubt(hold.status()))
      board_.fault(fmt::format("a growing table answered {}", to_string(hold.status())));
    if (!hold) return;
    ++seat_.grants;
    hold->detach();
  }
}

// Several clients draw each key. The ledger must show one reserve for it or, if they ask again, one commit.
void Worker::race_for_a_key() {
  const std::uint64_t number = board_.next_key++ / 4;
  const std::string key = fmt::format("shared {}", number);
  const bool again = number % 2 == 0;
  auto hold = reserve({{pool_ax, 1 + number % 9}},
                      {.ttl = again ? std::chrono::milliseconds(kTtlOfRepeatsMs) : any_ttl(),
                       .key = key,
                       .reserve_again = again});
  if (hold && !hold->replayed() && dice_.one_in(2)) commit(*hold, {{pool_ax, 1}}, false);
}

void Worker::consume_or_free(Kind kind, unsigned leaf, std::uint64_t amount) {
  intend(kind, fmt::format("own {}", board_.next_key++), {{leaf, amount}});
  if (!try_to_settle()) settle();
}

void Worker::run_a_job() {
  const std::uint64_t amount = 1 + dice_.below(3);
  auto hold = reserve({{jobs, amount}}, {.ttl = 60ms, .wait = dice_.one_in(100) ? 5ms : 0ms});
  if (!hold) return;
  const std::uint64_t mine = ms_of(hold->expires_at() - kClockSlack) << 8 | amount;
  const auto witness = std::ranges::find_if(board_.job_witnesses, [&](Count& cell) {
    std::uint64_t seen = cell;
    return seen >> 8 < wall_ms() && cell.compare_exchange_strong(seen, mine);
  });

  // Holds that two readings both show stood together at some moment between them.
  const std::vector<std::uint64_t> first(board_.job_witnesses.begin(), board_.job_witnesses.end());
  const std::vector<std::uint64_t> second(board_.job_witnesses.begin(), board_.job_witnesses.end());
  const std::uint64_t now_ms = wall_ms();
  std::uint64_t held = 0;
  for (std::size_t index = 0; index < first.size(); ++index)
    held += first[index] == second[index] && first[index] >> 8 > now_ms ? first[index] & 0xff : 0;
  if (held > kJobsAtOnce) board_.fault(fmt::format("jobs: {} were held at once", held));
  if (held > board_.most_jobs_witnessed) board_.most_jobs_witnessed = held;

  if (dice_.one_in(4)) return static_cast<void>(hold->detach());
  if (std::uint64_t seen = mine; witness != board_.job_witnesses.end())
    witness->compare_exchange_strong(seen, 0);
  dice_.one_in(2) ? release(*hold) : commit(*hold, {{jobs, amount}}, false);
}

void Worker::try_the_valve() {
  const std::uint64_t turns = board_.valve_turns;
  auto hold = reserve({{valve, 1}}, {.ttl = any_ttl()});
  if (!hold) return;
  if (turns % 2 == 1 && board_.valve_turns == turns) board_.fault("valve: granted under a limit of 0");
  commit(*hold, {{valve, 1}}, false);
}

Result<Hold> Worker::reserve(const Parts& parts, const ReserveOptions& options) {
  std::vector<Demand> demands;
  demands.reserve(parts.size());
  for (const Intention::Part& part : parts) demands.push_back({quota(part.leaf), part.amount});
  auto hold = client_.reserve(demands, options);
  if (hold && !hold->replayed()) ++seat_.grants;
  if (hold) return hold;

  ++seat_.refusals;
  const Status status = hold.status();
  const QuotaName& level = hold.error().quota;
  const bool is_fair = leaves_doubt(status) ||
                       ((status == Status::already_released || status == Status::expired) &&
                        !options.key.empty() && !options.reserve_again) ||
                       (status == Status::exhausted && !level.view().starts_with("pool")) ||
                       (status == Status::never_fits && level == "valve") ||
                       (status == Status::unknown_quota && level == "guest");
  if (!is_fair) board_.fault(fmt::format("a reserve got {} from {}", to_string(status), level.view()));
  return hold;
}

void Worker::commit(Hold& hold, const Parts& parts, bool is_above_hold) {
  std::vector<std::uint64_t> amounts;
  for (const Intention::Part& part : parts) amounts.push_back(part.amount);
  intend(Kind::commit, hold.id(), parts);
  const Status status = hold.commit(amounts).status();
  if (leaves_doubt(status)) {
    hold.detach();
    return settle();
  }
  conclude(status == Status::ok, hold.state() == State::expired);
  if (is_above_hold && !charges_overruns(parts[0].leaf) && hold.state() != State::expired) {
    if (status != Status::exceeds_hold) board_.fault(fmt::format("an overrun got {}", to_string(status)));
    return;
  }
  check_settlement(hold, status, "commit");
}

void Worker::release(Hold& hold) { check_settlement(hold, hold.release().status(), "release"); }

void Worker::check_settlement(const Hold& hold, Status status, const char* operation) {
  const bool is_due = wall_ms() >= ms_of(hold.expires_at() - kClockSlack);
  if (status == Status::ok || leaves_doubt(status) || (status == Status::expired && is_due)) return;
  board_.fault(fmt::format("{} of {} got {}, {} its deadline", operation, hold.id(), to_string(status),
                           is_due ? "after" : "before"));
}

void Worker::intend(Kind kind, const std::string& id_or_key, const Parts& parts) {
  seat_.intention = {.kind = kind, .count = static_cast<unsigned>(parts.size())};
  id_or_key.copy(seat_.intention.id_or_key.data(), sizeof(Text) - 1);
  std::ranges::copy(parts, seat_.intention.parts.begin());
  seat_.stage = Seat::Stage::in_doubt;
}

void Worker::settle() {
  while (!try_to_settle()) std::this_thread::sleep_for(2ms);
  ++seat_.doubts_resolved;
}

bool Worker::try_to_settle() {
  const Intention& intention = seat_.intention;
  const char* const text = intention.id_or_key.data();
  const Intention::Part& first = intention.parts[0];
  Status status{};
  bool was_late = false;
  if (intention.kind == Kind::free) {
    status = client_.free(quota(first.leaf), first.amount, {.key = text}).status();
  } else if (intention.kind == Kind::consume) {
    const auto balance = client_.consume(quota(first.leaf), first.amount, {.ttl = 200ms, .key = text});
    ++(balance && !balance->replayed ? seat_.grants : seat_.uncounted_grants);
    status = balance.status();
    // This is given without a look at the key.
    const auto earlier =
        status == Status::unknown_quota ? client_.find(quota(first.leaf), text) : Status::unknown_reservation;
    if (earlier.status() != Status::unknown_reservation) status = Status::busy;
  } else {
    auto hold = client_.find(text);
    std::vector<std::uint64_t> amounts;
    amounts.reserve(intention.count);
    for (unsigned index = 0; index < intention.count; ++index)
      amounts.push_back(intention.parts[index].amount);
    status = hold ? hold->commit(amounts).status() : hold.status();
    was_late = hold && hold->state() == State::expired;
    if (!leaves_doubt(status) && status != Status::ok && status != Status::expired &&
        status != Status::exceeds_hold)
      board_.fault(fmt::format("a repeated commit of {} got {}", text, to_string(status)));
  }
  if (status == Status::key_conflict) board_.fault(fmt::format("the key '{}' conflicts with itself", text));
  if (!leaves_doubt(status)) conclude(status == Status::ok, was_late);
  return !leaves_doubt(status);
}

void Worker::conclude(bool took_effect, bool was_late) {
  Intention& intention = seat_.intention;
  const auto& totals = intention.kind == Kind::free ? seat_.freed : seat_.committed;
  for (Intention::Part& part : std::span(intention.parts).first(intention.count)) {
    const bool counts = took_effect && (!was_late || charges_overruns(part.leaf));
    part.total_after = totals[part.leaf] + (counts ? part.amount : 0);
  }
  seat_.stage = Seat::Stage::tallying;
  tally();
}

// It only stores, so a successor can do it again.
void Worker::tally() {
  const Intention& intention = seat_.intention;
  for (const Intention::Part& part : std::span(intention.parts).first(intention.count))
    (intention.kind == Kind::free ? seat_.freed : seat_.committed)[part.leaf] = part.total_after;
  seat_.stage = Seat::Stage::idle;
}

// Users take turns, so that each is idle for long enough to be evicted.
unsigned Worker::any_leaf() {
  constexpr std::array kLeavesToPick{pool_ax, pool_ay, pool_bx, billed, billed, disk_a,
                                     disk_b,  vault,   tick_a,  tick_b, rate,   first_user};
  if (dice_.one_in(300)) return guest;
  const unsigned leaf = kLeavesToPick[dice_.below(kLeavesToPick.size())];
  return leaf != first_user ? leaf : first_user + (wall_ms() / 50 - (dice_.one_in(100) ? 6 : 0)) % kUsers;
}

const Quota& Worker::quota(unsigned leaf) {
  if (!quotas_[leaf]) quotas_[leaf] = client_.quota(name_of(leaf));
  return *quotas_[leaf];
}

}  // namespace allot::storm
