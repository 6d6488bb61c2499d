#include "daemon/engine/policy/past_usage.hpp"

#include <spdlog/spdlog.h>

#include "ledger/quota/checkpoint.hpp"
#include "ledger/quota/decoder.hpp"

namespace allot::engine {
namespace {

// A search of one file's frames, which costs about as much as replaying this many bytes.
constexpr std::int64_t kSeekCostBytes = 256 << 10;

// Empty if the event spends nothing.
std::optional<std::uint64_t> time_of_spending(const ledger::Event& event, std::uint64_t frame_ms) {
  using Time = std::optional<std::uint64_t>;
  return std::visit(
      ledger::Overloaded{
          [](const ledger::Consumed& consumed) { return Time(consumed.time_ms); },
          [](const ledger::Ended& end) { return end.used.empty() ? Time() : Time(end.time_ms); },
          [&](const ledger::Charged&) { return Time(frame_ms); },
          [&](const ledger::Adjusted& adjusted) { return adjusted.change > 0 ? Time(frame_ms) : Time(); },
          [](const auto&) { return Time(); }},
      event);
}

// These can lie between the moment and the next commit.
bool is_cursor_or_true_up(const ledger::Event& event) {
  const auto* const adjusted = std::get_if<ledger::Adjusted>(&event);
  return std::holds_alternative<ledger::CursorSet>(event) ||
         (adjusted != nullptr && adjusted->cause == ledger::AdjustmentCause::true_up);
}

}  // namespace

bool PastUsage::advance(std::int64_t& budget_bytes) try {
  if (!reader_ && !done_) {
    reader_ = context_.recorder.reader();
    reader_->seek_time(wall_ms_ - context_.ledger_state.wall_less_steady_ms());
    reader_->seek_file(reader_->position());
    budget_bytes -= kSeekCostBytes;
  }
  while (!done_ && budget_bytes > 0) {
    const std::optional<log::Frame> frame = reader_->next(context_.recorder.writer().written());
    if (!frame) return done_ = true;
    budget_bytes -= std::ssize(frame->payload);
    replay(*frame);
  }
  return done_;
} catch (const std::runtime_error& error) {
  spdlog::warn("cannot tell what was spent before a new window, so all usage counts in it: {}", error.what());
  return done_ = failed_ = true;
}

void PastUsage::replay(const log::Frame& frame) {
  const auto frame_ms = static_cast<std::uint64_t>(frame.time_ms);
  if (frame.kind != log::FrameKind::data) {
    if (has_checkpoint_) return;
    ledger::apply_frame(ledger_state_, unsealer_.open(frame));
    has_checkpoint_ = frame.kind == log::FrameKind::checkpoint_last;
    done_ = starts_late_ = has_checkpoint_ && ledger_state_.segment() && !is_older(frame_ms);
    return;
  }
  has_checkpoint_ = true;
  // By each commit's own time, which is older than its frame if the daemon was down.
  ledger::decode(unsealer_.open(frame).payload, [&](const ledger::Event& event) {
    const std::optional<std::uint64_t> spent_ms = time_of_spending(event, frame_ms);
    done_ |= spent_ms && !is_older(*spent_ms);
    if (!done_ && (is_older(frame_ms) || !is_cursor_or_true_up(event))) ledger_state_.apply(event, frame_ms);
  });
}

bool PastUsage::is_older(std::uint64_t steady_ms) const {
  return static_cast<std::int64_t>(steady_ms) + ledger_state_.wall_less_steady_ms() < wall_ms_;
}

std::uint64_t PastUsage::older_part(std::uint32_t quota) const {
  if (failed_ || quota >= ledger_state_.accounts().size()) return 0;
  const ledger::Account& then = ledger_state_.account(quota);
  const ledger::Account& now = context_.ledger_state.account(quota);
  if (!then.is_open() || then.serial != now.serial || (starts_late_ && !is_older(then.updated_ms))) return 0;
  // A checkpoint from before LapsedRestored starts `lapsed` from zero again.
  if (now.lapsed < then.lapsed)
    return then.window_end_wall_ms == now.window_end_wall_ms ? std::min(then.committed, now.committed) : 0;
  return std::min(saturating_sub(then.committed, now.lapsed - then.lapsed), now.committed);
}

}  // namespace allot::engine
