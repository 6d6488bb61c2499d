#include "base/table/gunzip.hpp"

#include "base/text/bad_input.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include <string>

namespace allot::text {

Gunzip::Gunzip() : stream_(std::make_unique<z_stream>()) {
  constexpr int kGzipOnly = 16;
  if (inflateInit2(stream_.get(), kGzipOnly + MAX_WBITS) != Z_OK) throw std::bad_alloc();
}

Gunzip::~Gunzip() { inflateEnd(stream_.get()); }

std::string_view Gunzip::unpack(std::string_view& packed, std::span<char> room) {
  z_stream& stream = *stream_;
  stream.next_in = reinterpret_cast<const Bytef*>(packed.data());
  stream.avail_in = static_cast<uInt>(packed.size());
  stream.next_out = reinterpret_cast<Bytef*>(room.data());
  stream.avail_out = static_cast<uInt>(room.size());
  while (stream.avail_out != 0 && !(between_members_ && stream.avail_in == 0)) {
    const int code = inflate(&stream, Z_NO_FLUSH);
    if (code == Z_BUF_ERROR) break;
    if (code != Z_OK && code != Z_STREAM_END)
      throw BadInput(std::string("the gzip data is damaged: ") + (stream.msg ? stream.msg : zError(code)));
    between_members_ = code == Z_STREAM_END;
    if (between_members_) inflateReset(&stream);
  }
  packed.remove_prefix(packed.size() - stream.avail_in);
  return {room.data(), room.size() - stream.avail_out};
}

void Gunzip::finish() const {
  if (!between_members_) throw BadInput("the gzip data is cut short");
}

}  // namespace allot::text
