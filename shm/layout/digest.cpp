#include "shm/layout/digest.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace allot::shm {

Hasher::Hasher(Digest seed) { XXH3_generateSecret(secret_.data(), secret_.size(), &seed, sizeof seed); }

Digest Hasher::name(std::string_view text) const {
  const XXH128_hash_t hash =
      XXH3_128bits_withSecret(text.data(), text.size(), secret_.data(), secret_.size());
  return {hash.low64, hash.high64};
}

std::uint64_t Hasher::text(std::string_view bytes) const {
  return XXH3_64bits_withSecret(bytes.data(), bytes.size(), secret_.data(), secret_.size());
}

std::uint64_t Hasher::words(std::span<const std::uint64_t> values) const {
  return XXH3_64bits_withSecret(values.data(), values.size_bytes(), secret_.data(), secret_.size());
}

}  // namespace allot::shm
