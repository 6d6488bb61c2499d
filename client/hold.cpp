// Commit and release, by the short way where that will do. As in reserve.cpp, each type of path has a
// function of its own.
#include "client/ending.hpp"
#include "shm/hold_id.hpp"
#include "shm/plain_ending.hpp"
#include "shm/signals.hpp"

namespace allot {
namespace detail {
namespace {

enum class Act { commit_amount, commit_whole, release, drop };

template <Act What>
constexpr shm::State kEnding = What <= Act::commit_whole ? shm::State::committed : shm::State::released;

template <Act What>
ALLOT_INLINE std::span<const std::uint64_t> amounts_of(const std::uint64_t& amount) {
  return {&amount, What == Act::commit_amount ? 1U : 0U};
}

template <Act What>
[[gnu::noinline]] Outcome take_long_way(Hold::Data& hold, std::uint64_t amount) noexcept {
  return end_slowly(hold, kEnding<What>, amounts_of<What>(amount), What != Act::drop);
}

template <class Path, Act What>
[[gnu::noinline, gnu::flatten]] Outcome end_plainly(Hold::Data& hold, std::uint64_t amount, Seat& seat,
                                                    shm::Slot& slot) noexcept {
  const shm::Now now = seat.clock.now();
  shm::Journal& journal = *seat.journal;
  bool others_wait = false;
  if (!journal.segment().header->live_at(now.ms) ||
      shm::plain::end<Path>(journal, slot, id_of(hold), {kEnding<What>, amounts_of<What>(amount)}, now,
                            others_wait) != shm::Verdict::ok) [[unlikely]] {
    return take_long_way<What>(hold, amount);
  }
  note_state(hold, public_state(kEnding<What>));
  if (others_wait) [[unlikely]] {
    shm::ring_doorbell(*journal.segment().header);
  }
  return Status::ok;
}

template <Act What>
ALLOT_INLINE Outcome end(Hold::Data& hold, std::uint64_t amount = 0) {
  const auto long_way = [&]() ALLOT_LAMBDA { return take_long_way<What>(hold, amount); };
  Seat* const seat = hold.connection->ready_writer();
  if (seat == nullptr || hold.slot >= seat->journal->segment().slots.size()) [[unlikely]] {
    return long_way();
  }
  shm::Slot& slot = seat->journal->segment().slots[hold.slot];
  const auto short_way = [&]<class Path>(std::type_identity<Path>)
                             ALLOT_LAMBDA { return end_plainly<Path, What>(hold, amount, *seat, slot); };
  return shm::plain::with_path_of(slot, short_way, long_way);
}

}  // namespace
}  // namespace detail

Outcome Hold::commit(std::uint64_t amount) noexcept {
  return detail::end<detail::Act::commit_amount>(data_, amount);
}

Outcome Hold::commit(std::span<const std::uint64_t> amounts) noexcept {
  if (amounts.empty()) return detail::end<detail::Act::commit_whole>(data_);
  if (amounts.size() == 1) return commit(amounts[0]);
  return detail::end_slowly(data_, shm::State::committed, amounts, true);
}

Outcome Hold::release() noexcept { return detail::end<detail::Act::release>(data_); }

void Hold::drop() noexcept {
  if (data_.incarnation == detail::process_incarnation)
    static_cast<void>(detail::end<detail::Act::drop>(data_));
}

Outcome Hold::extend(std::chrono::milliseconds ttl) noexcept {
  return ttl.count() <= 0 || ttl > kMaxTtl ? Status::invalid : detail::extend(data_, ttl);
}

std::string Hold::id() const { return shm::format_hold_id(detail::id_of(data_)); }

std::string Hold::detach() {
  data_.owned = false;
  return id();
}

}  // namespace allot
