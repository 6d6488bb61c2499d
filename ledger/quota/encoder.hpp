#pragma once

#include <span>
#include <vector>

#include "ledger/quota/wire.hpp"

namespace allot::ledger {

// Builds one frame's payload.
class Encoder {
 public:
  Encoder() { clear(); }

  void add(const Event& event);
  void add(const Consumed& event);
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
  wire::CodecContext context_;
};

}  // namespace allot::ledger
