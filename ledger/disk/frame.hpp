#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

namespace allot::log {

using Bytes = std::span<const std::byte>;

// A byte offset into the whole log: a file's first position plus an offset into that file.
using Position = std::uint64_t;

inline constexpr std::uint32_t kFormatVersion = 1;
inline constexpr std::size_t kMaxPayloadBytes = std::size_t{16} << 20;

// Seals are the log's own: no visitor or reader is given one.
enum class FrameKind : std::uint8_t { data = 1, checkpoint_part = 2, checkpoint_last = 3, seal = 4 };

// `payload` and `file` last until the next frame is read.
struct Frame {
  FrameKind kind = FrameKind::data;
  Position position = 0;
  Position end = 0;  // What `Writer::append` returned. The next frame may begin later than this.
  std::int64_t time_ms = 0;
  Bytes payload;
  std::string_view file;  // The file's path.
  std::uint64_t offset = 0;
};

// History that was once on disk is damaged or missing.
class Corrupt : public std::runtime_error {
 public:
  Corrupt(std::string_view file, std::uint64_t offset, std::string_view reason);
  Corrupt(const Frame& frame, std::string_view reason) : Corrupt(frame.file, frame.offset, reason) {}

  const std::string& file() const { return file_; }
  std::uint64_t offset() const { return offset_; }

 private:
  std::string file_;
  std::uint64_t offset_;
};

// What was asked for lies in a file that retention has removed.
class Pruned : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class UnsupportedVersion : public std::runtime_error {
 public:
  UnsupportedVersion(std::string_view file, std::uint32_t found);
};

}  // namespace allot::log
