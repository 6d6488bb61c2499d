#include "daemon/runtime/segment_file.hpp"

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

std::uint64_t free_beside(const shm::Descriptor& file) {
  const struct statfs status = file_system_of(file);
  return status.f_blocks == 0 ? UINT64_MAX / 2
                              : status.f_bavail * status.f_bsize;  // a tmpfs may have no limit
}

std::uint64_t allocated_to(const shm::Descriptor& file) {
  struct stat status = {};
  fstat(file.get(), &status);
  return status.st_blocks * S_BLKSIZE;
}

// Near enough for a segment with next to nothing in it.
std::uint64_t first_bytes(const shm::Geometry& geometry) {
  constexpr std::uint64_t kForTables = 3 << 20;
  return shm::Segment(nullptr, {.geometry = geometry}).bytes_at({}) + kForTables;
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
  auto kept = std::make_unique<SegmentFile>(std::move(file), identity);
  const shm::Segment& segment = kept->segment();
  if (kept->allocated_bytes_ < std::max<std::uint64_t>(segment.header->allocated_bytes.load(),
                                                       segment.bytes_at(segment.published_extents())))
    throw shm::BadSegment("its file has holes");
  return kept;
}

SegmentFile::SegmentFile(shm::Descriptor file, const shm::Identity& identity)
    : file_(std::move(file)),
      mapping_(file_, identity),
      guard_(segment().header, shm::Segment::size_of(identity.geometry)),
      allocated_bytes_(allocated_to(file_)) {}

bool SegmentFile::allocate(std::span<const std::span<std::byte>> parts) {
  const std::uint64_t before = allocated_to(file_);
  const bool has_room = std::ranges::all_of(parts, [this](std::span<std::byte> part) {
    const off_t offset = part.data() - reinterpret_cast<std::byte*>(segment().header);
    return part.empty() ||
           TEMP_FAILURE_RETRY(fallocate(file_.get(), FALLOC_FL_KEEP_SIZE, offset, std::ssize(part))) == 0;
  });
  // The difference, so that what a client has done to the file still shows.
  allocated_bytes_ += engine::saturating_sub(allocated_to(file_), before);
  return has_room;
}

std::uint64_t SegmentFile::free_bytes() const { return free_beside(file_); }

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
  if (const std::uint64_t bytes = first_bytes(identity.geometry); bytes > free_beside(file))
    throw refuse(engine::NoRoom(bytes, free_beside(file)).what());
  if (ftruncate(file.get(), static_cast<off_t>(shm::Segment::size_of(identity.geometry))) != 0)
    throw refuse("cannot set its length: " + std::generic_category().message(errno));
  return std::make_unique<SegmentFile>(std::move(file), identity);
}

void SegmentFile::discard(const std::filesystem::path& path, const shm::Geometry& next) {
  const shm::Descriptor file(::open(path.c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW));
  if (file && unlink(path.c_str()) == 0) shrink(file, next);
}

void SegmentFile::shrink(const shm::Descriptor& file, const shm::Geometry& next) {
  if (std::max(first_bytes(next), allocated_to(file) * 5 / 4) <= free_beside(file)) return;
  // Idle clients keep the file alive. They need only its header, which sends them to the next one, and the
  // journals, which tell them whether anything was lost.
  std::uint32_t journals = 0;
  if (pread(file.get(), &journals, sizeof journals, offsetof(shm::Header, journals_used)) < 0) return;
  const auto kept =
      static_cast<off_t>(sizeof(shm::Header) + std::min<std::size_t>(journals, 4096) * sizeof(shm::Journal));
  fallocate(file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, kept, lseek(file.get(), 0, SEEK_END));
}

shm::Descriptor SegmentFile::reopen() const {
  return shm::Descriptor(::open(fmt::format("/proc/self/fd/{}", file_.get()).c_str(), O_RDWR | O_CLOEXEC));
}

std::optional<std::string> SegmentFile::harm() const {
  constexpr std::uint64_t kHugePage = 2 << 20;
  const auto bytes = static_cast<off_t>(shm::Segment::size_of(segment().identity.geometry));
  struct stat status = {};
  if (fstat(file_.get(), &status) != 0) return std::nullopt;
  const std::uint64_t allocated = status.st_blocks * S_BLKSIZE;
  if (guard_.tripped() || status.st_size < bytes) return "its file was cut short";
  if (status.st_size > bytes || allocated > allocated_bytes_ + kHugePage) return "its file was enlarged";
  if (allocated < allocated_bytes_) return "its file has holes";
  if (segment().header->identity != segment().identity) return "its header was overwritten";
  return std::nullopt;
}

void SegmentFile::restore_length() const {
  std::ignore =
      ftruncate(file_.get(), static_cast<off_t>(shm::Segment::size_of(segment().identity.geometry)));
}

std::optional<std::string> SegmentFile::lack_of_room(const shm::Geometry& next) const {
  const std::uint64_t free = free_bytes() + allocated_bytes_;
  const std::uint64_t tables = segment().bytes_at(segment().published_extents()) - segment().bytes_at({});
  const std::uint64_t bytes = first_bytes(next) + tables;
  return bytes <= free ? std::nullopt : std::optional<std::string>(engine::NoRoom(bytes, free).what());
}

}  // namespace allot::core
