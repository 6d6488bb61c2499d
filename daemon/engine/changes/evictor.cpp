#include "daemon/engine/changes/evictor.hpp"

#include "daemon/engine/changes/budget_name.hpp"

namespace allot::engine {
namespace {

constexpr std::size_t kLooksPerRun = 512;
constexpr std::size_t kLooksPerRunWhenShort = 8192;
constexpr std::uint64_t kIdleMsWhenShort = 1000;
constexpr std::uint64_t kShortageLastsMs = 2000;

}  // namespace

void Evictor::run() {
  if (registry_.take_shortage()) short_until_ms_ = context_.now.ms + kShortageLastsMs;
  if (closing_) return;
  const bool is_short = context_.now.ms < short_until_ms_;
  auto idle_ms = static_cast<std::uint64_t>(context_.config->templates.evict_after.count());
  if (is_short) idle_ms = std::min(idle_ms, kIdleMsWhenShort);
  // Downtime is no idleness: clients may yet hand over a lost segment's commits, which name their records.
  if (started_ms_ == 0) started_ms_ = context_.now.ms;
  if (context_.now.ms < started_ms_ + idle_ms) return;

  const std::vector<ledger::Account>& accounts = context_.ledger_state.accounts();
  std::vector<std::uint32_t> closing;
  for (std::size_t left = std::min(accounts.size(), is_short ? kLooksPerRunWhenShort : kLooksPerRun);
       left > 0; --left) {
    next_ = next_ + 1 < accounts.size() ? next_ + 1 : 0;
    if (accounts[next_].updated_ms + idle_ms > context_.now.ms || !accounts[next_].is_open()) continue;
    if (quotas_.stage(next_) != Quotas::Stage::published || !is_disposable(next_)) continue;
    if (quotas_.rule(next_) != nullptr && quotas_.rule(next_)->guarantee != 0) continue;
    const std::vector<std::uint32_t> family = with_guarantees(next_);
    // One that is still hidden will be published when its frame is written, whatever has become of it.
    const auto is_hidden = [this](std::uint32_t quota) {
      return quotas_.stage(quota) == Quotas::Stage::hidden;
    };
    if (std::ranges::any_of(family, is_hidden)) continue;
    for (const std::uint32_t quota : family) quotas_.set_stage(quota, Quotas::Stage::closing);
    closing.push_back(next_);
  }
  closing_ = !closing.empty();
  if (!shm::in_place(shm::Safeguard::eviction_wait)) finish(closing);
  if (closing_) journals_.after_drain([this, closing = std::move(closing)] { finish(closing); });
}

bool Evictor::is_disposable(std::uint32_t quota) const {
  const ledger::Account& account = context_.ledger_state.account(quota);
  const std::set<std::uint32_t>& guaranteed = quotas_.guaranteed_children(quota);
  if (account.used() != 0 || account.holds != 0 || account.children != guaranteed.size()) return false;
  for (const std::uint32_t child : guaranteed) {
    if (context_.ledger_state.account(child).parent != quota || !is_disposable(child)) return false;
  }
  const config::Rule* rule = quotas_.rule(quota);
  // Credit is measured against all that a budget has ever been charged, and one that has left the config may
  // come back.
  if (account.lapsed != 0 &&
      ((rule != nullptr && rule->is_budget()) || has_budget_name(context_, account.name)))
    return false;
  if (rule == nullptr) return true;
  if (!rule->is_template || quotas_.extras(quota).queue_length != 0 || !allowances_.is_settled(quota))
    return false;
  return rule->kind != config::QuotaKind::rate ||
         shm::bucket_standing(context_.segment.records[quota], context_.now).committed == 0;
}

// A guarantee stands for as long as its parent does, and goes just before it.
std::vector<std::uint32_t> Evictor::with_guarantees(std::uint32_t quota) const {
  std::vector<std::uint32_t> family;
  for (const std::uint32_t child : quotas_.guaranteed_children(quota))
    std::ranges::copy(with_guarantees(child), std::back_inserter(family));
  family.push_back(quota);
  return family;
}

void Evictor::finish(const std::vector<std::uint32_t>& closing) {
  closing_ = false;
  std::uint64_t highest_version = 0;
  const auto is_closing = [this](std::uint32_t quota) {
    return quotas_.stage(quota) == Quotas::Stage::closing;
  };
  for (const std::uint32_t candidate : closing) {
    const std::vector<std::uint32_t> family = with_guarantees(candidate);
    const bool goes = std::ranges::all_of(family, is_closing) && is_disposable(candidate);
    for (const std::uint32_t quota : family) {
      if (goes) {
        highest_version = std::max(highest_version, context_.segment.records[quota].version());
        allowances_.close(quota);
        registry_.evict(quota);
      } else if (is_closing(quota)) {
        quotas_.set_stage(quota, Quotas::Stage::published);
      }
    }
  }
  registry_.raise_version_floor(highest_version);
}

}  // namespace allot::engine
