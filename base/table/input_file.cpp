#include "base/table/input_file.hpp"

#include "base/text/bad_input.hpp"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <utility>

namespace allot::text {
namespace {

constexpr std::size_t kBlockBytes = 64 << 10;
constexpr int kMomentMs = 20;

}  // namespace

InputFile::InputFile(const std::string& path)
    : file_(path == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                        : open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
  if (file_ < 0) throw BadInput(std::string("cannot open: ") + std::strerror(errno));
  block_.resize(kBlockBytes);
}

InputFile::~InputFile() { close(file_); }

bool InputFile::fetch(std::size_t at_least) {
  std::size_t size = 0;
  while (size < at_least) {
    const ssize_t count = ::read(file_, &block_[size], block_.size() - size);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) throw BadInput(std::string("cannot read: ") + std::strerror(errno));
    if (count > 0) size += static_cast<std::size_t>(count);
  }
  unread_ = {block_.data(), size};
  return size != 0;
}

std::string_view InputFile::read() {
  if (!std::exchange(begun_, true)) {
    if (!fetch(Gunzip::kMagic.size())) return {};
    if (unread_.starts_with(Gunzip::kMagic)) {
      gunzip_.emplace();
      unpacked_.resize(kBlockBytes);
    }
  }
  if (!gunzip_) {
    if (unread_.empty()) fetch(1);
    return std::exchange(unread_, {});
  }
  do {
    const std::string_view bytes = gunzip_->unpack(unread_, unpacked_);
    if (!bytes.empty()) return bytes;
  } while (fetch(1));
  gunzip_->finish();
  return {};
}

bool InputFile::has_more_now() const {
  pollfd waiting{file_, POLLIN, 0};
  return !unread_.empty() || poll(&waiting, 1, kMomentMs) > 0;
}

}  // namespace allot::text
