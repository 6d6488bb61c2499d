#include "daemon/engine/state/activity.hpp"

namespace allot::engine {
namespace {

// So the counts cost the ledger 20 events a second until 100 quotas refuse at once.
constexpr std::uint64_t kMsPerRefusalCount = 50;
constexpr std::uint64_t kLongestUnrecordedMs = 5000;

ledger::RefusalReason stored_reason(shm::Verdict verdict) {
  using Reason = ledger::RefusalReason;
  switch (verdict) {
    case shm::Verdict::over_limit:
      return Reason::over_limit;
    case shm::Verdict::never_fits:
      return Reason::never_fits;
    case shm::Verdict::queued:
      return Reason::queued;
    case shm::Verdict::guaranteed:
      return Reason::guaranteed;
    case shm::Verdict::over_share:
      return Reason::over_share;
    case shm::Verdict::cut_off:
      return Reason::cut_off;
    case shm::Verdict::elsewhere:
      return Reason::elsewhere;
    case shm::Verdict::suspended:
      return Reason::suspended;
    case shm::Verdict::no_headroom:
    case shm::Verdict::no_journal:
      return Reason::busy;
    case shm::Verdict::no_lane:
    case shm::Verdict::no_slot:
    case shm::Verdict::no_key_room:
    case shm::Verdict::no_record:
      return Reason::table_full;
    default:
      return Reason::other;
  }
}

}  // namespace

Activity::Activity(Context& context) : context_(context), refusals_(context.tally.refusals_by_quota) {
  seen_.reserve(context.segment.lanes.size());
  for (const shm::Lane& lane : context.segment.lanes) seen_.push_back({lane.refusals.peek()});
}

void Activity::on_open(std::uint32_t quota) {
  if (quota < refusals_.size()) refusals_[quota] = 0;
}

void Activity::on_refusals(std::uint32_t lane, shm::Refusals refusals) {
  if (lane >= seen_.size()) seen_.resize(lane + 1);
  const std::int64_t count = refusals.since(seen_[lane]);
  if (count <= 0) return;
  seen_[lane] = refusals;
  on_refusals(refusals.record(), refusals.reason(), static_cast<std::uint64_t>(count));
}

void Activity::on_refusals(std::uint32_t quota, shm::Verdict reason, std::uint64_t count) {
  context_.tally.refusals += count;
  if (count == 0 || quota >= context_.books.accounts().size()) return;
  const ledger::Account& account = context_.books.account(quota);
  if (!account.is_open()) return;
  if (quota >= refusals_.size()) refusals_.resize(quota + 1);
  refusals_[quota] += count;
  const std::int64_t minute = context_.wall(context_.now.ms) / 60'000;
  const auto [entry, is_new] =
      unrecorded_.try_emplace({minute, quota, account.serial, stored_reason(reason)});
  if (is_new) entry->second = {account.name, minute, stored_reason(reason), 0};
  entry->second.count += count;
}

void Activity::record_refusals(bool at_once) {
  const std::uint64_t wait_ms = std::min(unrecorded_.size() * kMsPerRefusalCount, kLongestUnrecordedMs);
  if (unrecorded_.empty() || (!at_once && context_.now.ms < recorded_ms_ + wait_ms)) return;
  for (const auto& [key, counted] : unrecorded_) {
    context_.recorder.record(counted);
    context_.recorder.end_frame_if_large();
  }
  unrecorded_.clear();
  recorded_ms_ = context_.now.ms;
}

}  // namespace allot::engine
