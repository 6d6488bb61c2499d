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

void emit_hold(std::uint32_t slot, const Hold& hold, Snapshot::Emit emit) {
  if (hold.items.empty()) return;
  emit(Reserved{{slot, hold.generation, hold.created_ms},
                hold.deadline_ms - hold.created_ms,
                hold.item_list(),
                hold.key,
                hold.bound_session});
}

}  // namespace

// The tables that are small are copied at once.
Snapshot::Snapshot(const Books& books)
    : books_(books), quota_is_safe_(books.accounts_.size()), hold_is_safe_(books.holds_.size()) {
  books.snapshot_ = this;
  if (!books.segment_) return;
  opening_ = {*books.segment_, ClockSet{books.wall_less_steady_ms_}};
  if (books.last_key_ms_ != 0) opening_.emplace_back(LastKeyRestored{books.last_key_ms_});
  for (std::uint32_t lane = 0; lane < books.lanes_.size(); ++lane) {
    if (books.lanes_[lane] != 0) opening_.emplace_back(LaneDrained{lane, books.lanes_[lane]});
  }
  const auto keep = [this](const Event& event) { closing_.push_back(event); };
  for (const auto& [quota, loan] : books.loans_) keep(loan);
  for (const FreeKeyUsed& used : books.free_keys_) keep(used);
  books.overrides_.checkpoint(keep);
  books.refusals_.checkpoint(keep);
  for (const auto& [name, value] : books.cursors_) keep(CursorSet{name, value});
  for (const RecordSaved& saved : books.saved_records_) keep(saved);
  if (books.retirement_) keep(*books.retirement_);
}

bool Snapshot::write(std::size_t budget, Emit emit) {
  for (const Event& event : std::exchange(opening_, {})) emit(event);
  for (; budget > 0 && next_quota_ < quota_is_safe_.size(); --budget) write_quota(next_quota_++, emit);
  for (; budget > 0 && next_slot_ < hold_is_safe_.size(); --budget) write_hold(next_slot_++, emit);
  for (; budget > 0 && !closing_.empty(); --budget, closing_.pop_front()) emit(closing_.front());
  return budget > 0;
}

// A parent comes before its children, whatever its index.
void Snapshot::write_quota(std::uint32_t quota, Emit emit) {
  if (quota == kNoParent) return;
  if (!quota_is_safe_[quota]) {
    quota_is_safe_[quota] = true;
    const Account& account = books_.account(quota);
    if (!account.is_open()) return;
    write_quota(account.parent, emit);
    emit_quota(quota, account, books_.refill(quota), books_.thresholds(quota), emit);
  } else if (const auto node = copied_quotas_.extract(quota)) {
    const Quota& copy = node.mapped();
    write_quota(copy.account.parent, emit);
    emit_quota(quota, copy.account, copy.refill, copy.thresholds ? &*copy.thresholds : nullptr, emit);
  }
}

void Snapshot::write_hold(std::uint32_t slot, Emit emit) {
  if (!hold_is_safe_[slot]) {
    hold_is_safe_[slot] = true;
    emit_hold(slot, books_.holds_[slot], emit);
  } else if (const auto node = copied_holds_.extract(slot)) {
    emit_hold(slot, node.mapped(), emit);
  }
}

void Snapshot::preserve_account(std::uint32_t quota) {
  if (quota >= quota_is_safe_.size() || quota_is_safe_[quota]) return;
  quota_is_safe_[quota] = true;
  if (!books_.account(quota).is_open()) return;
  const ThresholdsSaved* const thresholds = books_.thresholds(quota);
  copied_quotas_.emplace(quota, Quota{books_.account(quota), books_.refill(quota),
                                      thresholds != nullptr ? std::optional(*thresholds) : std::nullopt});
}

void Snapshot::preserve_hold(std::uint32_t slot) {
  if (slot >= hold_is_safe_.size() || hold_is_safe_[slot]) return;
  hold_is_safe_[slot] = true;
  if (const Hold* const hold = books_.hold(slot)) copied_holds_.emplace(slot, *hold);
}

}  // namespace allot::ledger
