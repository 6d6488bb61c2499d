#include "tests/sim/lender.hpp"

#include "tests/sim/world.hpp"

namespace allot::sim {
namespace {

const std::string kHost = "host";
const std::string kRival = "rival";

}  // namespace

Lender::Lender(World& world) : world_(world), machine_(world.machine), oracle_(world.oracle) {}

void Lender::run(bool in_a_storm) {
  if (accounts_.empty() && is_idle()) return;
  if (in_a_storm && delay_odds_ == 0) {
    delay_odds_ = 1 + machine_.below(2) * machine_.below(6);
    loss_odds_ = machine_.one_in(2) ? 1000 : 3 + machine_.below(8);
    rival_odds_ = 2 + machine_.below(24);
  }
  link_is_down_ = in_a_storm && (link_is_down_ != machine_.one_in(link_is_down_ ? 80 : 12 * loss_odds_));
  const auto goes_on = [&] { return !in_a_storm || machine_.one_in(delay_odds_); };
  while (!machine_.reports.empty() && goes_on()) carry_report(in_a_storm);
  while (!answers_.empty() && goes_on()) carry_answer(in_a_storm);
  for (auto& [name, account] : accounts_) {
    if (account.pool.calls(kRival) && goes_on()) report_as_rival(account);
    if (in_a_storm && machine_.one_in(rival_odds_)) act_as_rival(account);
  }
}

void Lender::on_daemon_death() { answers_.clear(); }

void Lender::carry_report(bool in_a_storm) {
  const auto [report, ticket] = std::move(machine_.reports.front());
  machine_.reports.pop_front();
  ++reports_;
  if (link_is_down_ || (in_a_storm && machine_.one_in(loss_odds_))) {
    answers_.emplace_back(ticket, std::nullopt);
    return;
  }
  const Account fresh{{report.terms}, {{.quota = report.quota, .allowance_id = 1}}};
  lending::Pool& pool = accounts_.try_emplace(report.quota, fresh).first->second.pool;
  if (pool.terms != report.terms) pool.set_terms(report.terms, machine_.wall_ms());
  const lending::LenderGrant grant = pool.settle(kHost, report, machine_.wall_ms());
  world_.note(fmt::format("{}: spent {} used {} floor {} need {}; allowance {} keep {} reach {} forgiven {}",
                          report.quota, report.spent, report.used, report.floor, report.need, grant.allowance,
                          grant.keep, grant.reach, grant.forgiven));
  oracle_.mark("allowance recalled", grant.keep < grant.allowance);
  oracle_.mark("in debt", report.floor > grant.allowance);
  oracle_.require(world_.stage.configs.size() != 1 || !oracle_.trusts_segment ||
                      std::ranges::none_of(pool.shares, &lending::Share::retired),
                  "no leak: the lender writes off an honest allowance of {}", report.quota);
  answers_.emplace_back(ticket, grant);
}

void Lender::carry_answer(bool in_a_storm) {
  auto [ticket, grant] = std::move(answers_.front());
  answers_.pop_front();
  if (grant && (link_is_down_ || (in_a_storm && machine_.one_in(loss_odds_)))) {
    oracle_.mark("answer lost");
    grant.reset();
  }
  world_.daemon.post([ticket, grant](engine::Engine& engine) { engine.allowances.on_answer(ticket, grant); });
}

void Lender::act_as_rival(Account& account) {
  Rival& rival = account.rival;
  lending::Report& report = rival.report;
  const std::uint64_t choice = machine_.below(8);
  report.need = 0;
  if (choice < 4) {
    // Half the time all that there is, so that any unit that is lent twice shows.
    report_as_rival(account);
    const std::uint64_t room = engine::saturating_sub(rival.reach, report.used);
    const std::uint64_t amount = choice < 2 && room != 0 ? room : 1 + machine_.below(3);
    report.need = report.used + amount;
    report_as_rival(account);
    const std::uint64_t taken = std::min(amount, report.floor - report.used);
    rival.held += taken;
    oracle_.on_rival(report.quota, rival.held, 0);
    oracle_.mark("granted to the rival", taken != 0);
  } else if (choice < 7) {
    end_rivals_holds(account, choice == 4);
  } else if (account.pool.terms.kind == config::QuotaKind::capacity && !account.pool.terms.window) {
    oracle_.on_rival(report.quota, rival.held, -static_cast<std::int64_t>(std::exchange(report.spent, 0)));
  }
  report_as_rival(account);
}

void Lender::end_rivals_holds(Account& account, bool commits) {
  const std::uint64_t held = std::exchange(account.rival.held, 0);
  const std::uint64_t spent = commits && account.pool.terms.kind != config::QuotaKind::concurrency ? held : 0;
  account.rival.report.spent += spent;
  oracle_.on_rival(account.rival.report.quota, 0, static_cast<std::int64_t>(spent));
}

void Lender::end_rivals_holds() {
  for (auto& [name, account] : accounts_) {
    end_rivals_holds(account, false);
    account.rival.report.floor = account.rival.report.spent;
    account.rival.report.need = 0;
    report_as_rival(account);
  }
}

void Lender::report_as_rival(Account& account) {
  lending::Report& report = account.rival.report;
  report.terms = account.pool.terms;
  report.used = report.spent + account.rival.held;
  if (report.need <= report.floor) report.need = 0;
  report.wish = report.need == 0 ? report.floor : report.need + 2;
  report.steady_ms = machine_.uptime_ms();
  for (bool gives_back = true; gives_back;) {
    const lending::LenderGrant grant = account.pool.settle(kRival, report, machine_.wall_ms());
    report.wish = report.floor = std::max(grant.keep, report.used);
    report.forgiven = grant.forgiven;
    account.rival.reach = grant.reach;
    gives_back = report.floor < grant.allowance;
  }
  world_.note(fmt::format("{}: the rival has spent {} used {} floor {} forgiven {}", report.quota,
                          report.spent, report.used, report.floor, report.forgiven));
  if (!link_is_down_ && account.pool.calls(kHost))
    world_.daemon.post([name = report.quota](engine::Engine& engine) { engine.allowances.nudge(name); });
}

std::uint64_t Lender::rivals_claim(const std::string& quota) const {
  const auto found = accounts_.find(quota);
  return found == accounts_.end() ? 0
                                  : found->second.rival.report.spent - found->second.rival.report.forgiven;
}

void Lender::check_shares(const engine::Engine& engine) {
  for (const auto& [name, account] : accounts_) {
    const std::optional<std::uint32_t> quota = engine.context.ledger_state.find(name);
    const bool comes_back = account.pool.terms.window || account.pool.terms.kind == config::QuotaKind::rate;
    std::uint64_t owed = quota && !comes_back ? engine.context.ledger_state.account(*quota).committed : 0;
    if (quota && !engine.quotas.guaranteed_children(*quota).empty()) continue;
    owed += rivals_claim(name);
    oracle_.require(account.pool.claimed() == owed, "no leak: the lender has lent {} of {}, and {} are spent",
                    account.pool.claimed(), name, owed);
  }
}

}  // namespace allot::sim
