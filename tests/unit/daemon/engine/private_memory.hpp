// Memory for a segment that no other process maps.
#pragma once

#include <boost/interprocess/anonymous_shared_memory.hpp>

#include "daemon/engine/tables/growth.hpp"

namespace allot::engine {

class PrivateMemory final : public Backing {
 public:
  explicit PrivateMemory(std::size_t bytes) : region_(boost::interprocess::anonymous_shared_memory(bytes)) {}

  [[nodiscard]] void* data() const { return region_.get_address(); }

  bool allocate(std::span<const std::span<std::byte>> parts) override {
    for (const std::span<std::byte> part : parts) {
      std::size_t& bytes = allocated_[part.data()];
      bytes = std::max(bytes, part.size());
    }
    return true;
  }
  // A daemon that starts again asks anew for what an earlier one got piece by piece.
  [[nodiscard]] std::uint64_t allocated_bytes() const override {
    std::uint64_t total = 0;
    const std::byte* covered = nullptr;
    for (const auto& [start, bytes] : allocated_) {
      const std::byte* from = std::max(covered, start);
      covered = std::max(covered, start + bytes);
      total += covered - from;
    }
    return total;
  }
  [[nodiscard]] std::uint64_t free_bytes() const override { return std::uint64_t{1} << 40; }

 private:
  boost::interprocess::mapped_region region_;
  std::map<const std::byte*, std::size_t> allocated_;
};

}  // namespace allot::engine
