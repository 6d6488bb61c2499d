// The short ways, put together as the client does. They answer `retry` for whatever needs the long way.
#pragma once

#include "shm/plain_ending.hpp"
#include "shm/plain_reserve.hpp"

namespace allot::shm {

inline Verdict not_plain() { return Verdict::retry; }

inline Verdict try_plain_reserve(Journal& journal, const Demand& demand, const Terms& terms, Now now,
                                 Attempt& out, bool was_refused = false) {
  journal.restock(plain::kPairWords, terms.key != nullptr);
  const auto short_way = [&]<class Path>(std::type_identity<Path>) {
    const auto refuses = [&] {
      return !Path::kSharded && terms.key == nullptr && journal.segment().header->live_at(now.ms) &&
             plain::look<Path>(journal.segment(), demand, now, out.obstacle) == Verdict::over_limit;
    };
    if (was_refused && refuses()) return Verdict::over_limit;
    const Verdict verdict =
        plain::reserve<Path>(journal, demand, terms, now, [&](const Grant& grant) { out.grant = grant; });
    if (verdict == Verdict::ok || verdict == Verdict::no_daemon) return verdict;
    return verdict == Verdict::over_limit && refuses() ? verdict : not_plain();
  };
  return demand.shard != 0 ? plain::with_path<true>(demand.route.shape(), short_way, not_plain)
                           : plain::with_path<false>(demand.route.shape(), short_way, not_plain);
}

inline Verdict try_plain_end(Journal& journal, const HoldId& id, const Ending& ending, Now now, Ended& out) {
  if (id.slot >= journal.segment().slots.size() || ending.amounts.size() > 1) return not_plain();
  Slot& slot = journal.segment().slots[id.slot];
  const auto short_way = [&]<class Path>(std::type_identity<Path>) {
    return plain::end<Path>(journal, slot, id, ending, now, out.others_wait);
  };
  return plain::with_path_of(slot, short_way, not_plain);
}

}  // namespace allot::shm
