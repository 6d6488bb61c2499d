#pragma once

#include <memory>
#include <span>
#include <string_view>

struct z_stream_s;

namespace allot::text {

// Unpacks gzip a piece at a time, so that the caller can bound what it comes to. Members may follow one
// another, as after `cat a.gz b.gz`.
class Gunzip {
 public:
  static constexpr std::string_view kMagic = "\x1f\x8b";

  Gunzip();
  ~Gunzip();

  // Takes bytes off `packed`, and returns the part of `room` that it filled: nothing only once it needs more.
  // Throws BadInput.
  std::string_view unpack(std::string_view& packed, std::span<char> room);
  // When no more will come. Throws BadInput if the data is cut short.
  void finish() const;

 private:
  std::unique_ptr<z_stream_s> stream_;
  bool between_members_ = false;
};

}  // namespace allot::text
