#include "ledger/log/contents.hpp"

#include <zstd.h>

#include <algorithm>
#include <filesystem>

#include "ledger/log/format.hpp"

namespace allot::log {
namespace {

constexpr std::uint32_t kMaxChunkBytes = 16 << 20;

}  // namespace

Contents::Contents(File file) : file_(std::move(file)) {
  CompressedHeader header;
  if (file_.read(0, std::as_writable_bytes(std::span(&header, 1))) != sizeof header) return;
  if (header.magic != CompressedHeader().magic || header.checksum != own_checksum(header)) return;
  if (header.version != CompressedHeader().version) throw UnsupportedVersion(file_.path(), header.version);
  if (header.chunk_bytes > 0 && header.chunk_bytes <= kMaxChunkBytes) header_ = header;
}

std::size_t Contents::read(std::uint64_t offset, std::span<std::byte> into) {
  if (!header_) return file_.read(offset, into);
  std::size_t done = 0;
  while (done < into.size() && offset + done < size()) {
    load_chunk((offset + done) / header_->chunk_bytes);
    const Bytes rest = Bytes(chunk_).subspan((offset + done) % header_->chunk_bytes);
    const std::size_t count = std::min(rest.size(), into.size() - done);
    std::ranges::copy(rest.first(count), into.subspan(done).begin());
    done += count;
  }
  return done;
}

void Contents::load_chunk(std::uint64_t number) {
  if (chunk_number_ == number) return;
  chunk_number_.reset();  // In case a read throws.
  chunk_.resize(std::min<std::uint64_t>(header_->chunk_bytes, size() - number * header_->chunk_bytes));
  std::array<std::uint64_t, 2> bounds{};
  file_.read(sizeof(CompressedHeader) + number * sizeof bounds[0], std::as_writable_bytes(std::span(bounds)));
  const auto [begin, end] = bounds;
  std::vector<std::byte> packed;
  if (begin < end && end <= file_.size() && end - begin <= ZSTD_compressBound(chunk_.size())) {
    packed.resize(end - begin);
    file_.read(begin, packed);
  }
  if (ZSTD_decompress(chunk_.data(), chunk_.size(), packed.data(), packed.size()) != chunk_.size())
    std::ranges::fill(chunk_, std::byte{0});
  chunk_number_ = number;
}

File open_uncompressed(Disk& disk, const std::string& path) {
  if (Contents contents(File(disk, path, Disk::Mode::read)); contents.is_compressed()) {
    File plain(disk, path + ".part", Disk::Mode::create);
    std::vector<std::byte> chunk(1 << 20);
    for (std::uint64_t offset = 0; offset < contents.size(); offset += chunk.size())
      plain.write(offset, Bytes(chunk).first(contents.read(offset, chunk)));
    plain.sync_and_rename(path);
    sync_directory(disk, std::filesystem::path(path).parent_path());
  }
  return {disk, path, Disk::Mode::write};
}

}  // namespace allot::log
