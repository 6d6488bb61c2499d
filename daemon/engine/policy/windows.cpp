#include "daemon/engine/policy/windows.hpp"

#include "daemon/engine/policy/budget_cursors.hpp"
#include "daemon/engine/policy/past_refund.hpp"

namespace allot::engine {
namespace {

constexpr std::uint32_t kNoWindow = 2;  // fingerprints are odd

// Stored in the ledger, so it must not change with the build.
std::uint32_t fingerprint(const std::optional<config::Window>& given) {
  if (!given) return kNoWindow;
  const config::Window& window = *given;
  static const shm::Hasher kHasher({0, 0});
  const std::array<std::uint64_t, 3> parts = {static_cast<std::uint64_t>(window.unit),
                                              static_cast<std::uint64_t>(window.length.count()),
                                              kHasher.name(window.zone.name()).low};
  const std::uint64_t plain = kHasher.words(parts);
  const std::array<std::uint64_t, 3> anchored = {plain, window.anchor_month, window.anchor_day};
  return static_cast<std::uint32_t>(window.is_anchored() ? kHasher.words(anchored) : plain) | 1;
}

std::uint32_t wanted_rule(const ledger::Account& account, const config::Rule* rule) {
  if (rule != nullptr) return fingerprint(rule->window);
  // A quota that has left the config keeps its window, so that its usage still ends.
  return account.window_rule == kNoWindow ? 0 : account.window_rule;
}

}  // namespace

void Windows::adopt(std::uint32_t quota) {
  const ledger::Account& account = context_.ledger_state.account(quota);
  const config::Rule* rule = quotas_.rule(quota);
  if (const std::uint32_t wanted = wanted_rule(account, rule); wanted != account.window_rule) {
    const bool may_lapse = rule != nullptr && rule->window &&
                           (account.committed != 0 || awaits_refund_lapse(account.name, rule));
    const Change change{may_lapse ? rule->window->start_of(context_.wall(context_.now.ms)) : 0, quota,
                        wanted};
    if (!try_change(change)) changes_.insert(change);
  }
  watch(account.window_end_wall_ms);
}

bool Windows::awaits_refund_lapse(const std::string& budget, const config::Rule* rule) const {
  if (rule == nullptr) return false;
  const std::uint64_t had = context_.ledger_state.cursor(refund_window_cursor(budget));
  return had != 0 && had != fingerprint(rule->window);
}

bool Windows::try_change(const Change& change) {
  const ledger::Account& account = context_.ledger_state.account(change.quota);
  const config::Rule* rule = quotas_.rule(change.quota);
  const bool has_window = rule != nullptr && rule->window;
  const std::int64_t now_wall_ms = context_.wall(context_.now.ms);
  const bool ended = account.window_end_wall_ms != 0 && account.window_end_wall_ms <= now_wall_ms;
  const std::optional<std::uint64_t> older =
      has_window && !ended ? usage_before(change.quota, change.start_wall_ms) : 0;
  if (!older) return false;
  if (awaits_refund_lapse(account.name, rule)) {
    if (has_window && !has_read_up_to(change.start_wall_ms)) return false;
    if (has_window) lapse_refund(context_, *past_, account.name);
    context_.recorder.record(ledger::CursorSet{refund_window_cursor(account.name), change.rule});
  }
  if (ended) thresholds_.look(change.quota);
  context_.recorder.record(ledger::WindowSet{
      change.quota, has_window ? rule->window->end_after(now_wall_ms) : 0, change.rule, ended});
  lapse(change.quota, *older);
  if (ended) quotas_.counter_must_follow(change.quota);
  return true;
}

void Windows::lapse(std::uint32_t quota, std::uint64_t amount) {
  if (amount == 0) return;
  context_.recorder.record(ledger::UsageLapsed{quota, amount});
  thresholds_.on_lapse(quota);
  quotas_.counter_must_follow(quota);
}

std::optional<std::uint64_t> Windows::usage_before(std::uint32_t quota, std::int64_t wall_ms) {
  const ledger::Account& account = context_.ledger_state.account(quota);
  if (account.committed == 0 || context_.wall(account.updated_ms) < wall_ms) return account.committed;
  return has_read_up_to(wall_ms) ? std::optional(past_->older_part(quota)) : std::nullopt;
}

bool Windows::has_read_up_to(std::int64_t wall_ms) {
  if (!past_ || past_->wall_ms() != wall_ms) {
    if (budget_bytes_ <= 0) return false;
    past_.emplace(context_, wall_ms);
  }
  return past_->advance(budget_bytes_);
}

bool Windows::run_changes() {
  budget_bytes_ = kBytesPerRound;
  for (std::uint32_t count = 0; count < kQuotasPerRound && !changes_.empty(); ++count) {
    const Change change = *changes_.begin();
    const ledger::Account& account = context_.ledger_state.account(change.quota);
    // It may have been evicted meanwhile, or given yet another window.
    if (account.is_open() && account.window_rule != change.rule &&
        wanted_rule(account, quotas_.rule(change.quota)) == change.rule) {
      if (!try_change(change)) break;
      watch(account.window_end_wall_ms);
      quotas_.publish(change.quota);
    }
    changes_.erase(changes_.begin());
  }
  if (!changes_.empty()) return true;
  past_.reset();
  budget_bytes_ = kBytesAtOnce;
  return false;
}

void Windows::before_commit(const shm::Item& item, std::uint64_t time_ms) {
  for_each_level(context_.ledger_state, item,
                 [&](std::uint32_t quota, unsigned, shm::Kind) { turn_if_ended(quota, time_ms); });
}

void Windows::turn_if_ended(std::uint32_t quota, std::uint64_t time_ms) {
  const ledger::Account& account = context_.ledger_state.account(quota);
  if (account.window_end_wall_ms == 0 || account.window_end_wall_ms > context_.wall(time_ms)) return;
  // They share this window, and their guarantees must come back no later than the room here does.
  for (const std::uint32_t child : quotas_.guaranteed_children(quota)) turn_if_ended(child, time_ms);

  thresholds_.look(quota);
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
  const bool more_changes = run_changes();
  return run_turns() || more_changes;
}

bool Windows::run_turns() {
  if (!turning_) return false;
  if (next_ == 0) earliest_swept_ = kNever;
  const std::vector<ledger::Account>& accounts = context_.ledger_state.accounts();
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
