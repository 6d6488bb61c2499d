#include "shm/ops/step.hpp"

namespace allot::shm {

void overdraw_bucket(Record& record, std::uint64_t amount, Now now) {
  RateBucket after{};
  draw_from_bucket(record, amount, now, [](u128, Rate) { return Admission{ResultCode::ok}; }, after);
}

// A bucket that has been full since the draw has had those units back already; they must not come twice.
void return_to_bucket(Record& record, std::uint64_t amount, std::uint64_t drawn_ms) {
  for (;; relax()) {
    const RateBucket before{record.bucket.load()};
    if (!at_or_before(record.last_full_ms.peek(), static_cast<std::uint32_t>(drawn_ms))) return;
    const u128 full_at = before.full_at() - std::min(before.full_at(), record.rate_of(before).cost(amount));
    if (record.bucket.replace(before.bits, before.next(full_at).bits)) return;
  }
}

}  // namespace allot::shm
