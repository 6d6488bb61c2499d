// The library is compiled to call these in place of the five operations, so that the oracle sees each
// attempt.
#include "tests/sim/world.hpp"

namespace allot::shm {
namespace {

std::string_view branch_of(ResultCode code) {
  static const std::map<ResultCode, std::string_view> kBranches = {
      {ResultCode::over_limit, "over the limit"},
      {ResultCode::queued, "behind a queue"},
      {ResultCode::guaranteed, "kept for a sibling"},
      {ResultCode::over_share, "over its share"},
      {ResultCode::no_allowance, "no allowance"},
      {ResultCode::cut_off, "cut off"},
      {ResultCode::no_daemon, "no daemon"},
      {ResultCode::journal_full, "journal full"},
      {ResultCode::no_slot, "no slot"},
      {ResultCode::no_key_room, "no room for a key"},
      {ResultCode::replanned, "rerouted"},
      {ResultCode::retry, "tried again"}};
  const auto found = kBranches.find(code);
  return found == kBranches.end() ? "other answer" : found->second;
}

bool was_revoked(const JournalWriter& writer) {
  const sim::Unseen unseen;
  return writer.journal().revoked.load() >= writer.journal().open.load();
}

sim::Client& begin_attempt(const JournalWriter& writer, Now now) {
  sim::Client& client = *sim::Client::current();
  sim::World& world = client.world;
  world.oracle.begin(client.call, *world.machine.locate(&writer.journal()).memory, writer.journal_index(),
                     now);
  world.begin_operation();
  return client;
}

void note_decision(sim::Client& client) {
  client.world.oracle.after_write();
  if (client.call.decided == nullptr) return;
  client.decided = client.call.decided;
  client.process->decided_at = client.world.machine.moment;
}

ResultCode watch_take(bool consumes, JournalWriter& writer, std::span<const BoundDemand> demands,
                      const ReserveTerms& terms, Now now, Attempt& out) {
  sim::Client& client = begin_attempt(writer, now);
  sim::Oracle& oracle = client.world.oracle;
  sim::Call& call = client.call;
  oracle.begin_reserve(call, *client.step, demands);
  call.called = terms.called;
  call.hold.is_consume = consumes;
  call.hold.bound_session = terms.bound ? std::bit_cast<Holder>(writer.holder()).session : 0;
  const ResultCode code = (consumes ? try_consume : try_reserve)(writer, demands, terms, now, out);
  // A shard that was chosen before the attempt began may have filled since.
  if (code == ResultCode::retry && demands[0].shard == 0 && client.world.ran_alone_since(call.began_at)) {
    oracle.require(was_revoked(writer) || !oracle.trusts_counters,
                   "nobody waits: a reserve runs alone and gets no answer");
  }
  note_decision(client);
  oracle.end_reserve(call, code, out);
  oracle.mark(branch_of(code));
  if (code != ResultCode::ok) return code;
  oracle.mark(consumes ? "consumed" : "granted");
  oracle.mark("granted in its turn", terms.called);
  oracle.mark("granted though revoked", was_revoked(writer));
  oracle.mark("granted on a shard", demands[0].shard != 0);
  return code;
}

ResultCode finish_settlement(sim::Client& client, const JournalWriter& writer, const HoldId& id,
                             ResultCode code, const SettleResult& ended) {
  note_decision(client);
  client.world.oracle.end_settlement(client.call, id, code, ended);
  client.world.oracle.mark("ended though revoked", code == ResultCode::ok && was_revoked(writer));
  return code;
}

}  // namespace

ResultCode watched_try_reserve(JournalWriter& writer, std::span<const BoundDemand> demands,
                               const ReserveTerms& terms, Now now, Attempt& out) {
  return watch_take(false, writer, demands, terms, now, out);
}

ResultCode watched_try_consume(JournalWriter& writer, std::span<const BoundDemand> demands,
                               const ReserveTerms& terms, Now now, Attempt& out) {
  return watch_take(true, writer, demands, terms, now, out);
}

ResultCode watched_try_end(JournalWriter& writer, const HoldId& id, const Settlement& settlement, Now now,
                           SettleResult& out) {
  sim::Client& client = begin_attempt(writer, now);
  client.call.hold.used.assign(settlement.amounts.begin(), settlement.amounts.end());
  return finish_settlement(client, writer, id, try_end(writer, id, settlement, now, out), out);
}

ResultCode watched_try_extend(JournalWriter& writer, const HoldId& id, std::uint64_t deadline_ms,
                              SettleResult& out) {
  sim::Client& client = begin_attempt(writer, {});
  const ResultCode code = try_extend(writer, id, deadline_ms, out);
  client.world.oracle.mark("extended", code == ResultCode::ok);
  return finish_settlement(client, writer, id, code, out);
}

ResultCode watched_try_progress(JournalWriter& writer, const HoldId& id,
                                std::span<const std::uint64_t> amounts, Now now, SettleResult& out) {
  sim::Client& client = begin_attempt(writer, now);
  client.world.oracle.begin_progress(client.call, id, amounts);
  return finish_settlement(client, writer, id, try_progress(writer, id, amounts, now, out), out);
}

}  // namespace allot::shm
