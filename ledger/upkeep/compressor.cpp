#include "ledger/upkeep/compressor.hpp"

#include <zstd.h>

#include <filesystem>

#include "ledger/log/scanner.hpp"

namespace allot::log {
namespace {

// About what a lookup by id decodes.
constexpr std::uint32_t kChunkBytes = 128 << 10;

// The original is about to go, so the result is tried first.
std::vector<std::byte> compress_chunk(const std::vector<std::byte>& chunk, const std::string& path) {
  std::vector<std::byte> packed(ZSTD_compressBound(chunk.size()));
  const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> zstd(ZSTD_createCCtx(), ZSTD_freeCCtx);
  if (!zstd) throw std::bad_alloc();
  // Without it, one damaged bit could decompress to a header that seems to be of another version.
  ZSTD_CCtx_setParameter(zstd.get(), ZSTD_c_checksumFlag, 1);
  const std::size_t size =
      ZSTD_compress2(zstd.get(), packed.data(), packed.size(), chunk.data(), chunk.size());
  packed.resize(ZSTD_isError(size) != 0 ? 0 : size);
  std::vector<std::byte> again(chunk.size());
  if (ZSTD_decompress(again.data(), again.size(), packed.data(), packed.size()) != chunk.size() ||
      again != chunk) {
    throw std::runtime_error("zstd cannot compress " + path);
  }
  return packed;
}

}  // namespace

Compressor::Compressor(std::string directory, Disk& disk) : directory_(std::move(directory)), disk_(disk) {}

bool Compressor::run(const std::function<bool()>& go_on) try {
  while (job_ || has_old_file()) {
    if (!go_on()) return false;
    if (!job_) {
      begin_file();
    } else if (job_->read_bytes < job_->source.size()) {
      add_chunk();
    } else {
      replace_file();
    }
  }
  return true;
} catch (const std::exception&) {
  job_.reset();
  disk_.remove(draft_path());  // The disk may be full.
  throw;
}

// It lists the directory only once, as that takes as long as the history is.
bool Compressor::has_old_file() {
  if (next_ < settled_) return true;
  std::vector<std::uint64_t> numbers;
  for (std::uint64_t number = next_; exists(disk_, file_path(directory_, number)); ++number)
    numbers.push_back(number);
  if (numbers.empty()) numbers = list_files(disk_, directory_);  // At first, or if pruning has overtaken it.
  if (numbers.empty()) return false;
  next_ = numbers.front();
  settled_ = newest_settled_file(disk_, directory_, numbers);
  return next_ < settled_;
}

void Compressor::begin_file() {
  const std::string path = file_path(directory_, next_);
  // A link leads to where an operator wants the file to be.
  std::error_code unknown;
  std::optional<File> file =
      std::filesystem::is_symlink(path, unknown) ? std::nullopt : File::open_if_present(disk_, path);
  std::optional<Contents> source = file ? std::optional(Contents(std::move(*file))) : std::nullopt;
  if (!source || source->is_compressed()) {
    ++next_;
    return;
  }
  const std::uint64_t chunks = (source->size() + kChunkBytes - 1) / kChunkBytes;
  job_ = Job{.source = std::move(*source),
             .draft = File(disk_, draft_path(), Disk::Mode::create),
             .offsets = {sizeof(CompressedHeader) + (chunks + 1) * sizeof(std::uint64_t)}};
}

void Compressor::add_chunk() {
  std::vector<std::byte> chunk(kChunkBytes);
  chunk.resize(job_->source.read(job_->read_bytes, chunk));
  const std::vector<std::byte> packed = compress_chunk(chunk, job_->source.stored().path());
  job_->draft.write(job_->offsets.back(), packed);
  job_->offsets.push_back(job_->offsets.back() + packed.size());
  job_->read_bytes += chunk.size();
}

void Compressor::replace_file() {
  CompressedHeader header{
      .skipped_bytes = static_cast<std::uint32_t>(job_->offsets.front() - offsetof(CompressedHeader, magic)),
      .chunk_bytes = kChunkBytes,
      .content_bytes = job_->read_bytes};
  header.checksum = own_checksum(header);
  job_->draft.write(0, bytes_of(header));
  job_->draft.write(sizeof header, std::as_bytes(std::span(job_->offsets)));
  job_->draft.sync();
  // It may have been pruned between two runs.
  const std::string& path = job_->source.stored().path();
  check_io(exists(disk_, path) ? disk_.rename(draft_path(), path) : disk_.remove(draft_path()), "replace",
           path);
  sync_directory(disk_, directory_);
  job_.reset();
  ++next_;
}

}  // namespace allot::log
