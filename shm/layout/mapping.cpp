#include "shm/layout/mapping.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <string>

namespace allot::shm {
namespace {

struct Mappable {
  int fd;
  [[nodiscard]] boost::interprocess::mapping_handle_t get_mapping_handle() const {
    return boost::interprocess::ipcdetail::mapping_handle_from_file_handle(fd);
  }
};

bool is_locked(const Descriptor& file, off_t start, off_t length) {
  struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = start, .l_len = length};
  // An error is no proof of death.
  return fcntl(file.get(), F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

}  // namespace

Descriptor::~Descriptor() {
  if (fd_ >= 0) close(fd_);
}

Identity read_identity(const Descriptor& file) {
  Identity identity{};
  if (pread(file.get(), &identity, sizeof identity, 0) != sizeof identity || identity.magic != kMagic) {
    throw BadSegment("the segment's header is damaged");
  }
  if (identity.layout_version != kLayoutVersion) {
    throw BadSegment("the segment has layout version " + std::to_string(identity.layout_version) +
                     ", and this program was built for layout version " + std::to_string(kLayoutVersion));
  }
  struct stat status = {};
  if (fstat(file.get(), &status) != 0 ||
      static_cast<std::size_t>(status.st_size) != Segment::size_of(identity.geometry)) {
    throw BadSegment("the segment's size does not match its header");
  }
  return identity;
}

bool is_unlinked(const Descriptor& file) {
  struct stat status = {};
  return fstat(file.get(), &status) != 0 || status.st_nlink == 0;
}

Mapping::Mapping(const Descriptor& file, const Identity& identity)
    : region_(Mappable{file.get()}, boost::interprocess::read_write, 0, Segment::size_of(identity.geometry)),
      segment_(region_.get_address(), identity) {
  // A core dump would read, and so allocate, all that the tables have yet to grow into.
  madvise(region_.get_address(), region_.get_size(), MADV_DONTDUMP);
}

bool lock_session(const Descriptor& file, std::uint32_t session) {
  struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = session, .l_len = 1};
  return fcntl(file.get(), F_OFD_SETLK, &lock) == 0;
}

bool session_is_locked(const Descriptor& file, std::uint32_t session) { return is_locked(file, session, 1); }

bool any_session_is_locked(const Descriptor& file) { return is_locked(file, 0, 0); }

}  // namespace allot::shm
