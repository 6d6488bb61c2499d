#include "daemon/metering_link/usage_charges.hpp"

#include <absl/strings/numbers.h>
#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include "billing/pricing/charges.hpp"
#include "ledger/search/history.hpp"

namespace allot::server {
namespace {

// The window's end, a slash and the quota follow. The value is signed.
constexpr std::string_view kOwedPrefix = "owed/";
constexpr std::size_t kOwedPerRound = 1024;
constexpr log::Position kFirstLookBackBytes = 1 << 20;

std::optional<billing::Charge> owed_under(std::string_view cursor) {
  if (!cursor.starts_with(kOwedPrefix)) return std::nullopt;
  cursor.remove_prefix(kOwedPrefix.size());
  const std::size_t slash = cursor.find('/');
  billing::Charge charge{std::string(cursor.substr(slash + 1))};
  if (!absl::SimpleAtoi(std::string(cursor.substr(0, slash)), &charge.window_end_ms)) return std::nullopt;
  return charge;
}

// Returns false if it is owed. Usage counts whatever the limit.
bool try_to_book(engine::Engine& engine, const billing::Charge& charge, std::int64_t units) {
  const std::int64_t now_ms = engine.context.wall(engine.context.now.ms);
  if (units == 0 || (charge.window_end_ms != 0 && charge.window_end_ms <= now_ms)) return true;
  const std::shared_ptr<const config::Rule> rule = engine.context.rule_for(charge.quota);
  if (!rule) return true;
  if (rule->window && rule->window->end_after(now_ms) < charge.window_end_ms) return false;
  const engine::Registry::Opened opened = engine.registry.open(charge.quota);
  if (opened.code != shm::ResultCode::ok) return opened.code != shm::ResultCode::no_record;
  const std::uint64_t used =
      std::min(engine.context.ledger_state.account(opened.quota).used(), shm::kMaxAmount);
  units = std::min(units, static_cast<std::int64_t>(shm::kMaxAmount - used));
  if (units != 0)
    engine.adjustments.adjust(
        {.quota = opened.quota, .change = units, .cause = ledger::AdjustmentCause::ingest},
        engine::Adjustments::Levels::own);
  return true;
}

// From a point at which none of the lost facts had been charged, or from the oldest file.
ledger::History history_before_loss(core::Core& core, log::Position facts_end, log::Position ledger_end) {
  for (log::Position back = kFirstLookBackBytes; back < ledger_end; back *= 4) {
    ledger::History history(core.ledger_dir(), log::local_disk(), core.keys());
    try {
      history.skip_to(ledger_end - back);
    } catch (const log::Pruned&) {
      break;
    }
    if (history.ledger_state().cursor(kChargedThrough) <= facts_end) return history;
  }
  return ledger::History(core.ledger_dir(), log::local_disk(), core.keys());
}

}  // namespace

void book_usage(engine::Engine& engine, const billing::Charge& charge) {
  constexpr auto kMost = static_cast<std::int64_t>(shm::kMaxAmount);
  std::string cursor = fmt::format("{}{}/{}", kOwedPrefix, charge.window_end_ms, charge.quota);
  const auto owed = static_cast<std::int64_t>(engine.context.ledger_state.cursor(cursor));
  // Together, or a refund could come before what it refunds, and stop at zero.
  const std::int64_t units = std::clamp(owed + std::clamp(charge.units, -kMost, kMost), -kMost, kMost);
  const std::int64_t left = try_to_book(engine, charge, units) ? 0 : units;
  if (left != owed)
    engine.context.recorder.record(ledger::CursorSet{std::move(cursor), static_cast<std::uint64_t>(left)});
}

std::string book_owed_usage(engine::Engine& engine, const std::string& from) {
  const auto& cursors = engine.context.ledger_state.cursors();
  std::vector<billing::Charge> due;
  auto next = cursors.lower_bound(std::max(std::string_view(from), kOwedPrefix));
  for (; next != cursors.end() && due.size() < kOwedPerRound; ++next) {
    std::optional<billing::Charge> charge = owed_under(next->first);
    if (!charge) break;
    due.push_back(std::move(*charge));
  }
  std::string rest = next != cursors.end() && due.size() == kOwedPerRound ? next->first : "";
  for (const billing::Charge& charge : due) book_usage(engine, charge);
  return rest;
}

Reversal reverse_lost_usage(core::Core& core, log::Position facts_end, log::Position ledger_end) {
  ledger::History history = history_before_loss(core, facts_end, ledger_end);
  billing::ChargeSums sums;
  std::optional<log::Position> through;
  const auto take = [&](const ledger::Event& event, const ledger::LedgerState& ledger_state,
                        const log::Frame&) {
    if (const log::Position charged = ledger_state.cursor(kChargedThrough); charged <= facts_end)
      through = charged;
    if (const auto* change = std::get_if<ledger::Adjusted>(&event);
        change != nullptr && (change->cause == ledger::AdjustmentCause::ingest ||
                              change->cause == ledger::AdjustmentCause::cost)) {
      const ledger::Account& account = ledger_state.account(change->quota);
      sums.add(
          {.quota = account.name, .units = -change->change, .window_end_ms = account.window_end_wall_ms});
    }
    const auto* set = std::get_if<ledger::CursorSet>(&event);
    if (set == nullptr) return;
    // It follows the charges that it covers.
    if (set->name == kChargedThrough && set->value <= facts_end) sums = {};
    if (std::optional<billing::Charge> owed = owed_under(set->name)) {
      owed->units = static_cast<std::int64_t>(ledger_state.cursor(set->name) - set->value);
      sums.add(*owed);
    }
  };
  while (history.next(take, ledger_end)) {
  }
  if (!through) {
    spdlog::warn(
        "the quota ledger no longer has all that the lost facts were charged; "
        "`allot reconcile` corrects the rest");
  }
  return {sums.charges(), through.value_or(facts_end)};
}

}  // namespace allot::server
