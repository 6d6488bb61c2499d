#pragma once

// What the frames of the facts log hold, as docs/internals/facts-format.md gives it. A record belongs to one
// tenant.

#include <compare>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "billing/facts/calendar.hpp"
#include "ledger/disk/frame.hpp"

namespace allot::billing {

using log::Position;

inline constexpr char kRecordVersion = 3;
inline constexpr std::size_t kMaxFactsPerRecord = 128;

// Its text lies in the record that it was read from.
struct Fact {
  std::string_view source;
  std::string_view id;
  std::string_view meter;
  std::string_view unit;
  std::string_view aggregation;
  std::string_view schema_version;
  std::string_view meter_version;
  std::string_view price_version;  // in force at its time, as the list stood on arrival; or empty
  std::string_view quantity;
  std::string_view dimensions;    // a JSON object, or empty
  std::string_view unique_value;  // a JSON string, for a unique-count meter
  std::string_view details;       // a JSON object, or empty
  std::string_view corrects;
  std::string_view corrected_from;  // what the original stood at before this correction
  std::string_view reason;
  std::string_view actor;
  std::string_view digest;
  std::string_view charged;  // what its tenant's budget was charged for it, in that budget's units; or empty
  std::int64_t time_ns = 0;
  LocalHour hour;  // where it is billed: for a correction, the original's
};

// What a record's facts add to one window of one quota; each quota above it has a charge of its own. Quotas
// count whole units, so the fraction is carried forward.
struct Charge {
  std::string quota;
  std::int64_t units = 0;
  std::string carried;
  std::int64_t window_end_ms = 0;  // 0 if it has no end
};

// A fact's place in the log, written "position.index".
struct FactRef {
  Position position = 0;
  std::uint32_t index = 0;

  static std::optional<FactRef> parse(std::string_view text);
  std::string text() const;
  auto operator<=>(const FactRef&) const = default;
};

enum class RecordKind : std::uint8_t { facts = 1, set_aside, resolution, closing, price, roll_up, currency };

std::string encode_facts(std::string_view tenant, std::span<const Fact> facts,
                         std::span<const Charge> charges);
// Any other kind: a JSON document, and bytes that need not be text.
std::string encode_note(RecordKind kind, std::string_view tenant, std::string_view json,
                        std::string_view attachment = {});

class FactRecord {
 public:
  // Throws std::invalid_argument if the bytes are no record.
  void decode(std::string bytes, char version = kRecordVersion);

  FactRecord() = default;
  FactRecord(const FactRecord&) = delete;
  FactRecord& operator=(const FactRecord&) = delete;

  Position position = 0;
  Position end = 0;
  std::int64_t received_ms = 0;
  RecordKind kind = RecordKind::facts;
  std::string_view tenant;
  std::vector<Fact> facts;
  std::vector<Charge> charges;
  std::string_view json;
  std::string_view attachment;

 private:
  std::string bytes_;
};

}  // namespace allot::billing
