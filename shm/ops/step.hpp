// A step is the CAS loop that moves one counter: load the word, note the version that the CAS will write,
// stop if the operation is revoked, check the rules, CAS.
//
// The CAS is a full barrier and publishes the note, so whoever sees a step's version can see which operation
// took it. A death between the note and the CAS leaves a note of a step that never landed; the recount does
// not need to know which it was.
#pragma once

#include "shm/ops/admission.hpp"
#include "shm/ops/journal_writer.hpp"

namespace allot::shm {

// Shows `visit` each step of an item, from the root down: the record whose word it changes, and the shape of
// the path from that level on. The last level is the name's own, which saves reading its path.
template <class Visit>
ALLOT_INLINE void for_each_step(const Segment& segment, const Item& item, Visit visit) {
  Record& leaf = segment.records[item.quota];
  const Shared<std::uint32_t>* path = leaf.path.data();
  for (unsigned kinds = item.shape.bits; kinds != 0; kinds >>= 2, ++path) {
    if ((kinds & 3) == 0) continue;
    Record* record = kinds < 4 ? &leaf : &segment.records[segment.index_in(*path)];
    if (item.shard != 0 && static_cast<Kind>(kinds & 3) != Kind::rate) [[unlikely]] {
      record = &segment.shard_of(*record, item.shard);
    }
    visit(*record, kinds);
  }
}

// `admit(used)` gives the result. On success `after` is the word that this step wrote.
template <class Admit>
ResultCode step_up(JournalWriter& writer, const Operation& operation, WideWord& word, JournalWord& versions,
                   Halves units, Admit admit, Counter& after) {
  for (;; writer.back_off()) {
    const Counter before{word.load()};
    versions.put(RecordedVersion::of(before.version() + 1).bits);
    if (operation.revoked()) return ResultCode::retry;
    if (const ResultCode code = admit(before.used()); code != ResultCode::ok) return code;
    after = before.taken(units);
    if (word.replace(before.bits, after.bits)) return ResultCode::ok;
  }
}

// `next(word)` gives the word to write. False if the operation is revoked; the daemon then finishes it.
template <class Next>
ALLOT_INLINE bool step_back(JournalWriter& writer, const Operation& operation, WideWord& word,
                            JournalWord& versions, Next next) {
  const auto take_version = static_cast<std::uint32_t>(versions.peek());
  for (;; writer.back_off()) {
    const Counter before{word.guess()};
    versions.put(take_version | std::uint64_t{RecordedVersion::of(before.version() + 1).bits} << 32);
    if (operation.revoked()) [[unlikely]] {
      return false;
    }
    if (word.replace(before.bits, next(before).bits)) [[likely]] {
      return true;
    }
  }
}

// Buckets are not recounted, so their steps are not noted. A death after a take costs units that refill
// anyway.
//
// Tolerated race: a thread that is paused draws as of the time that it read, and may stamp `last_full_ms`
// with that. At worst its amount comes on top of a burst, or a hold that has refilled is refunded as well.

// `admit(debt, rate)` gives the admission. On success `after` is the word that this step wrote.
template <class Admit>
Admission draw_from_bucket(Record& record, std::uint64_t amount, Now now, Admit admit, RateBucket& after) {
  for (;; relax()) {
    const RateBucket before{record.bucket.load()};
    const Rate rate = record.rate_of(before);
    const u128 now_ticks = rate.ticks_at(now.us);
    const u128 debt = before.debt(now_ticks);
    const Admission admission = admit(debt, rate);
    if (admission.code != ResultCode::ok) return admission;
    if (debt == 0) record.last_full_ms.put(static_cast<std::uint32_t>(now.ms));
    // What shadow mode would have refused would not have drawn, and must not count against later requests.
    after = before.next(now_ticks + debt + (admission.shadowed ? 0 : rate.cost(amount)));
    if (record.bucket.replace(before.bits, after.bits)) return admission;
  }
}

void overdraw_bucket(Record& record, std::uint64_t amount, Now now);
void return_to_bucket(Record& record, std::uint64_t amount, std::uint64_t drawn_ms);

}  // namespace allot::shm
