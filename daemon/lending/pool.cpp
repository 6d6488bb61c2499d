#include "daemon/lending/pool.hpp"

#include <algorithm>
#include <tuple>

#include "daemon/lending/saturating.hpp"

namespace allot::lending {
namespace {

// A borrower that has not answered a recall by then is taken to be using all that it holds.
constexpr std::uint64_t kRecallMs = 300;
// A need that is not repeated within this has gone away.
constexpr std::uint64_t kNeedLastsMs = 1000;
constexpr std::int64_t kClockStepMs = 2000;
constexpr std::uint64_t kSureMs = 250;
constexpr std::uint64_t kSureWhileWaitingMs = 50;
constexpr std::uint64_t kShortestSureMs = 5;

using u128 = unsigned __int128;

std::uint64_t shortfall(const Share& share) {
  return saturating_sub(share.need, std::max(share.allowance, share.floor));
}

bool waits_ahead(const Share& other, const Share& share) {
  return other.need != 0 && (share.need == 0 || std::tie(other.need_since_ms, other.borrower) <
                                                    std::tie(share.need_since_ms, share.borrower));
}

// The rest of the pool, as one share sees it.
struct Others {
  std::uint64_t claimed = 0;
  std::uint64_t in_use = 0;  // with what those ahead of it wait for
  std::uint64_t spent = 0;
  std::uint64_t awaited = 0;
  std::uint64_t awaited_ahead = 0;
  std::uint64_t count = 0;
};

// Sums the pool once, so that each share's view costs only as much as the queue is long.
class Totals {
 public:
  explicit Totals(const Pool& pool) : time_ms_(pool.time_ms) {
    for (const Share& share : pool.shares) {
      all_.claimed += share.claim();
      all_.in_use += taken_as_used(share);
      all_.spent += saturating_sub(share.spent, share.forgiven);
      all_.awaited += shortfall(share);
      all_.count += share.retired ? 0 : 1;
      if (share.need != 0) waiting_.push_back(&share);
    }
  }

  [[nodiscard]] Others besides(const Share& share) const {
    Others others{.claimed = all_.claimed - share.claim(),
                  .in_use = all_.in_use - taken_as_used(share),
                  .spent = all_.spent - saturating_sub(share.spent, share.forgiven),
                  .awaited = all_.awaited - shortfall(share),
                  .count = all_.count - (share.retired ? 0 : 1)};
    for (const Share* other : waiting_) {
      if (!waits_ahead(*other, share)) continue;
      others.in_use += saturating_sub(saturating_sub(other->need, other->forgiven), taken_as_used(*other));
      others.awaited_ahead += shortfall(*other);
    }
    return others;
  }

 private:
  [[nodiscard]] std::uint64_t taken_as_used(const Share& share) const {
    const bool silent = share.recalled_ms != 0 && time_ms_ >= share.recalled_ms + kRecallMs;
    return silent ? share.claim() : share.in_use();
  }

