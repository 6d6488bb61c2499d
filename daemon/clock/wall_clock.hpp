// The time of day by which the daemon turns windows, bills commits and closes periods. It is the system's,
// but a step that the steady clock does not bear out must stand for a while before it is followed.
#pragma once

#include <absl/time/time.h>

#include <optional>

namespace allot {

class WallClock {
 public:
  static constexpr absl::Duration kSmallStep = absl::Seconds(10);  // followed at once
  static constexpr absl::Duration kProbation = absl::Minutes(5);

  // Takes a reading of the system's clock, and the time since boot. The first is trusted, as nothing says how
  // long the daemon was down.
  absl::Time read(absl::Time system, absl::Duration uptime);
  // The last time that an earlier run recorded. It tells a step that mends a wrong first reading.
  void remember(absl::Time recorded) { recorded_ = std::max(recorded_, recorded); }
  // How far the system's clock is ahead of this one.
  [[nodiscard]] absl::Duration doubted_step() const {
    return doubt_ ? doubt_->boot - *boot_ : absl::Duration();
  }

 private:
  // Each clock is kept as the time of the boot that it implies, which only a step changes.
  struct Doubt {
    absl::Time boot;
    absl::Duration since;
  };

  [[nodiscard]] bool mends_first_reading(absl::Time system, absl::Duration uptime) const;
  void follow(absl::Time boot, const char* why);

  std::optional<absl::Time> boot_;
  std::optional<absl::Time> boot_before_step_;
  std::optional<Doubt> doubt_;
  absl::Duration first_read_at_;
  absl::Time recorded_ = absl::InfinitePast();
};

// The process's own WallClock, for any thread.
namespace wall_clock {

absl::Time now();
inline std::int64_t now_ms() { return absl::ToUnixMillis(now()); }
void remember(absl::Time recorded);
absl::Duration doubted_step();

}  // namespace wall_clock
}  // namespace allot
