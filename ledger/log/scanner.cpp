#include "ledger/log/scanner.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

namespace allot::log {
namespace {

constexpr std::size_t kReadAheadBytes = 16 << 10;

bool is_frame_kind(FrameKind kind) { return kind >= FrameKind::data && kind <= FrameKind::seal; }

// If the checksum holds once the version is put back, the version was damaged, not changed.
bool is_other_version(FileHeader header) {
  if (header.magic != kFileMagic || header.version == kFormatVersion) return false;
  header.version = kFormatVersion;
  return header.checksum != own_checksum(header);
}

}  // namespace

Scanner::Scanner(File file, std::uint64_t number) : file_(std::move(file)), number_(number) {
  read_header();
  if (header_is_intact_ && !has_header()) stop(fmt::format("its header is that of file {}", header_.number));
  if (has_header()) rewind();
}

std::optional<Scanner> Scanner::open_if_present(Disk& disk, const std::string& directory,
                                                std::uint64_t number) {
  auto file = File::open_if_present(disk, file_path(directory, number));
  if (!file) return std::nullopt;
  return Scanner(std::move(*file), number);
}

void Scanner::read_header() {
  const Bytes bytes = view(0, sizeof header_);
  if (bytes.size() < sizeof header_) {
    stop("the file ends within its header");
    return;
  }
  std::memcpy(&header_, bytes.data(), sizeof header_);
  if (is_other_version(header_)) throw UnsupportedVersion(path(), header_.version);
  header_is_intact_ = header_.magic == kFileMagic && header_.checksum == own_checksum(header_);
  if (header_is_intact_) return;
  stop(fmt::format("the file's header is damaged (it gives format version {}; this build reads version {})",
                   header_.version, kFormatVersion));
}

void Scanner::rewind() {
  offset_ = sizeof header_;
  last_checksum_ = header_.checksum;
}

// At least `bytes` bytes, unless the file ends first.
Bytes Scanner::view(std::uint64_t offset, std::size_t bytes) {
  if (offset < window_offset_ || offset + bytes > window_offset_ + window_bytes_) {
    const std::size_t wanted = std::max(bytes + sizeof(FrameHeader), kReadAheadBytes);
    if (window_.size() < wanted) window_.resize(wanted);
    window_offset_ = offset;
    window_bytes_ = 0;  // In case the read throws.
    window_bytes_ = file_.read(offset, std::span(window_).first(wanted));
  }
  return Bytes(window_).first(window_bytes_).subspan(offset - window_offset_);
}

// Forgets the bytes read ahead, so that trying again sees what a writer has put there since.
std::nullopt_t Scanner::stop(std::string_view problem) {
  problem_ = problem;
  window_bytes_ = 0;
  return std::nullopt;
}

std::optional<FrameHeader> Scanner::header_at(std::uint64_t offset, std::uint64_t ledger_id) {
  FrameHeader frame;
  const Bytes bytes = view(offset, sizeof frame);
  if (bytes.size() < sizeof frame) return std::nullopt;
  std::memcpy(&frame, bytes.data(), sizeof frame);
  if (frame.marker != kFrameMarker || !is_frame_kind(frame.kind)) return std::nullopt;
  if (frame.payload_bytes > kMaxPayloadBytes) return std::nullopt;
  if (frame.checksum != checksum_of(frame, {ledger_id, number_, offset})) return std::nullopt;
  return frame;
}

std::optional<FrameHeader> Scanner::peek() {
  const auto frame = header_at(offset_, header_.ledger_id);
  if (!frame) return stop("a frame's header is damaged or missing");
  if (frame->previous_checksum != last_checksum_) return stop("a frame does not follow the one before it");
  return frame;
}

std::optional<Frame> Scanner::take(const FrameHeader& frame) {
  const Bytes bytes = view(offset_ + sizeof frame, frame.payload_bytes);
  if (bytes.size() < frame.payload_bytes) return stop("the file ends within a frame");
  const Bytes payload = bytes.first(frame.payload_bytes);
  if (checksum_of(payload) != frame.payload_checksum) return stop("a frame's payload fails its checksum");
  const Frame taken{frame.kind, position(), position() + frame.frame_bytes(), frame.time_ms, payload,
                    path(),     offset_};
  offset_ += frame.frame_bytes();
  last_checksum_ = frame.checksum;
  return taken;
}

std::optional<Frame> Scanner::next() {
  const auto header = peek();
  return header ? take(*header) : std::nullopt;
}

bool Scanner::skip(const FrameHeader& frame) {
  if (view(offset_ + frame.frame_bytes() - 1, 1).empty()) {
    stop("the file ends within a frame");
    return false;
  }
  offset_ += frame.frame_bytes();
  last_checksum_ = frame.checksum;
  return true;
}

bool Scanner::jump(std::uint64_t offset) {
  const auto frame = offset < size() ? header_at(offset, header_.ledger_id) : std::nullopt;
  if (!frame) return false;
  offset_ = offset;
  last_checksum_ = frame->previous_checksum;
  return true;
}

bool Scanner::proves_synced(Position position, std::uint64_t ledger_id) {
  bool proven = false;
  for (std::uint64_t offset = offset_; !proven;) {
    const Bytes bytes = view(offset, sizeof(FrameHeader));
    if (bytes.size() < sizeof(FrameHeader)) break;
    const auto skipped = std::find(bytes.begin(), bytes.end(), std::byte{kFrameMarker[0]}) - bytes.begin();
    offset += skipped;
    if (skipped > 0) continue;
    const auto frame = header_at(offset, ledger_id);
    proven = frame && frame->synced > position;
    offset += frame ? frame->frame_bytes() : 1;
  }
  window_bytes_ = 0;
  return proven;
}

bool Scanner::has_whole_checkpoint() {
  if (!has_header()) return false;
  rewind();
  bool whole = number_ == kFirstFileNumber;
  while (!whole) {
    const auto frame = next();
    if (!frame) break;
    whole = frame->kind == FrameKind::checkpoint_last;
  }
  if (whole) rewind();
  return whole;
}

bool Scanner::follows(const Scanner& previous) const {
  return has_header() && number_ == previous.number_ + 1 && header_.ledger_id == previous.header_.ledger_id &&
         header_.first_position == previous.position() &&
         header_.previous_checksum == previous.last_checksum_;
}

// A sync never covers part of a checkpoint, so a mark past a file's first byte covers all of it.
std::uint64_t newest_settled_file(Disk& disk, const std::string& directory,
                                  const std::vector<std::uint64_t>& numbers) {
  for (std::size_t index = numbers.size() - 1; index > 0; --index) {
    auto file = Scanner::open_if_present(disk, directory, numbers[index]);
    if (!file || !file->has_header()) continue;
    if (file->proves_synced(file->header().first_position, file->header().ledger_id)) return numbers[index];
  }
  return numbers.front();
}

}  // namespace allot::log