  std::uint64_t time_ms_;
  Others all_;
  std::vector<const Share*> waiting_;
};

// The highest allowance that the share could have now, without taking what others waited for first.
std::uint64_t top_of(const Pool& pool, const Share& share, const Others& others) {
  return share.forgiven + saturating_sub(pool.limit(), others.claimed + others.awaited_ahead);
}

// What is idle goes back while others wait, or while the claims are past the limit: after a charge, a debt or
// a lower limit. Concurrency goes back as its holds end, or nobody else would ever get a turn.
std::uint64_t keep_of(const Pool& pool, const Share& share, const Others& others) {
  const std::uint64_t claimed = others.claimed + share.claim();
  if (claimed + others.awaited <= pool.limit()) return share.allowance;
  std::uint64_t keep = std::max(share.used, share.forgiven + share.guarantee);
  if (pool.terms.kind == config::QuotaKind::concurrency) {
    const std::uint64_t beyond_idle = saturating_sub(others.in_use + share.in_use(), pool.limit());
    keep = std::max(saturating_sub(keep, std::min(beyond_idle, others.awaited_ahead)), share.guarantee);
  }
  // Whoever waited first keeps what it has gathered so far.
  if (share.need != 0 && others.awaited_ahead == 0 && claimed <= pool.limit()) keep = share.allowance;
  return std::min(keep, share.allowance);
}

void recall_what_is_idle(Pool& pool) {
  const Totals totals(pool);
  for (Share& share : pool.shares) {
    const bool holds_idle = keep_of(pool, share, totals.besides(share)) < share.allowance;
    if (!holds_idle) share.recalled_ms = 0;
    if (holds_idle && share.recalled_ms == 0) share.recalled_ms = pool.time_ms;
  }
}

void refill(Pool& pool, std::uint64_t elapsed_ms) {
  const config::RateRule& rate = pool.terms.rate;
  const u128 earned = u128{elapsed_ms} * rate.units + pool.refill_remainder;
  u128 units = earned / rate.period_ms;
  for (Share& share : pool.shares) {
    const auto part =
        static_cast<std::uint64_t>(std::min<u128>(units, saturating_sub(share.spent, share.forgiven)));
    share.forgiven += part;
    units -= part;
  }
  const auto owes = [](const Share& share) { return share.spent > share.forgiven; };
  // A full bucket earns nothing, not even part of a unit.
  pool.refill_remainder =
      std::ranges::any_of(pool.shares, owes) ? static_cast<std::uint64_t>(earned % rate.period_ms) : 0;
}

void advance(Pool& pool, std::uint64_t time_ms, std::int64_t wall_ms) {
  const std::uint64_t elapsed_ms = std::min<std::uint64_t>(
      saturating_sub(time_ms, pool.time_ms), std::max<std::int64_t>(wall_ms - pool.wall_at_time_ms, 0));
  if (pool.terms.kind == config::QuotaKind::rate) refill(pool, elapsed_ms);
  pool.time_ms += elapsed_ms;
  pool.wall_at_time_ms += static_cast<std::int64_t>(elapsed_ms);
  if (std::abs(wall_ms - pool.wall_at_time_ms) > kClockStepMs) pool.wall_at_time_ms = wall_ms;
  for (Share& share : pool.shares) {
    if (pool.time_ms >= share.heard_ms + kNeedLastsMs) share.need = share.need_since_ms = 0;
  }
  if (!pool.terms.window || wall_ms < pool.window_end_wall_ms) return;
  pool.window_end_wall_ms = pool.terms.window->end_after(wall_ms);
  pool.window_is_new = false;
  pool.thresholds.raised = {};
  pool.refund = {};
  // A debt is not forgiven, so it is the first thing that the new window pays for.
  for (Share& share : pool.shares)
    share.forgiven = std::max(share.forgiven, saturating_sub(share.spent, share.debt));
}

void write_off(Share& share, config::QuotaKind kind) {
  const std::uint64_t most =
      kind == config::QuotaKind::concurrency ? 0 : std::max(share.allowance, share.floor);
  share.allowance = share.floor = share.spent = share.used = most;
  share.need = share.need_since_ms = share.recalled_ms = share.guarantee = share.debt = 0;
  share.retired = true;
}

void add_true_ups(BookedTrueUps& sum, const BookedTrueUps& more) {
  for (const auto& [name, units] : more) {
    sum[name] = static_cast<std::int64_t>(sum[name] + static_cast<std::uint64_t>(units));
    if (sum[name] == 0) sum.erase(name);
  }
}

std::uint64_t total_of(const BookedTrueUps& true_ups) {
  const auto found = true_ups.find(kAllTrueUps);
  return found == true_ups.end() ? 0 : std::max<std::int64_t>(found->second, 0);
}

// How much of what a ledger that was put back in time reports is in the share of its later self.
std::uint64_t repeated_by(const Report& report, const Share& share) {
  const std::uint64_t taken_off_since =
      report.true_ups ? saturating_sub(total_of(*report.true_ups), total_of(share.true_ups)) : 0;
  return std::min(report.spent + report.lapsed,
                  std::max({share.allowance, share.floor, share.forgiven}) + share.lapsed + taken_off_since);
}

// Any other account of the same borrower belongs to a ledger that is lost, or that has been put back in time.
Share& share_for(Pool& pool, const std::string& borrower, const Report& report, std::int64_t wall_ms) {
  const auto is_it = [&](const Share& share) {
    return share.borrower == borrower && share.allowance_id == report.allowance_id;
  };
  // Past windows are over, but what was borrowed in them is still owed.
  std::uint64_t counted = pool.terms.window || pool.terms.kind == config::QuotaKind::rate
                              ? saturating_sub(report.earlier, report.borrow)
                              : 0;
  bool is_put_back = false;
  for (Share& share : pool.shares) {
    if (is_it(share) && report.sequence < share.sequence) {
      share.allowance_id = 0;
      counted = report.spent;
      is_put_back = pool.terms.money_places != 0;
      if (is_put_back) share.repeated = repeated_by(report, share);
    }
    if (share.borrower == borrower && !is_it(share)) write_off(share, pool.terms.kind);
  }
  if (const auto found = std::ranges::find_if(pool.shares, is_it); found != pool.shares.end()) return *found;
  counted = std::max(counted, report.forgiven);
  // Or the time since the last report would later refill what the newcomer has only now spent.
  const std::int64_t unheard_ms =
      pool.wall_at_time_ms == 0 ? 0 : std::max<std::int64_t>(wall_ms - pool.wall_at_time_ms, 0);
  return pool.shares.emplace_back(Share{.borrower = borrower,
                                        .allowance_id = report.allowance_id,
                                        .allowance = counted,
                                        .forgiven = counted,
                                        .heard_ms = pool.time_ms + unheard_ms,
                                        .heard_at_own_ms = report.steady_ms,
                                        .repeats_true_ups = is_put_back && report.true_ups});
}

// Nothing is ever spent of a concurrency: its holds are its usage.
ledger::Spending spending_of(const Pool& pool) {
  return {pool.terms.kind == config::QuotaKind::concurrency ? pool.used() : pool.spent(), pool.terms.limit};
}

// Whether all that it holds was lent before the window began.
bool is_first_report_of_window(const Pool& pool, const Share& share, std::int64_t wall_ms) {
  const std::int64_t heard_wall_ms =
      pool.wall_at_time_ms - static_cast<std::int64_t>(pool.time_ms - share.heard_ms);
  return pool.terms.window && heard_wall_ms < pool.terms.window->start_of(wall_ms);
}

// Only the borrower's ledger knows when it spent what, and a budget's invoice goes by that too. As at a turn,
// a debt is not forgiven.
void forgive_before_window(Pool& pool, Share& share, const Report& report, std::int64_t wall_ms) {
  if (report.terms.window != pool.terms.window || report.window_end_wall_ms != pool.window_end_wall_ms ||
      !(pool.window_is_new ||
        (pool.terms.money_places != 0 && is_first_report_of_window(pool, share, wall_ms))))
    return;
  const std::uint64_t debt = std::min(report.borrow, saturating_sub(report.floor, share.allowance));
  const std::uint64_t older = saturating_sub(report.earlier, debt);
  if (older <= share.forgiven) return;
  share.forgiven = older;
  ledger::arm_unreached(pool.thresholds.raised, spending_of(pool));
}

// Before the report's figures, since the limit or a refill may have moved; at its peak; and after it.
void raise_thresholds(Pool& pool, const Share& share, const Report& report, ledger::Spending before) {
  const ledger::Spending after = spending_of(pool);
  const std::uint64_t freed = saturating_sub(report.peak, std::max(report.spent, share.forgiven));
  // A host of the first release stores a pool without its thresholds.
  for (const ledger::RaisedThreshold known : report.raised.list) {
    if (known.limit >= before.limit && before.reaches(known.percent))
      ledger::note_raised(pool.thresholds.raised, known);
  }
  for (const ledger::Spending spending : {before, {after.spent + freed, after.limit}, after})
    pool.thresholds.raise(share.borrower, report, spending, pool.terms.window.has_value());
}

void take_figures(Share& share, const Report& report, std::uint64_t most) {
  share.forgiven = std::min(share.forgiven, report.spent);  // after a free
  const std::uint64_t cap = share.forgiven + std::min(most, config::kMaxLimit);
  share.sequence = report.sequence;
  share.lapsed = std::max(share.lapsed, report.lapsed);
  if (report.true_ups) {
    share.repeats_true_ups &= !report.true_ups->empty();
    if (!share.repeats_true_ups) share.true_ups = *report.true_ups;
  }
  share.spent = std::min(report.spent, cap);
  share.used = std::clamp(report.used, share.spent, cap);
  share.floor = std::clamp(report.floor, share.spent, cap);
  share.allowance = std::min(share.allowance, share.floor);
  share.guarantee = std::min(report.guarantee, most);
  share.need = report.need > share.floor && report.need <= cap ? report.need : 0;
  share.recalled_ms = 0;
  share.retired = false;
}

void lend(const Pool& pool, Share& share, std::uint64_t wish) {
  const Others others = Totals(pool).besides(share);
  // What it has spent already comes before anybody's need.
  const std::uint64_t uncovered_top = share.forgiven + saturating_sub(pool.limit(), others.claimed);
  share.allowance = std::max(share.allowance, std::min(share.floor, uncovered_top));

  const std::uint64_t top = top_of(pool, share, others);
  if (share.need <= top) share.allowance = std::max(share.allowance, share.need);
  const bool can_be_met = pool.terms.kind == config::QuotaKind::rate
                              ? saturating_sub(share.need, share.used) <= pool.limit()
                              : share.need <= share.forgiven + saturating_sub(pool.limit(), others.spent);
  if (share.need <= share.allowance || !can_be_met) share.need = 0;
  if (share.need != 0 || share.allowance < share.floor) return;
  // Part of what is spare, so that slices shrink as the limit comes near and little is left stranded.
  const std::uint64_t spare =
      saturating_sub(saturating_sub(top, others.awaited - others.awaited_ahead), share.allowance);
  share.allowance += std::min(saturating_sub(wish, share.allowance), spare / (2 * (others.count + 1)));
}

std::uint64_t reach_of(const Pool& pool, const Share& share, const Others& others, std::uint64_t need,
                       std::uint64_t most) {
  // A prepaid tenant is told that its credit is gone only once it is known to be. Until then its calls wait.
  const std::uint64_t in_use = pool.terms.credit ? pool.in_use() - share.in_use() : others.in_use;
  const std::uint64_t room = saturating_sub(pool.limit(), in_use);
  // Its bound is shown only to a borrower that asks for more, or the pool would be blamed for what the
  // borrower's own limit refuses.
  return share.forgiven + (saturating_sub(need, share.forgiven) > most ? std::min(most, room) : room);
}

std::uint64_t sure_ms(const Pool& pool, const Share& share, std::uint64_t reach) {
  if (pool.terms.kind != config::QuotaKind::rate) return share.need != 0 ? kSureWhileWaitingMs : kSureMs;
  const std::uint64_t awaited = std::max<std::uint64_t>(saturating_sub(share.need, reach), 1);
  const u128 refill_ms = u128{awaited} * pool.terms.rate.period_ms / pool.terms.rate.units;
  return static_cast<std::uint64_t>(std::clamp<u128>(refill_ms, kShortestSureMs, kSureMs));
}

}  // namespace

std::string Terms::describe() const {
  return config::Rule{
      .kind = kind, .money_places = money_places, .limit = limit, .rate = rate, .window = window}
      .describe();
}

LenderGrant Pool::settle(const std::string& borrower, const Report& report, std::int64_t wall_ms) {
  // A bound that has been lowered must not make the pool forget what was lent under the old one.
  const std::uint64_t most = std::max(report.bound, claimed_by(borrower));
  Share& share = share_for(*this, borrower, report, wall_ms);
  advance(*this, share.heard_ms + saturating_sub(report.steady_ms, share.heard_at_own_ms), wall_ms);
  thresholds.acknowledge(borrower, report);
  forgive_before_window(*this, share, report, wall_ms);
  share.heard_ms = time_ms;
  share.heard_at_own_ms = report.steady_ms;
  const ledger::Spending before = spending_of(*this);
  take_figures(share, report, most);
  if (report.window_end_wall_ms == window_end_wall_ms) refund = report.refund.value_or(refund);
  raise_thresholds(*this, share, report, before);
  if (share.need_since_ms == 0) share.need_since_ms = time_ms;
  const std::uint64_t need = share.need;
  lend(*this, share, std::min(report.wish, share.forgiven + std::min(most, config::kMaxLimit)));
  if (share.need == 0) share.need_since_ms = 0;
  share.debt = std::min(report.borrow, saturating_sub(share.floor, share.allowance));

  recall_what_is_idle(*this);
  const Others others = Totals(*this).besides(share);
  // A need that has just been met is not idle, or two that wait would hand the last units back and forth.
  const std::uint64_t keep = std::max(keep_of(*this, share, others), need <= share.allowance ? need : 0);
  const std::uint64_t reach = std::max(keep, reach_of(*this, share, others, report.need, most));
  LenderGrant grant{.allowance = share.allowance,
                    .keep = keep,
                    .reach = reach,
                    .forgiven = share.forgiven,
                    .sure_ms = sure_ms(*this, share, reach),
                    .terms = terms,
                    .terms_version = terms_version,
                    .ever_spent = ever_spent(),
                    .refunded = refunded(),
                    .lacks_credit = credit() <= terms.limit + refunded(),
                    .repeats_true_ups = share.repeats_true_ups};
  for (const Share& other : shares) {
    if (&other != &share) add_true_ups(grant.others_true_ups, other.true_ups);
  }
  thresholds.fill(grant, borrower);
  // A live share goes only at its own report, whose answer tells it what has been forgiven.
  std::erase_if(shares, [&](const Share& each) {
    if ((terms.money_places != 0 && each.forgiven + each.lapsed != 0) || !each.true_ups.empty() ||
        each.repeats_true_ups)
      return false;
    return each.claim() == 0 && each.need == 0 && (each.retired || each.borrower == borrower);
  });
  return grant;
}

LenderGrant Pool::restore(const std::string& borrower, Report report, std::int64_t wall_ms) {
  report.soft_percents.clear();
  LenderGrant grant = settle(borrower, report, wall_ms);
  if (terms.window && report.window_end_wall_ms != window_end_wall_ms) return grant;
  for (const ledger::RaisedThreshold known : report.raised.list)
    ledger::note_raised(thresholds.raised, known);
  return grant;
}

bool Pool::calls(const std::string& borrower) const {
  return std::ranges::any_of(shares, [&](const Share& share) {
    if (share.borrower != borrower || share.retired) return false;
    return share.recalled_ms != 0 ||
           (share.need != 0 && share.need <= top_of(*this, share, Totals(*this).besides(share)));
  });
}

void Pool::retire(const std::string& borrower) {
  for (Share& share : shares) {
    if (share.borrower == borrower) write_off(share, terms.kind);
  }
  thresholds.retire(borrower);
}

void Pool::set_terms(const Terms& changed, std::int64_t wall_ms) {
  if (changed.window != terms.window) {
    window_end_wall_ms = changed.window ? changed.window->end_after(wall_ms) : 0;
    window_is_new = changed.window.has_value();
    refund = {};
  }
  if (changed.rate != terms.rate) refill_remainder = 0;
  terms = changed;
  rewind_window(wall_ms);
  recall_what_is_idle(*this);
}

void Pool::rewind_window(std::int64_t wall_ms) {
  if (terms.window && terms.window->is_out_of_reach(window_end_wall_ms, wall_ms))
    window_end_wall_ms = terms.window->end_after(wall_ms);
}

Pool Pool::as_of(std::int64_t wall_ms) const {
  Pool later = *this;
  advance(later, UINT64_MAX, wall_ms);
  return later;
}

bool Pool::is_empty() const {
  return shares.empty() && refund == Refund() && thresholds.unannounced.empty() &&
         (!terms.window || thresholds.raised.list.empty());
}

bool Pool::must_replace(const Pool& stored) const {
  const auto without_clocks = [](Pool pool) {
    pool.time_ms = pool.refill_remainder = 0;
    pool.wall_at_time_ms = 0;
    for (Share& share : pool.shares) {
      share.sequence = 0;
      // A need is kept alive by the time of its last report.
      if (share.need == 0) share.heard_ms = 0;
      share.heard_at_own_ms = 0;
    }
    return pool;
  };
  return without_clocks(*this) != without_clocks(stored);
}

}  // namespace allot::lending
