#include "ledger/quota/snapshot.hpp"

#include <cmath>

namespace allot::ledger {
namespace {

void emit_quota(std::uint32_t quota, const Account& account, const RefillSet& refill,
                const ThresholdsSaved* thresholds, Snapshot::Emit emit) {
  emit(QuotaOpened{quota, account.parent, account.serial, account.name});
  emit(QuotaRestored{quota, account.committed, account.updated_ms});
  if (account.window_end_wall_ms != 0 || account.window_rule != 0)
    emit(WindowSet{quota, account.window_end_wall_ms, account.window_rule, false});
  if (account.ceiling != 0) emit(CeilingSet{quota, account.ceiling});
  if (account.threshold_percent != 0) emit(ThresholdSet{quota, account.threshold_percent});
  if (thresholds != nullptr) emit(*thresholds);
  if (account.lapsed != 0) emit(LapsedRestored{quota, account.lapsed});
  if (refill.units != 0) emit(refill);
  constexpr double kMostOwed = 0x1p62;
  if (account.owed != 0)
    emit(BucketRestored{quota, static_cast<std::uint64_t>(std::ceil(std::min(account.owed, kMostOwed)))});
}

void emit_hold(std::uint32_t slot, const LiveHold& hold, Snapshot::Emit emit) {
  emit(Reserved{{slot, hold.generation, hold.created_ms},
                hold.deadline_ms - hold.created_ms,
                hold.items,
                hold.key,
                hold.bound_session});
}

}  // namespace

// The tables that are small are copied at once.
Snapshot::Snapshot(const LedgerState& ledger_state)
    : ledger_state_(ledger_state),
      quota_is_safe_(ledger_state.accounts_.size()),
      hold_is_safe_(ledger_state.slots_seen()) {
  ledger_state.snapshot_ = this;
  if (!ledger_state.segment_) return;
  opening_ = {*ledger_state.segment_, ClockSet{ledger_state.wall_less_steady_ms_}};
  if (ledger_state.last_key_ms_ != 0) opening_.emplace_back(LastKeyRestored{ledger_state.last_key_ms_});
  for (std::uint32_t journal = 0; journal < ledger_state.journals_.size(); ++journal) {
    if (ledger_state.journals_[journal] != 0)
      opening_.emplace_back(JournalDrained{journal, ledger_state.journals_[journal]});
  }
  const auto keep = [this](const Event& event) { closing_.push_back(event); };
  for (const auto& [quota, allowance] : ledger_state.allowances_) keep(allowance);
  for (const FreeKeyUsed& used : ledger_state.free_keys_) keep(used);
  for (const auto& [slot, used] : ledger_state.progress_) keep(Progressed{slot, used});
  for (const auto& [number, delivery] : ledger_state.outbox_.all()) keep(delivery);
  tenants_ = ledger_state.tenants_.page();
  ledger_state.overrides_.checkpoint(keep);
  ledger_state.refusals_.checkpoint(keep);
  for (const auto& [name, value] : ledger_state.cursors_) keep(CursorSet{name, value});
  for (const RecordSaved& saved : ledger_state.saved_records_) keep(saved);
  if (ledger_state.retirement_) keep(*ledger_state.retirement_);
}

bool Snapshot::write(std::size_t budget, Emit emit) {
  for (const Event& event : std::exchange(opening_, {})) emit(event);
  for (; budget > 0 && next_quota_ < quota_is_safe_.size(); --budget) write_quota(next_quota_++, emit);
  for (; budget > 0 && next_slot_ < hold_is_safe_.size(); --budget) write_hold(next_slot_++, emit);
  for (; budget > 0 && next_tenant_ < tenants_.size(); --budget) {
    const TenantPtr tenant = std::move(tenants_[next_tenant_++]);
    for (const TenantChanged& change : tenant->changes) emit(change);
    if (tenant->balance.sequence != 0) emit(tenant->balance);
  }
  for (; budget > 0 && !closing_.empty(); --budget, closing_.pop_front()) emit(closing_.front());
  return budget > 0;
}

// A parent comes before its children, whatever its index.
void Snapshot::write_quota(std::uint32_t quota, Emit emit) {
  if (quota == kNoParent) return;
  if (!quota_is_safe_[quota]) {
    quota_is_safe_[quota] = true;
    const Account& account = ledger_state_.account(quota);
    if (!account.is_open()) return;
    write_quota(account.parent, emit);
    emit_quota(quota, account, ledger_state_.refill(quota), ledger_state_.thresholds(quota), emit);
  } else if (const auto node = copied_quotas_.extract(quota)) {
    const Quota& copy = node.mapped();
    write_quota(copy.account.parent, emit);
    emit_quota(quota, copy.account, copy.refill, copy.thresholds ? &*copy.thresholds : nullptr, emit);
  }
}

void Snapshot::write_hold(std::uint32_t slot, Emit emit) {
  if (!hold_is_safe_[slot]) {
    hold_is_safe_[slot] = true;
    if (const LiveHold* const hold = ledger_state_.hold(slot)) emit_hold(slot, *hold, emit);
  } else if (const auto node = copied_holds_.extract(slot)) {
    emit_hold(slot, node.mapped(), emit);
  }
}

void Snapshot::preserve_account(std::uint32_t quota) {
  if (quota >= quota_is_safe_.size() || quota_is_safe_[quota]) return;
  quota_is_safe_[quota] = true;
  if (!ledger_state_.account(quota).is_open()) return;
  const ThresholdsSaved* const thresholds = ledger_state_.thresholds(quota);
  copied_quotas_.emplace(quota, Quota{ledger_state_.account(quota), ledger_state_.refill(quota),
                                      thresholds != nullptr ? std::optional(*thresholds) : std::nullopt});
}

void Snapshot::preserve_hold(std::uint32_t slot) {
  if (slot >= hold_is_safe_.size() || hold_is_safe_[slot]) return;
  hold_is_safe_[slot] = true;
  if (const LiveHold* const hold = ledger_state_.hold(slot)) copied_holds_.emplace(slot, *hold);
}

}  // namespace allot::ledger
