// The daemon's own record of how far each journal has been drained and written.
#pragma once

#include <vector>

#include "daemon/engine/state/context.hpp"

namespace allot::engine {

struct JournalMark {
  std::uint32_t journal;
  std::uint64_t position;
};

// The operations that had been opened at some moment.
using Barrier = std::vector<JournalMark>;

class Journals {
 public:
  explicit Journals(Context& context);

  // Journals at or past this have never been used.
  std::uint32_t used();
  [[nodiscard]] std::uint64_t drained(std::uint32_t journal) const { return drained_[journal]; }
  [[nodiscard]] std::uint64_t written(std::uint32_t journal) const { return written_[journal]; }
  // Puts the position in the frame that has the journal's events, and moves `tail` once that is written.
  void advance(std::uint32_t journal, std::uint64_t position);

  // Nothing more is read from the journal, and no barrier waits for it.
  void condemn(std::uint32_t journal, std::string_view why);
  [[nodiscard]] bool condemned(std::uint32_t journal) const { return condemned_[journal]; }

  // A step's CAS follows its operation's `open`, so a barrier taken after loading a counter covers every step
  // that the loaded word includes.
  Barrier barrier();
  // Drops the marks that have been reached, and returns whether that was all of them.
  bool passed(Barrier& barrier);
  // Runs `callback` from `run_due` once every operation opened before now has been booked.
  void after_drain(Recorder::Callback callback) { unmarked_.push_back(std::move(callback)); }
  void run_due();
  [[nodiscard]] bool awaited() const { return !unmarked_.empty() || !marked_.empty(); }

 private:
  Context& context_;
  std::vector<std::uint64_t> drained_;
  std::vector<std::uint64_t> written_;
  std::vector<bool> condemned_;
  std::uint32_t used_ = shm::kDaemonJournal + 1;
  Barrier barrier_;
  std::vector<Recorder::Callback> marked_;
  std::vector<Recorder::Callback> unmarked_;
};

}  // namespace allot::engine
