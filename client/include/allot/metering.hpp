// Sending usage to be billed. A commit on a metered quota needs none of this.
//
// Caveats:
// - Each call goes to the daemon and waits for its disk, so send events in batches where speed matters.
// - After `busy` or `unavailable`, send the same event again. Its id makes it count once.
// - A Producer holds no connection, so it may be shared by threads and kept across a fork or a restart.
#pragma once

#include <allot/status.hpp>

#include <chrono>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace allot {

struct UsageEvent {
  std::string tenant;
  std::string meter;
  std::string source;
  std::string id;  // unique for this tenant and source
  std::chrono::system_clock::time_point time;
  std::string quantity;  // an exact decimal, such as "1250" or "0.25"
  std::map<std::string, std::string> dimensions;
  std::string corrects;  // for a correction: the original's id. `quantity` is then the signed difference
  std::string reason;
};

struct Receipt {
  enum class Verdict : std::uint8_t { accepted, duplicate, conflict, invalid, forbidden, busy, unavailable };

  Verdict verdict = Verdict::unavailable;
  std::string fact;       // the fact with this identity, if there is one
  std::string code;       // why it was not taken, for programs
  std::string message;    // and for people
  std::string set_aside;  // the id of its dead letter or conflict

  // Whether the event is on disk, and counts.
  explicit operator bool() const noexcept {
    return verdict == Verdict::accepted || verdict == Verdict::duplicate;
  }
};

ALLOT_API std::string_view to_string(Receipt::Verdict verdict) noexcept;

class ALLOT_API Producer {
 public:
  // An empty `socket` means $ALLOT_SOCKET, else the daemon's default.
  explicit Producer(std::string socket = {}, std::chrono::milliseconds timeout = std::chrono::seconds(60))
      : socket_(std::move(socket)), timeout_(timeout) {}

  // One receipt for each event, in their order.
  [[nodiscard]] Receipt send(const UsageEvent& event) const { return send(std::span(&event, 1)).front(); }
  [[nodiscard]] std::vector<Receipt> send(std::span<const UsageEvent> events) const;
  // Each is a CloudEvent in the JSON format.
  [[nodiscard]] std::vector<Receipt> send_json(std::span<const std::string> events) const;

 private:
  std::string socket_;
  std::chrono::milliseconds timeout_;
};

}  // namespace allot
