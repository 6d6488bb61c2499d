#include "ledger/search/history.hpp"

#include <fmt/core.h>

#include "ledger/quota/checkpoint.hpp"
#include "ledger/quota/decoder.hpp"

namespace allot::ledger {
namespace {

void check_agreement(const LedgerState& replayed, const LedgerState& checkpoint, const log::Frame& frame) {
  if (replayed.open_quotas() != checkpoint.open_quotas() ||
      replayed.live_holds() != checkpoint.live_holds() ||
      replayed.keyed_holds() != checkpoint.keyed_holds()) {
    throw log::Corrupt(frame, "the checkpoint has other quotas, holds or keys than the events before it");
  }
  const auto same_history = [](const TenantPtr& left, const TenantPtr& right) {
    return left->changes == right->changes && left->balance == right->balance;
  };
  if (!std::ranges::equal(replayed.tenants().page(), checkpoint.tenants().page(), same_history))
    throw log::Corrupt(frame, "the checkpoint has other tenants or credit than the events before it");
  for (const Account& account : replayed.accounts()) {
    if (!account.is_open()) continue;
    const std::optional<std::uint32_t> quota = checkpoint.find(account.name);
    if (!quota || checkpoint.account(*quota).committed != account.committed ||
        checkpoint.account(*quota).reserved != account.reserved ||
        // What was ever spent bounds a tenant's credit. A checkpoint of version 1 lacks it.
        (replayed.tenants().size() != 0 && checkpoint.account(*quota).lapsed != account.lapsed)) {
      throw log::Corrupt(
          frame, fmt::format("the checkpoint disagrees with the events before it about {}", account.name));
    }
  }
}

}  // namespace

void read_up_to(log::Reader& reader, log::Position position,
                absl::FunctionRef<void(const log::Frame&)> take) {
  reader.seek_file(position);
  while (const std::optional<log::Frame> frame = reader.next()) {
    // A position inside a checkpoint stands for the ledger state that it holds.
    if (frame->kind == log::FrameKind::data && frame->end > position) return reader.seek(frame->position);
    take(*frame);
  }
}

History::History(std::string directory, log::Disk& disk, Keys keys)
    : reader_(std::move(directory), disk), unsealer_(std::move(keys)) {}

void History::skip_to(log::Position position) {
  read_up_to(reader_, position, [this](const log::Frame& frame) {
    apply_frame(*ledger_state_, unsealer_.open(frame));
    position_ = frame.end;
    time_ms_ = frame.time_ms;
  });
}

bool History::next(Visit visit, log::Position limit) {
  const std::optional<log::Frame> frame = reader_.next(limit);
  if (!frame) return false;
  position_ = frame->end;
  time_ms_ = frame->time_ms;
  if (frame->kind != log::FrameKind::data) {
    take_checkpoint(unsealer_.open(*frame));
    return true;
  }
  const auto show = [&](const Event& event) {
    visit(event, *ledger_state_, *frame);
    ledger_state_->apply(event, frame->time_ms);
  };
  try {
    decode(unsealer_.open(*frame).payload, show);
  } catch (const BadEvent& bad) {
    throw log::Corrupt(*frame, bad.what());
  }
  return true;
}

void History::take_checkpoint(const log::Frame& frame) {
  if (!checkpoint_) checkpoint_ = std::make_unique<LedgerState>();
  apply_frame(*checkpoint_, frame);
  if (frame.kind != log::FrameKind::checkpoint_last) return;
  if (ledger_state_->segment()) check_agreement(*ledger_state_, *checkpoint_, frame);
  ledger_state_ = std::move(checkpoint_);
}

}  // namespace allot::ledger
