#pragma once

#include <array>

#include "ledger/disk/file.hpp"

namespace allot::log {

// The start of a compressed file, as docs/internals/ledger-format.md gives it. To zstd it is a frame to be
// skipped, so `zstd -d` gives back the file as it was written. The offsets of the chunks and of the last
// one's end follow.
struct CompressedHeader {
  std::uint32_t skippable_magic = 0x184D'2A5A;
  std::uint32_t skipped_bytes = 0;
  std::array<char, 8> magic{'A', 'L', 'L', 'O', 'T', 'Z', 'S', 'T'};
  std::uint32_t version = 1;
  std::uint32_t chunk_bytes = 0;
  std::uint64_t content_bytes = 0;
  std::uint64_t checksum = 0;
};
static_assert(sizeof(CompressedHeader) == 40 && std::has_unique_object_representations_v<CompressedHeader>);

// The bytes that were written to one of a log's files, whether or not it has been compressed since. A chunk
// that does not decompress reads as zeros, so the frames' checksums find that damage like any other.
class Contents {
 public:
  // Throws UnsupportedVersion.
  explicit Contents(File file);

  [[nodiscard]] const File& stored() const { return file_; }
  [[nodiscard]] bool is_compressed() const { return header_.has_value(); }
  [[nodiscard]] std::uint64_t size() const { return header_ ? header_->content_bytes : file_.size(); }
  // Reads less than was asked only at the end.
  std::size_t read(std::uint64_t offset, std::span<std::byte> into);

 private:
  void load_chunk(std::uint64_t number);

  File file_;
  std::optional<CompressedHeader> header_;
  std::optional<std::uint64_t> chunk_number_;
  std::vector<std::byte> chunk_;
};

// Opens a file to be changed, as it was written. One that is compressed is the newest after a salvage, or in
// a backup that the writer overtook.
File open_uncompressed(Disk& disk, const std::string& path);

}  // namespace allot::log
