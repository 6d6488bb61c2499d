// Replays the ledger from its files, with or without a daemon, keeping the ledger state as it goes.
#pragma once

#include <memory>

#include "ledger/log/reader.hpp"
#include "ledger/quota/ledger_state.hpp"
#include "ledger/quota/sealing.hpp"

namespace allot::ledger {

// Shows the frames that make up the ledger state at `position`, from the start of its file, and leaves the
// reader after them.
void read_up_to(log::Reader& reader, log::Position position, absl::FunctionRef<void(const log::Frame&)> take);

// Calls throw what log::Reader throws. A checkpoint that disagrees with the events before it is log::Corrupt.
class History {
 public:
  // The ledger state is as it stood just before the event.
  using Visit = absl::FunctionRef<void(const Event&, const LedgerState&, const log::Frame&)>;

  // Starts at the oldest file that is retained.
  explicit History(std::string directory, log::Disk& disk = log::local_disk(), Keys keys = {});

  // Leaves the ledger state as it stood at `position`, reading only from the start of its file. Call it
  // first.
  void skip_to(log::Position position);
  // Shows the events of the next frame that ends at or before `limit`. False if there is none yet.
  bool next(Visit visit, log::Position limit = UINT64_MAX);

  [[nodiscard]] const LedgerState& ledger_state() const { return *ledger_state_; }
  // The end of the last frame that was read.
  [[nodiscard]] log::Position position() const { return position_; }
  [[nodiscard]] std::int64_t time_ms() const { return time_ms_; }  // of that frame
  [[nodiscard]] const log::Reader& reader() const { return reader_; }

 private:
  void take_checkpoint(const log::Frame& frame);

  log::Reader reader_;
  Unsealer unsealer_;
  std::unique_ptr<LedgerState> ledger_state_ = std::make_unique<LedgerState>();
  std::unique_ptr<LedgerState> checkpoint_;
  log::Position position_ = 0;
  std::int64_t time_ms_ = 0;
};

}  // namespace allot::ledger
