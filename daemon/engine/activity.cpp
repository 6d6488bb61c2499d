#include "daemon/engine/activity.hpp"

namespace allot::engine {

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
  context_.tally.refusals += count;
  if (Tally::Counts* counts = counts_for(refusals.record())) counts->refusals += count;
}

Tally::Counts* Activity::counts_for(std::uint32_t quota) {
  if (quota >= kCountedQuotas) return nullptr;
  if (quota >= counts_.size()) counts_.resize(quota + 1);
  return &counts_[quota];
}

}  // namespace allot::engine
