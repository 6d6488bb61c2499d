#include "shm/step.hpp"

namespace allot::shm {

bool step_back(const Operation& operation, WideWord& word, JournalWord& notes, std::uint64_t reserved,
               std::uint64_t committed) {
  const auto take_note = static_cast<std::uint32_t>(notes.peek());
  for (Backoff backoff;; backoff.wait()) {
    const Counter before{word.load()};
    notes.put(take_note | std::uint64_t{Note::of(before.version() + 1).bits} << 32);
    if (operation.revoked()) [[unlikely]] {
      return false;
    }
    if (word.replace(before.bits, before.bits + giving_back(reserved, committed))) [[likely]] {
      return true;
    }
  }
}

void overdraw_bucket(Record& record, std::uint64_t amount, Now now) {
  RateBucket after{};
  draw_from_bucket(record, amount, now, [](u128, Rate) { return Ruling{Verdict::ok}; }, after);
}

// A bucket that has been full since the draw has had those units back already; they must not come twice.
void return_to_bucket(Record& record, std::uint64_t amount, std::uint64_t drawn_ms) {
  for (Backoff backoff;; backoff.wait()) {
    const RateBucket before{record.bucket.load()};
    if (!at_or_before(record.last_full_ms.peek(), static_cast<std::uint32_t>(drawn_ms))) return;
    const u128 full_at = before.full_at() - std::min(before.full_at(), record.rate_of(before).cost(amount));
    if (record.bucket.replace(before.bits, before.next(full_at).bits)) return;
  }
}

}  // namespace allot::shm
