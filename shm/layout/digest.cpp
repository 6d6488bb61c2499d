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

Digest Hasher::key(Digest first_quota, std::string_view text) const {
  // The halves cross so that swapping the quota's name and the key gives another digest.
  const Digest hash = name(text);
  return {hash.low ^ first_quota.high, hash.high + first_quota.low};
}

std::uint64_t Hasher::text(std::string_view bytes) const {
  return XXH3_64bits_withSecret(bytes.data(), bytes.size(), secret_.data(), secret_.size());
}

std::uint64_t Hasher::words(std::span<const std::uint64_t> values) const {
  return XXH3_64bits_withSecret(values.data(), values.size_bytes(), secret_.data(), secret_.size());
}

}  // namespace allot::shm
