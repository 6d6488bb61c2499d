#include "daemon/engine/windows.hpp"

namespace allot::engine {
namespace {

constexpr std::uint32_t kNoWindow = 2;  // fingerprints are odd

// Stored in the ledger, so it must not change with the build.
std::uint32_t fingerprint(const config::Window& window) {
  static const shm::Hasher kHasher({0, 0});
  const std::array<std::uint64_t, 3> parts = {static_cast<std::uint64_t>(window.unit),
                                              static_cast<std::uint64_t>(window.length.count()),
                                              kHasher.name(window.zone.name()).low};
  return static_cast<std::uint32_t>(kHasher.words(parts)) | 1;
}

}  // namespace

void Windows::adopt(std::uint32_t quota) {
  const ledger::Account& account = context_.books.account(quota);
  const config::Rule* rule = quotas_.rule(quota);
  // A quota that has left the config keeps its window, so that its usage still ends.
  const std::uint32_t unruled = account.window_rule == kNoWindow ? 0 : account.window_rule;
  const std::uint32_t wanted = rule == nullptr ? unruled
                               : rule->window  ? fingerprint(*rule->window)
                                               : kNoWindow;
  if (wanted != account.window_rule) {
    const std::int64_t now_wall_ms = context_.wall(context_.now.ms);
    const bool ended = account.window_end_wall_ms != 0 && account.window_end_wall_ms <= now_wall_ms;
    context_.recorder.record(ledger::WindowSet{
        quota, wanted == 0 || wanted == kNoWindow ? 0 : rule->window->end_after(now_wall_ms), wanted, ended});
    if (ended) quotas_.counter_must_follow(quota);
  }
  watch(account.window_end_wall_ms);
}

void Windows::before_commit(const shm::Item& item, std::uint64_t time_ms) {
  for_each_level(context_.books, item,
                 [&](std::uint32_t quota, unsigned, shm::Kind) { turn_if_ended(quota, time_ms); });
}

void Windows::turn_if_ended(std::uint32_t quota, std::uint64_t time_ms) {
  const ledger::Account& account = context_.books.account(quota);
  if (account.window_end_wall_ms == 0 || account.window_end_wall_ms > context_.wall(time_ms)) return;
  // They share this window, and their guarantees must come back no later than the room here does.
  for (const std::uint32_t child : quotas_.guaranteed_children(quota)) turn_if_ended(child, time_ms);

  const config::Rule* rule = quotas_.rule(quota);
  const bool goes_on = rule != nullptr && rule->window;
  const bool needs_recount = account.committed != 0 || quotas_.counter_lags(quota);
  context_.recorder.record(goes_on ? ledger::WindowSet{quota, rule->window->end_after(context_.wall(time_ms)),
                                                       account.window_rule, true}
                                   : ledger::WindowSet{quota, 0, 0, true});
  if (needs_recount) {
    quotas_.counter_must_follow(quota);
  } else {
    context_.segment.records[quota].window_end_ms.store(account.window_end_wall_ms);
  }
  watch(account.window_end_wall_ms);
}

bool Windows::run() {
  constexpr std::uint32_t kQuotasPerRound = 4096;
  if (!turning_) return false;
  if (next_ == 0) earliest_swept_ = kNever;
  const std::vector<ledger::Account>& accounts = context_.books.accounts();
  for (const std::size_t end = std::min<std::size_t>(next_ + kQuotasPerRound, accounts.size()); next_ < end;
       ++next_) {
    turn_if_ended(next_, context_.now.ms);
    watch(accounts[next_].window_end_wall_ms);
  }
  if (next_ < accounts.size()) return true;
  next_ = 0;
  turning_ = false;
  earliest_end_ = earliest_swept_;
  return false;
}

void Windows::watch(std::int64_t end_wall_ms) {
  if (end_wall_ms == 0) return;
  earliest_end_ = std::min(earliest_end_, end_wall_ms);
  earliest_swept_ = std::min(earliest_swept_, end_wall_ms);
}

}  // namespace allot::engine
