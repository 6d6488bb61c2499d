// Holds what the library answers its caller, after all of a call's attempts, against what was decided.
#include <ranges>

#include "tests/sim/oracle.hpp"

namespace allot::sim {
namespace {

bool gave_units_back(const Hold& hold) {
  return hold.state == shm::SlotState::released || hold.state == shm::SlotState::expired;
}

bool is_same_request(const Hold& hold, const Step& step) {
  return hold.names == step.names && hold.amounts.back() == step.amount && hold.act == step.act;
}

}  // namespace

void Oracle::check_reserve(const Step& step, Status status, const Hold* given, bool replayed,
                           const Hold* decided, std::uint64_t began_at) {
  require(decided == (replayed ? nullptr : given) && (status == Status::ok) == (given != nullptr),
          "no leak: a reserve answers {}, which is not what it decided", to_string(status));
  if (!replayed || given == nullptr) return check_key_refusal(step, status);
  require(given->key == key_of(step) && is_same_request(*given, step),
          "one grant a key: another request's grant is replayed");
  require(!gave_units_back(*given) || given->ended_at >= began_at,
          "no oversell: a reservation that gave its units back is replayed as a grant");
}

void Oracle::check_key_refusal(const Step& step, Status status) {
  if (status != Status::key_conflict && status != Status::already_released && status != Status::expired)
    return;
  const auto is_the_cause = [&](const Hold& hold) {
    if (hold.key == 0 || hold.key != key_of(step)) return false;
    if (status == Status::key_conflict) return !is_same_request(hold, step);
    return hold.state == (status == Status::expired ? shm::SlotState::expired : shm::SlotState::released);
  };
  require(std::ranges::any_of(holds_, is_the_cause), "one grant a key: {} is answered for no reason",
          to_string(status));
}

void Oracle::check_consume(const Step& step, Status status, bool replayed, const Hold* decided) {
  if (step.key == 0) {
    return require((status == Status::ok) == (decided != nullptr),
                   "no leak: a consume answers {}, which is not what it decided", to_string(status));
  }
  const auto is_spent = [&](const Hold& hold) {
    return (replayed || &hold == decided) && hold.key == key_of(step) && is_same_request(hold, step) &&
           hold.state == shm::SlotState::committed;
  };
  require(status != Status::ok || std::ranges::any_of(holds_, is_spent),
          "no oversell: a consume with a key succeeds, and nothing is spent");
  mark("consume replayed", replayed);
  check_key_refusal(step, status);
}

void Oracle::check_look_up(const Step& step, Status status, const Hold* found, std::uint64_t began_at) {
  require(status != Status::ok || (found != nullptr && found->key == key_of(step)),
          "one grant a key: a key is found with another's grant");
  const Hold* keeper = keeper_of(key_of(step), true);
  require(status != Status::unknown_reservation || keeper == nullptr || keeper->granted_at >= began_at,
          "one grant a key: a key that was granted is not found");
  mark("found by its key", status == Status::ok);
}

void Oracle::check_settlement(const Step& step, Status status, const Hold& hold, const Hold* decided) {
  const auto is_asked = [&](std::uint64_t used, std::uint64_t held) {
    return used == (step.amount != 0 ? step.amount : held);
  };
  // A priced call asks for quantities, and not for their cost.
  const auto asked = std::views::drop(is_priced(hold.names) ? 1 : 0);
  const bool is_done = step.act == Act::commit
                           ? hold.state == shm::SlotState::committed &&
                                 std::ranges::equal(hold.used | asked, hold.amounts | asked, is_asked)
                       : step.act == Act::release ? hold.state == shm::SlotState::released
                                                  : decided == &hold;
  const auto is_true = [&] {
    switch (status) {
      case Status::ok:
        return is_done;
      case Status::already_committed:
        return hold.state == shm::SlotState::committed && !is_done;
      case Status::already_released:
        return hold.state == shm::SlotState::released && !is_done;
      case Status::expired:
        return hold.state == shm::SlotState::expired ||
               (step.act == Act::progress && hold.report_was_overdue);
      case Status::unknown_reservation:
        return hold.lost;
      case Status::exceeds_hold:
        return step.amount > std::ranges::min(hold.amounts);
      default:
        return status == Status::busy || status == Status::unavailable;
    }
  };
  require(is_true() && (decided == nullptr || status == Status::ok),
          "one settlement: a client is wrongly told {}", to_string(status));
  mark("ending repeated", status == Status::ok && decided == nullptr);
}

}  // namespace allot::sim
