#pragma once

#include <absl/time/time.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/text/json_text.hpp"
#include "ledger/crypto/digest.hpp"

namespace allot::billing {

inline constexpr std::size_t kMaxEventBytes = std::size_t{64} << 10;
inline constexpr int kMaxEventDepth = 16;
inline constexpr std::size_t kMaxTenantBytes = 200;
inline constexpr std::size_t kMaxAttributeBytes = 1024;
inline constexpr std::size_t kMaxDimensions = 16;

// The extension attribute of a forwarded fact: its digest, in hex.
inline constexpr std::string_view kForwardedAttribute = "allotdigest";
// That of a forwarded fact, or of commits: what a budget has been charged for it.
inline constexpr std::string_view kChargedAttribute = "allotcharged";
// That of a forwarded event with a charge: the host that made the charge.
inline constexpr std::string_view kHostAttribute = "allothost";

// Why an event is not taken. `code` is a literal, and empty if there is no problem.
struct Problem {
  std::string_view code;
  std::string message;

  explicit operator bool() const { return !code.empty(); }
};

// A CloudEvent read as usage, before any meter has been asked. Text that was not given is empty.
struct Event {
  std::string tenant;
  std::string source;
  std::string id;
  std::string meter;
  absl::Time time;
  std::string quantity;  // as Decimal::text spells it
  std::string unit;
  std::string schema_version;
  std::string meter_version;
  std::string corrects;
  std::string reason;
  std::vector<JsonMember> dimensions;  // each value is a string
  std::vector<JsonMember> details;     // the rest of `data`
  crypto::Digest digest{};
  // Another host of the fleet has it as a fact, and has counted it against its quota. `digest` is that
  // fact's.
  bool forwarded = false;
  std::string charged;
  std::string charged_on;
  Problem problem;  // With one, the fields above hold as much as could be read.
};

// Reusable, for one thread at a time.
class EventParser {
 public:
  EventParser();
  ~EventParser();

  Event parse(std::string_view json);

 private:
  struct Buffers;
  std::unique_ptr<Buffers> buffers_;
};

// Covers what the event means, and nothing of how it was written or carried. Unit and versions may be left to
// the meter, so they are compared on their own.
crypto::Digest digest_of(const Event& event);

}  // namespace allot::billing
