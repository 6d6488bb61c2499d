#pragma once

#include <cstring>
#include <span>
#include <vector>

#include "ledger/books/wire.hpp"

namespace allot::ledger {

// Builds one frame's payload.
class Encoder {
 public:
  Encoder() { clear(); }

  class Run;

  void add(const Event& event);
  void add(const Settled& event);
  void add(const Reserved& event);
  void add(const Ended& event);

  [[nodiscard]] std::span<const std::byte> payload() const {
    return std::as_bytes(std::span(bytes_.data(), size_));
  }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 1; }
  void clear();

 private:
  class Writer;

  [[gnu::always_inline]] std::uint8_t* room(std::size_t bytes) {
    if (size_ + bytes > bytes_.size()) [[unlikely]] {
      bytes_.resize(2 * (size_ + bytes));
    }
    return bytes_.data() + size_;
  }

  std::vector<std::uint8_t> bytes_;
  std::size_t size_ = 0;
  wire::Context context_;
};

namespace wire {

// LEB128. It may write one byte past what it returns.
[[gnu::always_inline]] inline std::uint8_t* put_unsigned(std::uint8_t* out, std::uint64_t value) {
  for (; value >= 1 << 14; value >>= 7) *out++ = static_cast<std::uint8_t>(value | 0x80);
  // No branch on the last two bytes: amounts vary too much to predict.
  const bool two_bytes = value >= 0x80;
  out[0] = static_cast<std::uint8_t>(value | (two_bytes ? 0x80 : 0));
  out[1] = static_cast<std::uint8_t>(value >> 7);
  return out + 1 + two_bytes;
}

[[gnu::always_inline]] inline std::uint8_t* put_signed(std::uint8_t* out, std::int64_t value) {
  return put_unsigned(out, static_cast<std::uint64_t>(value) << 1 ^ static_cast<std::uint64_t>(value >> 63));
}

}  // namespace wire

// Adds many Settled events with its state in registers. Nothing else may use the encoder while it lives.
class Encoder::Run {
 public:
  [[gnu::always_inline]] Run(Encoder& encoder, std::size_t most_events)
      : encoder_(encoder), next_(encoder.room(most_events * kMaxBytes)), context_(encoder.context_) {}
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  [[gnu::always_inline]] ~Run() {
    encoder_.size_ = next_ - encoder_.bytes_.data();
    encoder_.context_ = context_;
  }

  [[gnu::always_inline]] void add(const Settled& event);

 private:
  static constexpr std::size_t kMaxBytes = 96;

  Encoder& encoder_;
  std::uint8_t* next_;
  wire::Context context_;
};

inline void Encoder::Run::add(const Settled& event) {
  std::uint8_t* const start = next_;
  // Changed member by member: a copy of the whole would wait for the narrow stores that made it.
  wire::Context& before = context_;
  std::uint8_t* out = start + 1;
  unsigned flags = wire::kSettled | static_cast<unsigned>(event.ending);
  if (event.item.quota != before.quota || event.item.shape != before.shape) [[unlikely]] {
    flags |= wire::kNewQuota;
    const bool new_shape = event.item.shape != before.shape;
    out = wire::put_unsigned(out, std::uint64_t{event.item.quota} << 1 | new_shape);
    if (new_shape) out = wire::put_unsigned(out, event.item.shape);
    before.quota = event.item.quota;
    before.shape = event.item.shape;
  }
  if (event.id.slot != before.next_slot) [[unlikely]] {
    flags |= wire::kNewSlot;
    out = wire::put_signed(out, static_cast<std::int32_t>(event.id.slot - before.next_slot));
  }
  if (event.id.generation != before.generation) [[unlikely]] {
    flags |= wire::kNewGeneration;
    out = wire::put_signed(out, static_cast<std::int32_t>(event.id.generation - before.generation));
    before.generation = event.id.generation;
  }
  if (event.id.created_ms != before.time_ms || event.ended_ms != before.time_ms ||
      event.ttl_ms != before.ttl_ms) [[unlikely]] {
    flags |= wire::kNewTimes;
    out = wire::put_signed(out, static_cast<std::int64_t>(event.id.created_ms - before.time_ms));
    out = wire::put_signed(out, static_cast<std::int64_t>(event.ended_ms - event.id.created_ms));
    out = wire::put_signed(out, static_cast<std::int64_t>(event.ttl_ms - before.ttl_ms));
    before.time_ms = event.ended_ms;
    before.ttl_ms = event.ttl_ms;
  }
  out = wire::put_unsigned(out, event.item.amount);
  if (event.ending == Ending::committed && event.used != event.item.amount) {
    flags |= wire::kPartlyUsed;
    out = wire::put_unsigned(out, event.used);
  }
  before.next_slot = event.id.slot + 1;
  *start = static_cast<std::uint8_t>(flags);
  next_ = out;
}

}  // namespace allot::ledger
