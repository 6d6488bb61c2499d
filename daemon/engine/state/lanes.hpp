// The daemon's own record of how far each lane has been drained and written.
#pragma once

#include <vector>

#include "daemon/engine/state/context.hpp"

namespace allot::engine {

struct LaneMark {
  std::uint32_t lane;
  std::uint64_t position;
};

// The operations that had been opened at some moment.
using Barrier = std::vector<LaneMark>;

class Lanes {
 public:
  explicit Lanes(Context& context);

  // Lanes at or past this have never been used.
  std::uint32_t used();
  [[nodiscard]] std::uint64_t drained(std::uint32_t lane) const { return drained_[lane]; }
  [[nodiscard]] std::uint64_t written(std::uint32_t lane) const { return written_[lane]; }
  // Puts the position in the frame that has the lane's events, and moves `tail` once that is written.
  void advance(std::uint32_t lane, std::uint64_t position);

  // Nothing more is read from the lane, and no barrier waits for it.
  void condemn(std::uint32_t lane, std::string_view why);
  [[nodiscard]] bool condemned(std::uint32_t lane) const { return condemned_[lane]; }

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
  std::uint32_t used_ = shm::kDaemonLane + 1;
  Barrier barrier_;
  std::vector<Recorder::Callback> marked_;
  std::vector<Recorder::Callback> unmarked_;
};

}  // namespace allot::engine
