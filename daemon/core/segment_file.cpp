#include "daemon/core/segment_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <system_error>

namespace allot::core {
namespace {

struct statfs file_system_of(const shm::Descriptor& file) {
  struct statfs status = {};
  fstatfs(file.get(), &status);
  return status;
}

std::uint64_t free_bytes(const shm::Descriptor& file) {
  const struct statfs status = file_system_of(file);
  return status.f_blocks == 0 ? UINT64_MAX / 2
                              : status.f_bavail * status.f_bsize;  // a tmpfs may have no limit
}

std::string does_not_fit(std::size_t bytes, std::uint64_t free) {
  return fmt::format(
      "the segment needs {} bytes ({} MiB) and {} MiB are free; enlarge that file system (docker: "
      "--shm-size), "
      "or lower the sizes in [segment] and [keys]",
      bytes, (bytes >> 20) + 1, free >> 20);
}

shm::Descriptor open_own(const std::filesystem::path& path) {
  shm::Descriptor file(::open(path.c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW));
  struct stat status = {};
  if (file && (fstat(file.get(), &status) != 0 || status.st_uid != geteuid()))
    throw shm::BadSegment("it belongs to another user");
  return file;
}

}  // namespace

std::filesystem::path SegmentFile::path_for(const std::filesystem::path& folder,
                                            const std::filesystem::path& data_dir) {
  const shm::Digest digest = shm::Hasher({geteuid(), 0}).name(std::filesystem::canonical(data_dir).native());
  return folder / fmt::format("allot-{:016x}", digest.low);
}

std::unique_ptr<SegmentFile> SegmentFile::open(const std::filesystem::path& path) {
  shm::Descriptor file = open_own(path);
  if (!file) return nullptr;
  const shm::Identity identity = shm::read_identity(file);
  return std::make_unique<SegmentFile>(std::move(file), identity);
}

std::unique_ptr<SegmentFile> SegmentFile::create(const std::filesystem::path& path,
                                                 const shm::Identity& identity) {
  shm::Descriptor file(::open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file)
    throw std::system_error(errno, std::generic_category(), fmt::format("cannot create {}", path.native()));
  const auto refuse = [&](const std::string& why) {
    unlink(path.c_str());
    return std::runtime_error(fmt::format("{}: {}", path.native(), why));
  };
  // On a disk, a power loss would leave some of its pages and not others.
  if (file_system_of(file).f_type != TMPFS_MAGIC) throw refuse("`directory` in [segment] must be on a tmpfs");
  const std::size_t bytes = shm::Segment::size_of(identity.geometry);
  const std::uint64_t free = free_bytes(file);
  if (bytes > free || TEMP_FAILURE_RETRY(fallocate(file.get(), 0, 0, static_cast<off_t>(bytes))) != 0)
    throw refuse(does_not_fit(bytes, free));
  return std::make_unique<SegmentFile>(std::move(file), identity);
}

void SegmentFile::discard(const std::filesystem::path& path, const shm::Geometry& next) {
  const shm::Descriptor file(::open(path.c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW));
  if (file && unlink(path.c_str()) == 0) shrink(file, next);
}

void SegmentFile::shrink(const shm::Descriptor& file, const shm::Geometry& next) {
  if (shm::Segment::size_of(next) <= free_bytes(file)) return;
  // Idle clients keep the file alive. They need only its header, which sends them to the next one, and the
  // lanes, which tell them whether anything was lost.
  std::uint32_t lanes = 0;
  if (pread(file.get(), &lanes, sizeof lanes, offsetof(shm::Header, lanes_used)) < 0) return;
  const auto kept =
      static_cast<off_t>(sizeof(shm::Header) + std::min<std::size_t>(lanes, 4096) * sizeof(shm::Lane));
  fallocate(file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, kept, lseek(file.get(), 0, SEEK_END));
}

shm::Descriptor SegmentFile::reopen() const {
  return shm::Descriptor(::open(fmt::format("/proc/self/fd/{}", file_.get()).c_str(), O_RDWR | O_CLOEXEC));
}

std::optional<std::string> SegmentFile::harm() const {
  constexpr off_t kHugePage = 2 << 20;
  const auto bytes = static_cast<off_t>(shm::Segment::size_of(segment().identity.geometry));
  struct stat status = {};
  if (fstat(file_.get(), &status) != 0) return std::nullopt;
  const off_t allocated = status.st_blocks * S_BLKSIZE;
  if (guard_.tripped() || status.st_size < bytes) return "its file was cut short";
  if (status.st_size > bytes || allocated > bytes + kHugePage) return "its file was enlarged";
  if (allocated < bytes) return "its file has holes";
  if (segment().header->identity != segment().identity) return "its header was overwritten";
  return std::nullopt;
}

void SegmentFile::restore_length() const {
  std::ignore =
      ftruncate(file_.get(), static_cast<off_t>(shm::Segment::size_of(segment().identity.geometry)));
}

std::optional<std::string> SegmentFile::lack_of_room(const shm::Geometry& next) const {
  const std::uint64_t free = free_bytes(file_) + shm::Segment::size_of(segment().identity.geometry);
  const std::size_t bytes = shm::Segment::size_of(next);
  return bytes + (1 << 20) <= free ? std::nullopt : std::optional(does_not_fit(bytes, free));
}

}  // namespace allot::core
