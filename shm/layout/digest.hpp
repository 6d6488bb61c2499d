// Names and keys stand in the segment as 128-bit digests, keyed with a secret of the ledger's own.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "shm/layout/shared.hpp"

namespace allot::shm {

struct Digest {
  std::uint64_t low;
  std::uint64_t high;
  bool operator==(const Digest&) const = default;
};

struct SharedDigest {
  Shared<std::uint64_t> low;
  Shared<std::uint64_t> high;

  [[nodiscard]] Digest load() const { return {low.load(), high.load()}; }
  void store(Digest digest) {
    low.store(digest.low);
    high.store(digest.high);
  }
};

class Hasher {
 public:
  explicit Hasher(Digest seed);

  [[nodiscard]] Digest name(std::string_view text) const;
  [[nodiscard]] Digest key(Digest first_quota, std::string_view text) const {
    return key(first_quota, name(text));
  }
  // The halves cross so that swapping the quota's name and the key gives another digest.
  ALLOT_INLINE static Digest key(Digest first_quota, Digest text) {
    return {text.low ^ first_quota.high, text.high + first_quota.low};
  }
  [[nodiscard]] std::uint64_t text(std::string_view bytes) const;
  [[nodiscard]] std::uint64_t words(std::span<const std::uint64_t> values) const;

 private:
  std::array<unsigned char, 192> secret_{};
};

}  // namespace allot::shm
