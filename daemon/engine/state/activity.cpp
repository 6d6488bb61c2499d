#include "daemon/engine/state/activity.hpp"

namespace allot::engine {
namespace {

// So the counts cost the ledger 20 events a second until 100 quotas refuse at once.
constexpr std::uint64_t kMsPerRefusalCount = 50;
constexpr std::uint64_t kLongestUnrecordedMs = 5000;

ledger::RefusalReason stored_reason(shm::ResultCode code) {
  using Reason = ledger::RefusalReason;
  switch (code) {
    case shm::ResultCode::over_limit:
      return Reason::over_limit;
    case shm::ResultCode::never_fits:
      return Reason::never_fits;
    case shm::ResultCode::queued:
      return Reason::queued;
    case shm::ResultCode::guaranteed:
      return Reason::guaranteed;
    case shm::ResultCode::over_share:
      return Reason::over_share;
    case shm::ResultCode::cut_off:
      return Reason::cut_off;
    case shm::ResultCode::elsewhere:
      return Reason::elsewhere;
    case shm::ResultCode::suspended:
      return Reason::suspended;
    case shm::ResultCode::no_allowance:
    case shm::ResultCode::journal_full:
      return Reason::busy;
    case shm::ResultCode::no_journal:
    case shm::ResultCode::no_slot:
    case shm::ResultCode::no_key_room:
    case shm::ResultCode::no_record:
      return Reason::table_full;
    default:
      return Reason::other;
  }
}

}  // namespace

Activity::Activity(Context& context) : context_(context), refusals_(context.tally.refusals_by_quota) {
  seen_.reserve(context.segment.journals.size());
  for (const shm::Journal& journal : context.segment.journals) seen_.push_back({journal.refusals.peek()});
}

void Activity::on_open(std::uint32_t quota) {
  if (quota < refusals_.size()) refusals_[quota] = 0;
}

void Activity::on_refusals(std::uint32_t journal, shm::Refusals refusals) {
  if (journal >= seen_.size()) seen_.resize(journal + 1);
  const std::int64_t count = refusals.since(seen_[journal]);
  if (count <= 0) return;
  seen_[journal] = refusals;
  on_refusals(refusals.record(), refusals.reason(), static_cast<std::uint64_t>(count));
}

void Activity::on_refusals(std::uint32_t quota, shm::ResultCode reason, std::uint64_t count) {
  context_.tally.refusals += count;
  if (count == 0 || quota >= context_.ledger_state.accounts().size()) return;
  const ledger::Account& account = context_.ledger_state.account(quota);
  if (!account.is_open()) return;
  if (quota >= refusals_.size()) refusals_.resize(quota + 1);
  refusals_[quota] += count;
  if (reason == shm::ResultCode::over_limit && !context_.config->webhooks.empty())
    over_limit_.push_back(quota);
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
