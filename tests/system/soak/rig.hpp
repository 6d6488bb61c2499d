// The daemon under soak, on default settings, and the wall clock that it sees.
#pragma once

#include <absl/time/time.h>
#include <fmt/core.h>

#include <atomic>
#include <mutex>

#include "bench/harness/client.hpp"

namespace allot::soak {

using harness::Json;
using Faults = std::vector<std::string>;

inline const absl::Time kMonthEnd = absl::FromCivil(absl::CivilDay(2031, 2, 1), absl::UTCTimeZone());
inline constexpr const char* kFirstMonth = "2031-01";
inline constexpr const char* kSecondMonth = "2031-02";

inline std::string tenant_name(std::size_t tenant) { return fmt::format("t{}", tenant); }

struct Answer {
  int code = 0;  // zero if none came
  std::string body;
};

class Domain {
 public:
  explicit Domain(absl::Time start);

  // Any thread may call these.
  [[nodiscard]] absl::Time now() const;  // what a true clock would say
  Answer get(const std::string& path) { return send("GET", path, "", ""); }
  Answer post(const std::string& path, const std::string& body, const std::string& key = "") {
    return send("POST", path, body, key);
  }

  // Moves the clock towards `time` by a step that the daemon follows at once, and waits until it has.
  void hurry_towards(absl::Time time);
  // The clock is wrong for a while. Returns whether the daemon kept its own time.
  bool jump(absl::Duration by, absl::Duration lasting);
  // SIGKILL, and a start at `time` if that is later.
  void kill_until(absl::Time time);
  void reload();
  // The daemon's lines of level error, from all its lives.
  [[nodiscard]] Faults errors() const;

  harness::Daemon& daemon() { return *daemon_; }
  [[nodiscard]] const Client& client() const { return *client_; }

 private:
  Answer send(const char* method, const std::string& path, const std::string& body, const std::string& key);
  void advance(absl::Duration by);
  void find_address();
  [[nodiscard]] absl::Duration daemons_error() const;

  harness::TempDir programs_;
  std::atomic<std::int64_t> true_offset_s_ = 0;
  std::atomic<std::int64_t>* shown_offset_s_ = nullptr;  // in the file that the daemon maps
  std::optional<harness::Daemon> daemon_;
  std::optional<Client> client_;
  std::string earlier_logs_;
  unsigned reloads_ = 0;
  std::mutex mutex_;  // for `address_`
  std::string address_;
};

}  // namespace allot::soak
