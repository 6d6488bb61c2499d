#include "client/src/attachment.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <random>

#include "client/src/control.hpp"
#include "client/src/handover.hpp"
#include "client/src/remote.hpp"
#include "shm/layout/rendezvous.hpp"

namespace allot::detail {
namespace {

std::int64_t monotonic_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

std::shared_ptr<Attachment> attach_through_daemon(const ConnectOptions& options) {
  constexpr std::int64_t kCloseEnoughNs = 2'000'000;
  constexpr unsigned kReadings = 8;
  const std::chrono::seconds timeout(options.allow_stale ? 1 : 5);
  for (unsigned reading = 1;; ++reading) {
    std::vector<shm::Descriptor> files;
    const std::int64_t before_ns = monotonic_ns();
    const nlohmann::json reply = control::call(
        options.socket, {{"op", "attach"}, {"layout", shm::kLayoutVersion}, {"domain", options.domain}},
        timeout, &files);
    const std::int64_t after_ns = monotonic_ns();
    if (const Status status = status_named(reply["status"].get<std::string>()); status != Status::ok) {
      throw Error(status, reply.value("message", "allotd refused to attach"));
    }
    if (files.size() != 2)
      throw Error(Status::unavailable,
                  "allotd's segment did not arrive; this process may be out of descriptors");
    // A reading between our two means the same time namespace. Otherwise err on the side of running behind.
    const auto daemon_ns = reply.at("monotonic_ns").get<std::int64_t>();
    const bool same_clock = before_ns <= daemon_ns && daemon_ns <= after_ns;
    if (!same_clock && after_ns - before_ns > kCloseEnoughNs && reading < kReadings) continue;
    return std::make_shared<Attachment>(files[0], std::move(files[1]), same_clock ? 0 : daemon_ns - after_ns,
                                        reply.at("pid").get<std::uint32_t>());
  }
}

std::shared_ptr<Attachment> attach_through_link(const ConnectOptions& options) {
  const bool of_host = options.domain.empty() || options.domain == "host";
  const std::string link =
      shm::segment_link(of_host ? options.socket : options.socket + ".domains/" + options.domain);
  const shm::Descriptor to_map(open(link.c_str(), O_RDWR | O_CLOEXEC));
  shm::Descriptor to_lock(open(link.c_str(), O_RDWR | O_CLOEXEC));
  return to_map && to_lock ? std::make_shared<Attachment>(to_map, std::move(to_lock), 0, getpid()) : nullptr;
}

}  // namespace

std::shared_ptr<Attachment> Attachment::make(const ConnectOptions& options) try {
  try {
    return attach_through_daemon(options);
  } catch (const Error& error) {
    std::shared_ptr<Attachment> left =
        options.allow_stale && error.status() == Status::unavailable ? attach_through_link(options) : nullptr;
    if (!left) throw;
    return left;
  }
} catch (const Error&) {
  throw;
} catch (const std::exception& error) {
  throw Error(Status::unavailable, std::string("cannot map allotd's segment: ") + error.what());
}

// The lock has an open file of its own, because a mapping keeps its file open in a forked child too.
Attachment::Attachment(const shm::Descriptor& to_map, shm::Descriptor to_lock,
                       std::int64_t daemon_less_own_ns, std::uint32_t pid)
    : mapping_(to_map, shm::read_identity(to_map)),
      lock_(std::move(to_lock)),
      clock_{header().clock_offset_ns.load() + daemon_less_own_ns},
      holder_{std::random_device()() | 1, pid} {
  if (!shm::lock_session(lock_, holder_.session))
    throw Error(Status::unavailable, "cannot lock a session in allotd's segment");
}

void Attachment::make_way() {
  struct stat file = {};
  struct statfs room = {};
  if (fstat(lock_.get(), &file) != 0 || file.st_nlink != 0 || fstatfs(lock_.get(), &room) != 0) return;
  if (room.f_blocks == 0 ||
      static_cast<off_t>(room.f_bavail * room.f_bsize) >= file.st_blocks * S_BLKSIZE * 5 / 4)
    return;
  if (!is_given_up()) saved_ = std::make_shared<const Unwritten>(unwritten());
  fallocate(lock_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, sysconf(_SC_PAGESIZE), file.st_size);
}

bool Attachment::is_given_up() const {
  struct stat file = {};
  return fstat(lock_.get(), &file) != 0 ||
         static_cast<std::uint64_t>(file.st_blocks) * S_BLKSIZE < header().allocated_bytes.load();
}

Unwritten Attachment::unwritten() const {
  if (const std::shared_ptr<const Unwritten> saved = saved_) return *saved;
  // A daemon that retires a segment leaves entries unwritten only if they are damaged.
  if (header().retired.load() != 0 || is_given_up()) return {.is_whole = false};
  Unwritten found = read_unwritten(segment());
  if (!is_given_up()) return found;
  // Its memory went while it was read.
  const std::shared_ptr<const Unwritten> saved = saved_;
  return saved ? *saved : Unwritten{.is_whole = false};
}

bool Attachment::has_unwritten() const {
  if (header().sync_done.load() == UINT64_MAX) return false;
  if (is_given_up()) return true;
  const std::size_t used = std::min<std::size_t>(header().journals_used.load(), segment().journal_extent());
  return std::ranges::any_of(segment().journals.first(used), [](const shm::Journal& journal) {
    return journal.open.load() > journal.tail.load();
  });
}

}  // namespace allot::detail
