#include "ledger/log/format.hpp"

#include <fmt/core.h>
#include <xxhash.h>

namespace allot::log {

std::uint64_t checksum_of(Bytes payload) { return XXH3_64bits(payload.data(), payload.size()); }

std::uint64_t checksum_of(const FrameHeader& header, const FramePlace& place) {
  return XXH3_64bits_withSeed(&header, offsetof(FrameHeader, checksum), checksum_of(bytes_of(place)));
}

Corrupt::Corrupt(std::string_view file, std::uint64_t offset, std::string_view reason)
    : std::runtime_error(fmt::format("{} is corrupt at offset {}: {}", file, offset, reason)),
      file_(file),
      offset_(offset) {}

UnsupportedVersion::UnsupportedVersion(std::string_view file, std::uint32_t found)
    : std::runtime_error(fmt::format("{} has format version {}, but this build reads version {}; use the "
                                     "release that wrote it",
                                     file, found, kFormatVersion)) {}

}  // namespace allot::log
