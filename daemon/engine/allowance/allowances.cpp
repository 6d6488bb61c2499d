// The part of Allowances that chooses the lender, and all that concerns the disk as one.
#include "daemon/engine/allowance/allowances.hpp"

#include <spdlog/spdlog.h>

namespace allot::engine {
namespace {

// Holds are not subtracted: one may have been committed in what was lost, and will now expire. That goes for
// holds above the ceiling too.
std::uint64_t unaccounted(const ledger::Account& account, const config::Rule* rule) {
  if (rule == nullptr || rule->kind != config::QuotaKind::capacity ||
      (account.ceiling == 0 && rule->strict_step == 0))
    return 0;
  const std::uint64_t held = shm::in_place(shm::Safeguard::holds_count_as_spent) ? account.reserved : 0;
  return std::max(account.ceiling - std::min(account.ceiling, account.committed), held);
}

}  // namespace

void Allowances::review(std::uint32_t quota, std::uint64_t wanted) {
  if (wanted != 0 && quotas_.tenant_terms(quota).awaits_balance) {
    const std::string_view tenant =
        context_.config->metering.rules->tenant_of(context_.ledger_state.account(quota).name);
    context_.awaited_reviews.emplace(tenant);
    // On a fleet, a report may bring a first balance.
    constexpr std::uint64_t kAskEveryMs = 250;
    if (Allowance* const state = find(quota);
        state != nullptr && context_.now.ms >= state->asked_ms + kAskEveryMs)
      state->urgent |= context_.ledger_state.tenants().find(tenant)->balance.sequence == 0;
    wanted = 0;
  }
  if (counters_.any_shards()) shards_.review(quota, wanted != 0);
  if (lends(quota)) return review_lent(quota, wanted);
  close(quota);
  review_strict(quota, wanted);
}

void Allowances::review_strict(std::uint32_t quota, std::uint64_t wanted) {
  const ledger::Account& account = context_.ledger_state.account(quota);
  const config::Rule* rule = quotas_.rule(quota);
  if (rule == nullptr || rule->strict_step == 0) {
    if (account.ceiling == 0) return;
    publish_ceiling(quota, 0);
    return context_.recorder.record(ledger::CeilingSet{quota, 0});
  }
  const std::uint64_t top = rule->shadow ? shm::kMaxAmount : quotas_.limit(quota);
  const std::uint64_t used = std::max(account.used(), counters_.read_all(quota).used());
  const std::uint64_t target = std::min(top, used + std::max(wanted, rule->strict_step));
  const std::uint64_t needed = std::min(top, used + std::max(wanted, (rule->strict_step + 1) / 2));
  const bool raising = raising_.contains(quota);

  if (account.ceiling < needed || (!raising && quotas_.extras(quota).ceiling < needed)) {
    context_.recorder.record(ledger::CeilingSet{quota, target});
    if (quotas_.extras(quota).ceiling > target || !shm::in_place(shm::Safeguard::durable_ceiling))
      publish_ceiling(quota, target);
    ++raising_[quota];
    context_.recorder.after_sync([this, quota, target, serial = account.serial] {
      if (--raising_[quota] == 0) raising_.erase(quota);
      const ledger::Account& now = context_.ledger_state.account(quota);
      if (now.is_open() && now.serial == serial && !lends(quota))
        publish_ceiling(quota, std::min(target, now.ceiling));
    });
  } else if (wanted == 0 && !raising && account.ceiling > used + 2 * rule->strict_step) {
    publish_ceiling(quota, target);
    // Read after the fence, so that it has whatever was granted under the old ceiling.
    context_.recorder.record(ledger::CeilingSet{quota, std::max(target, counters_.read_all(quota).used())});
  }
}

void Allowances::publish_recovered(std::uint32_t quota) {
  shards_.close(quota);
  lends(quota) ? publish_lent(quota) : publish_ceiling(quota, context_.ledger_state.account(quota).ceiling);
}

void Allowances::charge_for_lost_segment(Windows& windows) {
  // All are worked out first, since a charge can turn a window.
  const std::vector<std::uint32_t> order = quotas_.by_depth();
  std::vector<std::uint64_t> owed(context_.ledger_state.accounts().size());
  for (const std::uint32_t quota : order)
    owed[quota] = unaccounted(context_.ledger_state.account(quota), quotas_.rule(quota));
  // Children first, so that a strict parent is charged only for what they have not accounted for.
  for (auto quota = order.rbegin(); quota != order.rend(); ++quota) {
    const std::uint64_t unknown = owed[*quota];
    if (unknown == 0) continue;
    spdlog::warn("{}: {} units of its allowance count as spent until it is reconciled",
                 context_.ledger_state.account(*quota).name, unknown);
    const shm::Item item = quotas_.item(*quota, unknown);
    windows.before_commit(item, context_.now.ms);
    for_each_level(context_.ledger_state, item, [&](std::uint32_t level, unsigned, shm::Kind kind) {
      if (kind != shm::Kind::capacity) return;
      owed[level] -= std::min(owed[level], unknown);
      context_.recorder.record(ledger::Adjusted{level, static_cast<std::int64_t>(unknown),
                                                ledger::AdjustmentCause::lost_allowance});
    });
    context_.recorder.record(ledger::CeilingSet{*quota, 0});
    context_.recorder.end_frame_if_large();
  }
}

void Allowances::publish_ceiling(std::uint32_t quota, std::uint64_t ceiling) {
  Quotas::Extras extras = quotas_.extras(quota);
  extras.ceiling = ceiling;
  quotas_.set_extras(quota, extras);
}

}  // namespace allot::engine
