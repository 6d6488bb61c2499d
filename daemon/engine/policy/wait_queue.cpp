#include "daemon/engine/policy/wait_queue.hpp"

#include <algorithm>
#include <tuple>

#include "shm/ops/signals.hpp"

namespace allot::engine {
namespace {

constexpr std::uint64_t kTurnLastsMs = 200;  // so that a paused thread does not hold the others up
constexpr std::uint64_t kServiceKeptMs = 1000;

}  // namespace

std::optional<std::uint64_t> WaitQueue::run() {
  std::vector<Waiter> waiters = gather();
  if (waiters.empty() && queued_.empty() && services_.empty()) return std::nullopt;
  again_in_us_.reset();
  levels_.clear();
  accrue_service();
  for (const Waiter& waiter : waiters) {
    if (waiter.called) promise(waiter);
  }
  std::erase_if(waiters, [](const Waiter& waiter) { return waiter.called; });
  sort(waiters);
  for (const Waiter& waiter : waiters) {
    const std::uint32_t blocker = blocker_of(waiter);
    if (blocker == shm::kNone) {
      call(waiter);
    } else {
      context_.segment.journals[waiter.journal].waiter.position.update(levels_[blocker].waiting);
    }
  }
  publish_lengths();
  return again_in_us_;
}

std::vector<WaitQueue::Waiter> WaitQueue::gather() {
  std::vector<Waiter> waiters;
  for (std::uint32_t journal = 0, used = journals_.used(); journal < used; ++journal) {
    const shm::Waiter& shared = context_.segment.journals[journal].waiter;
    const shm::Turn turn = shared.turn.load();
    if (turn == shm::Turn::absent) continue;
    Waiter waiter{.journal = journal, .called = turn != shm::Turn::waiting, .ticket = shared.ticket.load()};
    if (waiter.called &&
        (called_[journal].ticket != waiter.ticket || context_.now.ms > called_[journal].at_ms + kTurnLastsMs))
      continue;
    for (unsigned index = 0; index < std::min(shared.count.load(), shm::kMaxItems); ++index) {
      waiter.items.push_back(shared.items[index].load());
      waiter.items.back().shard = 0;
    }
    if (!is_current(waiter)) waiter.items.clear();  // it is called, and finds out for itself
    waiters.push_back(std::move(waiter));
  }
  return waiters;
}

bool WaitQueue::is_current(const Waiter& waiter) const {
  return std::ranges::all_of(waiter.items, [&](const shm::Item& item) {
    return context_.ledger_state.fits(booked(item)) && item.amount <= shm::kMaxAmount &&
           quotas_.stage(item.quota) == Quotas::Stage::published &&
           quotas_.item(item.quota, 0).shape.bits == item.shape.bits;
  });
}

// The highest shared level that is short of room, since that is the one whose shares matter.
void WaitQueue::find_contest(Waiter& waiter) {
  for (const shm::Item& item : waiter.items) {
    std::uint32_t below = shm::kNone;
    for_each_level(context_.ledger_state, item, [&](std::uint32_t quota, unsigned depth, shm::Kind) {
      const bool contested = below != shm::kNone && quotas_.is_shared(quota) &&
                             shm::obstacle_at(context_.segment, {item, false}, depth, 0, context_.now).code !=
                                 shm::ResultCode::ok;
      if (contested) std::tie(waiter.child, waiter.cost) = std::tie(below, item.amount);
      below = quota;
    });
    if (waiter.child != shm::kNone) return;
  }
}

// Concurrency is had over time, so it is integrated; other kinds are charged when a waiter is called.
void WaitQueue::accrue_service() {
  const auto elapsed_us = static_cast<double>(context_.now.us - std::exchange(accrued_us_, context_.now.us));
  std::erase_if(services_, [&](const auto& entry) {
    return entry.second.seen_ms + kServiceKeptMs < context_.now.ms || quotas_.rule(entry.first) == nullptr ||
           quotas_.ruled_parent(entry.first) == shm::kNone;
  });
  for (auto& [child, service] : services_) {
    if (quotas_.kind(quotas_.ruled_parent(child)) != shm::Kind::concurrency) continue;
    service.received += static_cast<double>(context_.ledger_state.account(child).reserved) * elapsed_us /
                        quotas_.rule(child)->weight.value_or(1);
  }
}

// A child starts level with the least served of those that are waiting, so idleness banks no credit.
WaitQueue::Service& WaitQueue::service_of(std::uint32_t child) {
  constexpr std::uint64_t kStillWaitingMs = 50;
  const auto is_waiting = [&](const Service& service) {
    return service.seen_ms + kStillWaitingMs >= context_.now.ms;
  };
  Service& own = services_.try_emplace(child).first->second;
  if (!is_waiting(own)) {
    std::optional<double> least;
    for (const auto& [other, service] : services_) {
      if (!is_waiting(service) || quotas_.ruled_parent(other) != quotas_.ruled_parent(child)) continue;
      least = std::min(least.value_or(service.received), service.received);
    }
    own.received = std::max(own.received, least.value_or(0));
  }
  own.seen_ms = context_.now.ms;
  return own;
}

void WaitQueue::sort(std::vector<Waiter>& waiters) {
  for (Waiter& waiter : waiters) {
    find_contest(waiter);
    if (waiter.child != shm::kNone) shares_.on_refusal(waiter.child);
  }
  shares_.run();
  std::ranges::sort(waiters, {}, &Waiter::ticket);
  std::map<std::uint32_t, std::uint64_t> asked_earlier;
  for (Waiter& waiter : waiters) {
    if (waiter.child == shm::kNone) continue;
    const config::Rule& rule = *quotas_.rule(waiter.child);
    const std::uint32_t parent = quotas_.ruled_parent(waiter.child);
    const double weight = rule.weight.value_or(1);
    const std::uint64_t ahead =
        std::exchange(asked_earlier[waiter.child], asked_earlier[waiter.child] + waiter.cost);
    const std::uint64_t has =
        shm::usage_within(context_.segment, quotas_.kind(parent), context_.segment.records[waiter.child]) +
        levels_[waiter.child].promised;
    const double share =
        static_cast<double>(rule.guarantee) + weight * quotas_.extras(parent).share_per_weight;
    waiter.rank = -rule.priority.value_or(0);
    waiter.over_share = static_cast<double>(has + ahead + waiter.cost) > share * 1.001;
    waiter.service = service_of(waiter.child).received + static_cast<double>(ahead) / weight;
  }
  // One who asks for a shared level itself has no share of it, and is served with those who are within
  // theirs.
  std::ranges::stable_sort(waiters, {}, [](const Waiter& waiter) {
    return std::tie(waiter.rank, waiter.over_share, waiter.service);
  });
}

std::uint32_t WaitQueue::blocker_of(const Waiter& waiter) {
  std::uint32_t blocker = shm::kNone;
  absl::flat_hash_map<std::uint32_t, std::uint64_t> own;  // of this waiter's earlier items
  for (const shm::Item& item : waiter.items) {
    // Only the lowest level that is short is closed: one who is over its own limit cannot use the pool
    // anyway.
    std::uint32_t lowest = shm::kNone;
    std::uint32_t below = shm::kNone;
    for_each_level(context_.ledger_state, item, [&](std::uint32_t quota, unsigned depth, shm::Kind kind) {
      const std::uint32_t child = std::exchange(below, quota);
      if (lowest != shm::kNone) return;
      const Level& level = levels_[quota];
      const std::uint64_t ahead = level.promised + std::exchange(own[quota], own[quota] + item.amount);
      const bool exempt =
          child != shm::kNone && shm::within_guarantee(context_.segment, context_.segment.records[child],
                                                       kind, levels_[child].promised + item.amount);
      const shm::LevelRefusal level_refusal =
          shm::obstacle_at(context_.segment, {item, true}, depth, ahead, context_.now);
      const bool is_turning =
          level_refusal.code == shm::ResultCode::no_allowance && level_refusal.retry_after_us;
      const bool is_short = is_turning || level_refusal.code == shm::ResultCode::over_limit ||
                            level_refusal.code == shm::ResultCode::guaranteed;
      if (is_short || (level.closed && !exempt)) lowest = quota;
      if (level_refusal.retry_after_us)
        again_in_us_ = std::min(again_in_us_.value_or(UINT64_MAX), *level_refusal.retry_after_us);
    });
    if (lowest == shm::kNone || lowest == blocker) continue;
    levels_[lowest].closed = true;
    ++levels_[lowest].waiting;
    if (blocker == shm::kNone) blocker = lowest;
  }
  return blocker;
}

// A level that had a queue keeps it until those who were called have taken their units.
void WaitQueue::promise(const Waiter& waiter) {
  for (const shm::Item& item : waiter.items) {
    for_each_level(context_.ledger_state, item, [&](std::uint32_t quota, unsigned, shm::Kind) {
      levels_[quota].promised += item.amount;
      if (quotas_.extras(quota).queue_length != 0) ++levels_[quota].waiting;
    });
  }
}

void WaitQueue::call(const Waiter& waiter) {
  shm::Journal& journal = context_.segment.journals[waiter.journal];
  if (!context_.host.session_lives(journal.session.load()))
    return journal.waiter.turn.store(shm::Turn::absent);
  promise(waiter);
  if (waiter.child != shm::kNone &&
      quotas_.kind(quotas_.ruled_parent(waiter.child)) != shm::Kind::concurrency) {
    service_of(waiter.child).received +=
        static_cast<double>(waiter.cost) / quotas_.rule(waiter.child)->weight.value_or(1);
  }
  called_[waiter.journal] = {waiter.ticket, context_.now.ms};
  if (journal.waiter.turn.replace(shm::Turn::waiting, shm::Turn::called))
    shm::futex_wake(&journal.waiter.turn);
}

void WaitQueue::publish_lengths() {
  for (const std::uint32_t quota : std::exchange(queued_, {})) levels_[quota];
  for (const auto& [quota, level] : levels_) {
    Quotas::Extras extras = quotas_.extras(quota);
    // A settlement that came before the queue was published rang no doorbell.
    if (extras.queue_length == 0 && level.waiting != 0) again_in_us_ = 0;
    extras.queue_length = level.waiting;
    quotas_.set_extras(quota, extras);
    if (level.waiting != 0) queued_.push_back(quota);
  }
}

}  // namespace allot::engine
