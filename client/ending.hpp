// What the short and the long way of an ending share.
#pragma once

#include "client/connection.hpp"

namespace allot::detail {

ALLOT_INLINE shm::HoldId id_of(const Hold::Data& hold) {
  return {hold.slot, hold.generation, hold.created_ms};
}

ALLOT_INLINE void note_state(Hold::Data& hold, State state) {
  hold.state = state;
  hold.owned &= state == State::held;
}

// The long ways, which settle anything and may sleep. A hold that is dropped wants no answer.
Status end_slowly(Hold::Data& hold, shm::State state, std::span<const std::uint64_t> amounts,
                  bool answer_is_wanted);
Status extend(Hold::Data& hold, std::chrono::milliseconds ttl);

}  // namespace allot::detail
