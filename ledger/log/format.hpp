#pragma once

// The bytes on disk, as docs/internals/ledger-format.md gives them.

#include <array>
#include <bit>
#include <limits>
#include <type_traits>

#include "ledger/disk/frame.hpp"

namespace allot::log {

inline constexpr std::array<char, 8> kFileMagic{'A', 'L', 'L', 'O', 'T', 'L', 'O', 'G'};
inline constexpr std::array<std::uint8_t, 3> kFrameMarker{0xF7, 0xA1, 0x07};
inline constexpr std::uint64_t kFirstFileNumber = 1;
inline constexpr std::int64_t kBeforeAllTimeMs = std::numeric_limits<std::int64_t>::min();

struct FileHeader {
  std::array<char, 8> magic = kFileMagic;
  std::uint32_t version = kFormatVersion;
  std::uint32_t reserved = 0;
  std::uint64_t ledger_id = 0;
  std::uint64_t number = 0;
  Position first_position = 0;
  std::int64_t first_time_ms = 0;
  // The greatest time in all earlier files. It never falls, so it can be searched though clocks step back.
  std::int64_t latest_earlier_time_ms = kBeforeAllTimeMs;
  std::uint64_t previous_checksum = 0;
  std::uint64_t checksum = 0;
};

// A header is checked without its payload, so looking for one among damaged bytes costs O(1) a byte.
struct FrameHeader {
  std::array<std::uint8_t, 3> marker = kFrameMarker;
  FrameKind kind = FrameKind::data;
  std::uint32_t payload_bytes = 0;
  std::int64_t time_ms = 0;
  Position synced = 0;
  std::uint64_t previous_checksum = 0;
  std::uint64_t payload_checksum = 0;
  std::uint64_t checksum = 0;

  std::uint64_t frame_bytes() const { return sizeof(FrameHeader) + payload_bytes; }
};

static_assert(std::endian::native == std::endian::little);
static_assert(sizeof(FileHeader) == 72 && std::has_unique_object_representations_v<FileHeader>);
static_assert(sizeof(FrameHeader) == 48 && std::has_unique_object_representations_v<FrameHeader>);

// Part of a frame's checksum, so that a copy of it elsewhere, such as in a payload, is no frame.
struct FramePlace {
  std::uint64_t ledger_id = 0;
  std::uint64_t file_number = 0;
  std::uint64_t offset = 0;
};

std::uint64_t checksum_of(Bytes payload);
std::uint64_t checksum_of(const FrameHeader& header, const FramePlace& place);

template <class Header>
Bytes bytes_of(const Header& header) {
  return std::as_bytes(std::span(&header, 1));
}

// Of a file's header, whose last field it is.
template <class Header>
std::uint64_t own_checksum(const Header& header) {
  return checksum_of(bytes_of(header).first(sizeof header - sizeof header.checksum));
}

}  // namespace allot::log
