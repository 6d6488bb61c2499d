#include "daemon/engine/policy/thresholds.hpp"

#include <spdlog/spdlog.h>

#include <cmath>

#include "daemon/engine/state/notices.hpp"

namespace allot::engine {

void announce_threshold(Context& context, std::uint32_t quota, std::uint8_t percent,
                        ledger::Spending spending) {
  const ledger::Account& account = context.ledger_state.account(quota);
  if (percent <= account.threshold_percent) context.recorder.record(ledger::ThresholdSet{quota, 0});
  context.recorder.record(ledger::ThresholdSet{quota, percent});
  ++context.tally.thresholds;
  spdlog::warn("{} has reached {}% of its limit: {} of {}", account.name, percent, spending.spent,
               spending.limit);
  if (!is_wanted(*context.config, config::kThresholdEvent)) return;
  Notice notice = notice_about(context, config::kThresholdEvent, quota, spending.limit);
  // A threshold can be reached again, and each crossing is announced on one host.
  notice.occasion += std::to_string(context.host.random());
  notice.data.push_back({"percent", std::to_string(percent)});
  notice.data.push_back({"spent", std::to_string(spending.spent)});
  queue_notice(context, std::move(notice));
}

ledger::ThresholdsSaved saved_thresholds(const ledger::LedgerState& ledger_state, std::uint32_t quota) {
  const ledger::ThresholdsSaved* saved = ledger_state.thresholds(quota);
  return saved != nullptr ? *saved : ledger::ThresholdsSaved{quota};
}

void save_thresholds(Context& context, const ledger::ThresholdsSaved& saved) {
  context.recorder.record(saved);
  if (saved.raised.list.empty() && context.ledger_state.account(saved.quota).threshold_percent != 0)
    context.recorder.record(ledger::ThresholdSet{saved.quota, 0});
}

void Thresholds::look_closer(std::uint32_t quota) {
  const ledger::Account& account = context_.ledger_state.account(quota);
  const shm::Kind kind = quotas_.kind(quota);
  if (kind == shm::Kind::rate) return look_at_rate(quota, 0, account.updated_ms);
  // Nothing is ever spent of a concurrency: its holds are its usage.
  judge(quota, kind == shm::Kind::concurrency ? account.reserved : account.committed);
}

void Thresholds::on_draw(std::uint32_t quota, std::uint64_t amount) {
  if (applies_to(quota)) look_at_rate(quota, amount, context_.now.ms);
}

void Thresholds::look_at_rate(std::uint32_t quota, std::uint64_t drawn, std::uint64_t drawn_ms) {
  const ledger::Account& account = context_.ledger_state.account(quota);
  const config::RateRule rate = quotas_.rule(quota)->rate;
  const auto refill = [&](std::uint64_t from_ms, std::uint64_t to_ms) {
    return static_cast<double>(saturating_sub(to_ms, from_ms)) * static_cast<double>(rate.units) /
           rate.period_ms;
  };
  const auto [entry, is_new] = buckets_.try_emplace(quota);
  Bucket& bucket = entry->second;
  const bool is_known = !is_new && bucket.serial == account.serial;
  if (!is_known) bucket = {.serial = account.serial, .as_of_ms = drawn_ms};
  drawn += saturating_sub(account.lapsed, std::exchange(bucket.lapsed, account.lapsed));

  bucket.owed = std::max(bucket.owed - refill(bucket.as_of_ms, drawn_ms), 0.0);
  bucket.as_of_ms = std::max(bucket.as_of_ms, drawn_ms);
  if (is_known) judge(quota, static_cast<std::uint64_t>(std::ceil(bucket.owed)));
  if (drawn == 0) return;
  // Commits that are booked together may be of draws that lay far apart.
  const auto real =
      static_cast<double>(shm::bucket_standing(context_.segment.records[quota], context_.now).committed);
  // A first look may find all that was spent before a restart, or before there were thresholds.
  constexpr std::uint64_t kFreshMs = 50;
  const bool is_fresh = is_known || context_.now.ms < drawn_ms + kFreshMs;
  const double most = real + (is_fresh ? refill(drawn_ms, context_.now.ms) : 0);
  bucket.owed = std::min(bucket.owed + static_cast<double>(drawn), most);
  judge(quota, static_cast<std::uint64_t>(std::ceil(bucket.owed)));
}

void Thresholds::judge(std::uint32_t quota, std::uint64_t spent) {
  const config::Rule& rule = *quotas_.rule(quota);
  const ledger::Spending spending{spent, rule.limit};
  const std::uint8_t last_announced = context_.ledger_state.account(quota).threshold_percent;
  if (last_announced == 0 && !spending.reaches(rule.soft_percents.front())) return;

  const ledger::ThresholdsSaved* const before = context_.ledger_state.thresholds(quota);
  ledger::ThresholdsSaved saved = before != nullptr ? *before : ledger::ThresholdsSaved{quota};
  // A ledger from before ThresholdsSaved has only the highest, which an estimate may have raised.
  for (const std::uint8_t percent : rule.soft_percents) {
    if (before == nullptr && percent <= last_announced && spending.reaches(percent))
      ledger::note_raised(saved.raised, {percent, rule.limit});
  }
  const ledger::Percents crossed =
      ledger::raise_thresholds(saved.raised, rule.soft_percents, spending, rule.window.has_value());
  if (before != nullptr && saved == *before) return;
  save_thresholds(context_, saved);
  for (const std::uint8_t percent : crossed) announce_threshold(context_, quota, percent, spending);
}

void Thresholds::on_lapse(std::uint32_t quota) {
  if (!applies_to(quota) || context_.ledger_state.thresholds(quota) == nullptr) return;
  ledger::ThresholdsSaved saved = saved_thresholds(context_.ledger_state, quota);
  ledger::arm_unreached(saved.raised, {context_.ledger_state.account(quota).committed, quotas_.limit(quota)});
  save_thresholds(context_, saved);
}

}  // namespace allot::engine
