// The end of a run: the faults stop, the daemon catches up, and every figure must agree.
#include "tests/sim/world.hpp"

namespace allot::sim {

void World::come_to_rest() {
  note("the faults stop");
  machine.disk.hold({});
  machine.disk.set_full(false);
  if (machine.file != nullptr) machine.file->is_full = false;
  for (std::size_t actor = 1; actor < kActors; ++actor) kill(actor);
  if (!oracle.trusts_segment) {
    // A damaged segment need not come to rest, but the daemon must be able to leave it.
    for (unsigned round = 0; round < 8 && !failed(); ++round, machine.pass_us(200'000)) resume(kDaemon);
    daemon.request({Act::rebuild});
  }
  run_until_quiet();
  // Two audits, since an operation that has yet to be booked can hide a stray write from one.
  for (unsigned audits = 0; audits < 2 && !oracle.trusts_counters; ++audits) {
    machine.pass_us(500'000);
    run_until_quiet();
  }
  check_counters();
  std::vector<std::string> files;
  if (oracle.trusts_counters && machine.disk.list(kLedgerDirectory, files) >= 0 && files.size() > 1) {
    // What follows then holds the last checkpoint against all the events before it.
    oracle.mark("checkpoint written");
    kill(kDaemon);
    run_until_quiet();
    check_counters();
  }
  // Every hold expires, and then every key is forgotten.
  for (const std::uint64_t span_ms : {kLongTtlMs + 1, shm::kLeaseMs}) {
    machine.pass_us(span_ms * 1000);
    run_until_quiet();
  }
  check_counters();
  if (oracle.trusts_segment) check_nothing_is_leaked();

  if (oracle.trusts_segment && stage.configs.size() == 1 && lender.reports() != 0) check_lent_quotas();
  if (!stage.scenario.probe.empty()) probe();

  if (!failed()) oracle.check_ledger(daemon.engine()->context.ledger_state);
}

// An idle host gives everything back, is forgiven what has run out, and then has nothing more to say.
void World::check_lent_quotas() {
  constexpr std::uint64_t kMinuteUs = 61'000'000;
  for (unsigned minutes = 0; minutes < 3; ++minutes) {
    machine.pass_us(kMinuteUs);
    lender.end_rivals_holds();
    run_until_quiet();
  }
  const std::uint64_t reports = lender.reports();
  machine.pass_us(kMinuteUs);
  run_until_quiet();
  if (failed()) return;
  // One that is in debt goes on asking whether it still is.
  const auto is_in_debt = [](const engine::Allowances::Row& row) { return row.debt != 0; };
  oracle.require(
      lender.reports() == reports || std::ranges::any_of(daemon.engine()->allowances.rows(), is_in_debt),
      "an idle host goes on reporting");
  lender.check_shares(*daemon.engine());
}

void World::probe() {
  if (failed()) return;
  const std::string& name = stage.scenario.probe;
  const ledger::LedgerState& ledger_state = daemon.engine()->context.ledger_state;
  const std::optional<std::uint32_t> quota = ledger_state.find(name);
  const config::Rule& rule = *stage.configs[0]->rule_for(name);
  const std::uint64_t spent =
      quota && rule.kind == config::QuotaKind::capacity ? ledger_state.account(*quota).committed : 0;
  const std::uint64_t left = engine::saturating_sub(rule.limit, spent + lender.rivals_claim(name));
  if (left != 0) {
    oracle.require(reserve_alone(name, left) == Status::ok, "no leak: the last {} of {} are not granted",
                   left, name);
  }
  oracle.require(reserve_alone(name, 1) == Status::exhausted, "{} is full and does not say so", name);
  run_until_quiet();
}

Status World::reserve_alone(const std::string& name, std::uint64_t amount) {
  clients[0].assign({{Act::reserve, {name}, amount}});
  while (!failed() && !clients[0].finished()) {
    machine.pass_us(3000);
    resume(kDaemon);
    resume(1);
  }
  return clients[0].last_status;
}

void World::run_until_quiet() {
  constexpr unsigned kMostRounds = 160;  // under a second
  for (unsigned round = 0, quiet_rounds = 0; quiet_rounds < 2 && !failed(); ++round) {
    oracle.require(round < kMostRounds, "no leak: the daemon does not come to rest");
    machine.pass_us(6000);
    resume(kDaemon);
    quiet_rounds = is_quiet() ? quiet_rounds + 1 : 0;
  }
}

bool World::is_quiet() {
  const engine::Engine* engine = daemon.engine();
  if (engine == nullptr || daemon.has_requests() || engine->settling() ||
      engine->context.recorder.awaited() || !lender.is_idle())
    return false;
  return std::ranges::all_of(engine->context.segment.journals, [](const shm::Journal& journal) {
    return journal.session.load() == 0 && journal.open.load() == journal.tail.load();
  });
}

void World::check_counters() {
  if (failed()) return;
  const engine::Context& context = daemon.engine()->context;
  for (std::uint32_t quota = 0; quota < context.ledger_state.accounts().size(); ++quota) {
    const ledger::Account& account = context.ledger_state.account(quota);
    const engine::Counters& counters = daemon.engine()->counters;
    const shm::LevelUsage sum = counters.read_all(quota);
    const auto counter = shm::Counter::of(sum.committed, sum.reserved, 0);
    oracle.require(!account.is_open() ||
                       counter.bits == shm::Counter::capped(account.committed, account.reserved, 0).bits,
                   "no leak: the counter of {} is {}+{}, and the ledger state has {}+{}", account.name,
                   counter.committed(), counter.reserved(), account.committed, account.reserved);
  }
  for (std::uint32_t slot = 0; slot < context.ledger_state.slots_seen(); ++slot) {
    const ledger::LiveHold* booked = context.ledger_state.hold(slot);
    if (booked == nullptr || !oracle.trusts_segment) continue;
    const Hold* hold = oracle.find({slot, booked->generation, booked->created_ms});
    oracle.require(
        hold != nullptr && hold->state == shm::SlotState::held && hold->deadline_ms == booked->deadline_ms,
        "one settlement: the ledger state has another hold or deadline in slot {}", slot);
  }
}

void World::check_nothing_is_leaked() {
  if (failed()) return;
  const engine::Context& context = daemon.engine()->context;
  const shm::Segment& segment = context.segment;
  oracle.require(context.ledger_state.live_holds() + daemon.engine()->keys.count() +
                         context.ledger_state.free_keys().size() ==
                     0,
                 "no leak: a hold or a key outlives its time");
  const auto is_on_offer = [](const shm::Block& block) {
    return block.claim.load() == shm::Claim::of(shm::Claim::Stage::offered).bits &&
           block.free.load() == shm::kWholeBlock;
  };
  oracle.require(std::ranges::all_of(segment.slot_pool.blocks, is_on_offer), "no leak: a slot is lost");
  // The daemon never gives its journal back, so it may have a page that it has yet to write.
  const auto is_the_daemons = [](const shm::Block& block) {
    return block.claim.load() == shm::Claim::of(shm::Claim::Stage::claimed, shm::kDaemonJournal).bits;
  };
  const auto pages_in_journals = std::ranges::count_if(segment.journals.subspan(1),
                                                       [](const shm::Journal& journal) {
                                                         return journal.head.load() % shm::kPageWords != 0;
                                                       }) +
                                 (std::ranges::any_of(segment.page_pool.blocks, is_the_daemons) ? 1 : 0);
  oracle.require(std::ranges::count_if(segment.page_pool.blocks, is_on_offer) + pages_in_journals ==
                     std::ssize(segment.pages),
                 "no leak: a page is lost");
  for (const shm::Journal& journal : segment.journals)
    oracle.mark("ring went round", journal.head.load() > shm::kRingWords);
  for (const auto& chain : segment.key_chains)
    oracle.require(shm::ChainHead{chain.load()}.first() == 0, "no leak: a slot stays linked");
  for (const shm::Record& record : segment.records) {
    if (!is_open(record)) continue;
    oracle.require(record.queue_length.load() == 0 && record.share_per_weight.load() == 0,
                   "no leak: a queue or a share outlives its clients");
    const bool is_rate = record.rate_of({record.bucket.load()}).bits != 0;
    oracle.require(
        record.window_end_ms.load() == 0 || is_rate || shm::spread_standing(segment, record).used() == 0,
        "no leak: usage outlives its window");
  }
}

}  // namespace allot::sim
