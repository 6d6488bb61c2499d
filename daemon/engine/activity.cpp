#include "daemon/engine/activity.hpp"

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
    case shm::Verdict::no_key_node:
    case shm::Verdict::no_record:
      return Reason::table_full;
    default:
      return Reason::other;
  }
}

}  // namespace

Activity::Activity(Context& context) : context_(context), counts_(context.tally.by_quota) {
  seen_.reserve(context.segment.lanes.size());
  for (const shm::Lane& lane : context.segment.lanes) seen_.push_back({lane.refusals.peek()});
}

void Activity::on_open(std::uint32_t quota) {
  if (quota < counts_.size()) counts_[quota] = {};
}

void Activity::on_grants(std::uint32_t quota, std::uint64_t count) {
  for (std::uint32_t level = quota; level != shm::kNone; level = context_.books.account(level).parent) {
    if (Tally::Counts* counts = counts_for(level)) counts->grants += count;
  }
}

void Activity::on_refusals(std::uint32_t lane, shm::Refusals refusals) {
  const std::int64_t count = refusals.since(seen_[lane]);
  if (count <= 0) return;
  seen_[lane] = refusals;
  on_refusals(refusals.record(), shm::Verdict::over_limit, static_cast<std::uint64_t>(count));
}

void Activity::on_refusals(std::uint32_t quota, shm::Verdict reason, std::uint64_t count) {
  context_.tally.refusals += count;
  if (count == 0 || quota >= context_.books.accounts().size()) return;
  const ledger::Account& account = context_.books.account(quota);
  if (!account.is_open()) return;
  if (Tally::Counts* counts = counts_for(quota)) counts->refusals += count;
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

Tally::Counts* Activity::counts_for(std::uint32_t quota) {
  if (quota >= kCountedQuotas) return nullptr;
  if (quota >= counts_.size()) counts_.resize(quota + 1);
  return &counts_[quota];
}

}  // namespace allot::engine
