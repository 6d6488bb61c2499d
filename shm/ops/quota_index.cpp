#include "shm/ops/quota_index.hpp"

namespace allot::shm {

std::optional<FoundQuota> find_quota(const Segment& segment, Digest name) {
  std::uint32_t link = segment.name_index[name_bucket(name, segment.quota_extent())].first_in_bucket.load();
  for (unsigned walked = 0; link - 1 < segment.records.size() && walked < kMaxNameChain; ++walked) {
    const Record& record = segment.records[link - 1];
    // The plan is cleared before a record is renamed, and stored last.
    const CallPlan plan{record.plan.load()};
    if (plan.is_open() && record.name.load() == name &&
        CallPlan{record.plan.load()}.serial() == plan.serial()) {
      return FoundQuota{link - 1, plan};
    }
    link = segment.name_index[link - 1].next.load();
  }
  return std::nullopt;
}

}  // namespace allot::shm
