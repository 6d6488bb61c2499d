#include "daemon/engine/drain/sessions.hpp"

namespace allot::engine {

void Sessions::check() {
  constexpr std::uint32_t kChecksAtOnce = 4;
  const std::uint32_t used = journals_.used();
  const bool wanted = context_.segment.header->journal_wanted.peek() != 0 &&
                      context_.segment.header->journal_wanted.exchange(0) != 0;
  for (std::uint32_t left = wanted ? used : std::min(used, kChecksAtOnce); left > 0; --left) {
    next_ = next_ + 1 < used ? next_ + 1 : 0;
    check(next_);
  }
  if (wanted && context_.segment.header->journals_full.peek() != 0 && !any_dead())
    ++context_.tally.thread_shortages;
  if (!waiters_.due(context_.now)) return;
  for (std::uint32_t journal = 0; journal < used; ++journal) {
    if (context_.segment.journals[journal].waiter.turn.peek() != shm::Turn::absent) check(journal);
  }
}

void Sessions::check(std::uint32_t journal) {
  const shm::Shared<std::uint32_t>& owner = context_.segment.journals[journal].session;
  const std::uint32_t session = owner.load();
  if (journal == shm::kDaemonJournal || session == 0 || is_dead(journal) ||
      context_.host.session_lives(session))
    return;
  // It may have given the journal back, and another taken it, before it ended.
  if (owner.load() == session) on_death(journal);
}

void Sessions::on_death(std::uint32_t journal) {
  dead_.insert(journal);
  drain_.abandon(journal);
  context_.segment.journals[journal].waiter.turn.store(shm::Turn::absent);
}

void Sessions::reclaim() {
  std::erase_if(dead_, [this](std::uint32_t index) {
    shm::Journal& journal = context_.segment.journals[index];
    const std::uint64_t position = journals_.drained(index);
    // Written, because the next owner publishes past an entry that its first owner left open.
    if (journal.open.load() != position || journals_.written(index) != position) return false;
    free_lists_.slots.take_back(index);
    free_lists_.pages.take_back(
        index, position % shm::kPageWords == 0 ? shm::kNone : journal.page_at(position).load());
    journal.head.store(position);
    journal.session.store(0);
    if (index != shm::kDaemonJournal) ++context_.tally.journals_reclaimed;
    return true;
  });
}

std::size_t Sessions::count_clients() {
  std::set<std::uint32_t> sessions;
  for (std::uint32_t journal = 0, used = journals_.used(); journal < used; ++journal) {
    check(journal);
    if (!is_dead(journal)) sessions.insert(context_.segment.journals[journal].session.load());
  }
  return sessions.size() - sessions.count(0);
}

}  // namespace allot::engine
