// The library is compiled to call these in place of the four operations, so that the oracle sees each
// attempt.
#include "tests/sim/world.hpp"

namespace allot::shm {
namespace {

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
                                                                {Verdict::no_key_room, "no room for a key"},
                                                                {Verdict::rerouted, "rerouted"},
                                                                {Verdict::retry, "tried again"}};
  const auto found = kBranches.find(verdict);
  return found == kBranches.end() ? "other answer" : found->second;
}

bool was_revoked(const Journal& journal) {
  const sim::Unseen unseen;
  return journal.lane().revoked.load() >= journal.lane().open.load();
}

sim::Client& begin_attempt(const Journal& journal, Now now) {
  sim::Client& client = *sim::Client::current();
  sim::World& world = client.world;
  world.oracle.begin(client.call, *world.machine.locate(&journal.lane()).memory, journal.lane_index(), now);
  world.begin_operation();
  return client;
}

void note_decision(sim::Client& client) {
  client.world.oracle.after_write();
  if (client.call.decided == nullptr) return;
  client.decided = client.call.decided;
  client.process->decided_at = client.world.machine.moment;
}

Verdict watch_take(bool consumes, Journal& journal, std::span<const Demand> demands, const Terms& terms,
                   Now now, Attempt& out) {
  sim::Client& client = begin_attempt(journal, now);
  sim::Oracle& oracle = client.world.oracle;
  sim::Call& call = client.call;
  oracle.begin_reserve(call, *client.step, demands);
  call.called = terms.called;
  call.hold.is_consume = consumes;
  call.hold.bound_session = terms.bound ? std::bit_cast<Holder>(journal.holder()).session : 0;
  const Verdict verdict = (consumes ? try_consume : try_reserve)(journal, demands, terms, now, out);
  // A shard that was chosen before the attempt began may have filled since.
  if (verdict == Verdict::retry && demands[0].shard == 0 && client.world.ran_alone_since(call.began_at)) {
    oracle.require(was_revoked(journal) || !oracle.trusts_counters,
                   "nobody waits: a reserve runs alone and gets no answer");
  }
  note_decision(client);
  oracle.end_reserve(call, verdict, out);
  oracle.mark(branch_of(verdict));
  if (verdict != Verdict::ok) return verdict;
  oracle.mark(consumes ? "consumed" : "granted");
  oracle.mark("granted in its turn", terms.called);
  oracle.mark("granted though revoked", was_revoked(journal));
  oracle.mark("granted on a shard", demands[0].shard != 0);
  return verdict;
}

Verdict finish_ending(sim::Client& client, const Journal& journal, const HoldId& id, Verdict verdict,
                      const Ended& ended) {
  note_decision(client);
  client.world.oracle.end_ending(client.call, id, verdict, ended);
  client.world.oracle.mark("ended though revoked", verdict == Verdict::ok && was_revoked(journal));
  return verdict;
}

}  // namespace

Verdict watched_try_reserve(Journal& journal, std::span<const Demand> demands, const Terms& terms, Now now,
                            Attempt& out) {
  return watch_take(false, journal, demands, terms, now, out);
}

Verdict watched_try_consume(Journal& journal, std::span<const Demand> demands, const Terms& terms, Now now,
                            Attempt& out) {
  return watch_take(true, journal, demands, terms, now, out);
}

Verdict watched_try_end(Journal& journal, const HoldId& id, const Ending& ending, Now now, Ended& out) {
  sim::Client& client = begin_attempt(journal, now);
  client.call.hold.used.assign(ending.amounts.begin(), ending.amounts.end());
  return finish_ending(client, journal, id, try_end(journal, id, ending, now, out), out);
}

Verdict watched_try_extend(Journal& journal, const HoldId& id, std::uint64_t deadline_ms, Ended& out) {
  sim::Client& client = begin_attempt(journal, {});
  const Verdict verdict = try_extend(journal, id, deadline_ms, out);
  client.world.oracle.mark("extended", verdict == Verdict::ok);
  return finish_ending(client, journal, id, verdict, out);
}

}  // namespace allot::shm
