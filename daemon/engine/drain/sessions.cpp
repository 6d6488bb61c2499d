#include "daemon/engine/drain/sessions.hpp"

namespace allot::engine {

void Sessions::check() {
  constexpr std::uint32_t kChecksAtOnce = 4;
  const std::uint32_t used = lanes_.used();
  const bool wanted = context_.segment.header->lane_wanted.peek() != 0 &&
                      context_.segment.header->lane_wanted.exchange(0) != 0;
  for (std::uint32_t left = wanted ? used : std::min(used, kChecksAtOnce); left > 0; --left) {
    next_ = next_ + 1 < used ? next_ + 1 : 0;
    check(next_);
  }
  if (wanted && !any_dead()) ++context_.tally.thread_shortages;
  if (!waiters_.due(context_.now)) return;
  for (std::uint32_t lane = 0; lane < used; ++lane) {
    if (context_.segment.lanes[lane].waiter.turn.peek() != shm::Turn::absent) check(lane);
  }
}

void Sessions::check(std::uint32_t lane) {
  const shm::Shared<std::uint32_t>& owner = context_.segment.lanes[lane].session;
  const std::uint32_t session = owner.load();
  if (lane == shm::kDaemonLane || session == 0 || is_dead(lane) || context_.host.session_lives(session))
    return;
  // It may have given the lane back, and another taken it, before it ended.
  if (owner.load() == session) on_death(lane);
}

void Sessions::on_death(std::uint32_t lane) {
  dead_.insert(lane);
  drain_.abandon(lane);
  context_.segment.lanes[lane].waiter.turn.store(shm::Turn::absent);
}

void Sessions::reclaim() {
  std::erase_if(dead_, [this](std::uint32_t index) {
    shm::Lane& lane = context_.segment.lanes[index];
    const std::uint64_t position = lanes_.drained(index);
    // Written, because the next owner publishes past an entry that its first owner left open.
    if (lane.open.load() != position || lanes_.written(index) != position) return false;
    supply_.slots.take_back(index);
    supply_.pages.take_back(index,
                            position % shm::kPageWords == 0 ? shm::kNone : lane.page_at(position).load());
    lane.head.store(position);
    lane.session.store(0);
    if (index != shm::kDaemonLane) ++context_.tally.lanes_reclaimed;
    return true;
  });
}

std::size_t Sessions::count_clients() {
  std::set<std::uint32_t> sessions;
  for (std::uint32_t lane = 0, used = lanes_.used(); lane < used; ++lane) {
    check(lane);
    if (!is_dead(lane)) sessions.insert(context_.segment.lanes[lane].session.load());
  }
  return sessions.size() - sessions.count(0);
}

}  // namespace allot::engine
