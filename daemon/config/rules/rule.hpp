#pragma once

#include <absl/time/time.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace allot::config {

inline constexpr std::uint64_t kMaxLimit = (std::uint64_t{1} << 48) - 1;
inline constexpr std::uint64_t kMaxRateUnits = (std::uint64_t{1} << 36) - 1;
inline constexpr std::uint32_t kMaxRatePeriodMs = 3 * 24 * 3600 * 1000;
inline constexpr std::size_t kMaxGuaranteedSiblings = 1024;
inline constexpr std::uint32_t kMaxShards = 64;
inline constexpr std::size_t kMaxHostNameBytes = 63;

enum class QuotaKind : std::uint8_t { capacity = 1, concurrency = 2, rate = 3 };
std::string_view to_string(QuotaKind kind);

// `units` every `period_ms`, in lowest terms.
struct RateRule {
  std::uint64_t units = 0;
  std::uint32_t period_ms = 0;
  // "600/min", which `parse_rate` reads back.
  [[nodiscard]] std::string text() const;
  bool operator==(const RateRule&) const = default;
};

struct WrittenRate {
  RateRule rate;
  std::uint64_t count;  // as written, which is the burst unless one is given
};
// "100/s", "10/30s" or "5GiB/min". Throws text::BadInput.
WrittenRate parse_rate(std::string_view written);

struct Window {
  enum class Unit : std::uint8_t {
    minute,
    hour,
    day,
    week,
    month,
    fixed,
    year
  };  // the ledger has the numbers
  static constexpr std::array<std::string_view, 7> kUnitNames{"minute", "hour",  "day", "week",
                                                              "month",  "fixed", "year"};

  Unit unit = Unit::day;
  std::chrono::milliseconds length{};  // of a fixed window; these are aligned to the Unix epoch
  absl::TimeZone zone;
  // Where a week, month or year starts. A week's day counts from Monday, and a month that lacks the day uses
  // its last.
  std::uint8_t anchor_day = 1;
  std::uint8_t anchor_month = 1;

  // Keeps only what the unit needs of the date, so that windows that agree are equal.
  void anchor_on(absl::CivilDay date);
  [[nodiscard]] bool is_anchored() const { return anchor_day != 1 || anchor_month != 1; }
  // The last boundary at or before `unix_ms`.
  [[nodiscard]] std::int64_t start_of(std::int64_t unix_ms) const;
  // The first boundary after `unix_ms`.
  [[nodiscard]] std::int64_t end_after(std::int64_t unix_ms) const;
  // Whether only a clock that was far ahead can have given a window that end. A clock that is set back a
  // little across a boundary does not make it true, or the next window would be granted twice.
  [[nodiscard]] bool is_out_of_reach(std::int64_t end_ms, std::int64_t unix_ms) const;
  [[nodiscard]] std::string describe() const;
  bool operator==(const Window&) const = default;
};

// Where one setting of a rule was written.
struct Origin {
  std::string key;    // "limit"
  std::string quota;  // "tokens/*"
  std::string place;  // "allot.toml:12"
};

// Whose limit it is. Any but `host` is spent from allowances.
enum class Scope : std::uint8_t { host, domains, fleet };

// One [[quota]], with what it inherits from templates filled in.
struct Rule {
  std::string name;  // may have `*` parts
  QuotaKind kind = QuotaKind::capacity;
  int money_places = 0;     // nonzero for a budget, which is a capacity of such fractions of the currency
  std::uint64_t limit = 0;  // a rate's burst
  RateRule rate;
  std::optional<Window> window;
  std::optional<bool> charge_overrun;  // unset: as the nearest quota above, else refuse
  std::uint64_t guarantee = 0;
  std::optional<std::uint16_t> weight;
  std::optional<std::int16_t> priority;  // higher is served first
  bool shadow = false;
  std::uint64_t strict_step = 0;            // nonzero: durability = "strict", with an allowance this large
  std::vector<std::uint8_t> soft_percents;  // ascending, at most 8
  Scope scope = Scope::host;
  std::uint64_t borrow = 0;  // how far a host that is cut off from its fleet may go over
  std::string home;          // the one host that serves it and all below it; empty for any
  std::uint32_t shards = 1;
  bool is_template = false;
  bool on_tenants_clock = false;  // its window has a tenant's zone or anchor in place of the written one
  std::vector<Origin> origins;
  std::string place;  // of its name

  [[nodiscard]] bool is_budget() const { return money_places != 0; }
  // "1,000,000", or "50.00" for a budget.
  [[nodiscard]] std::string amount_text(std::uint64_t amount) const;
  // Where `key` was set or, if it was not, the rule's own place.
  [[nodiscard]] std::string place_of(std::string_view key) const;
  // "1,000,000 every day (Asia/Tokyo), weight 2"
  [[nodiscard]] std::string describe() const;
};

}  // namespace allot::config
