#include <liburing.h>

#include <algorithm>
#include <system_error>

#include "ledger/disk/posix_disk.hpp"

namespace allot::log {
namespace {

constexpr unsigned kRingEntries = 16;  // A writer has at most three operations in flight.
constexpr std::size_t kMaxWriteBytes = 1 << 30;
constexpr Disk::Ticket kUnwanted = 0;

[[noreturn]] void throw_refusal(const std::string& call, int result) {
  std::string hint;
  if (result == -EPERM) hint = " (by a seccomp profile, such as Docker's, or kernel.io_uring_disabled)";
  if (result == -ENOMEM) hint = " (the locked-memory limit, ulimit -l, may be too low)";
  throw std::system_error(-result, std::generic_category(), call + " was refused" + hint);
}

class UringDisk final : public PosixDisk {
 public:
  UringDisk() {
    if (const int result = io_uring_queue_init(kRingEntries, &ring_, 0); result < 0) {
      throw_refusal("io_uring_setup", result);
    }
  }
  UringDisk(const UringDisk&) = delete;
  ~UringDisk() override { io_uring_queue_exit(&ring_); }

  std::string_view name() const override { return "io_uring"; }

  Ticket start_write(Handle file, std::uint64_t offset, Bytes bytes) override {
    make_room(1);
    return submitted(queue_write(file, offset, bytes, 0));
  }

  Ticket start_sync(Handle file) override {
    make_room(1);
    return submitted(queue_sync(io_uring_get_sqe(&ring_), file));
  }

  std::pair<Ticket, Ticket> start_write_and_sync(Handle file, std::uint64_t offset, Bytes bytes) override {
    make_room(2);
    const Ticket write = queue_write(file, offset, bytes, IOSQE_IO_LINK);
    io_uring_sqe* const entry = io_uring_get_sqe(&ring_);
    const Ticket sync = submitted(queue_sync(entry, file));
    // A link does not reach from one submission to the next, so a sync that is left could overtake its write.
    if (io_uring_sq_ready(&ring_) > 0) {
      io_uring_prep_nop(entry);
      io_uring_sqe_set_data64(entry, kUnwanted);
      complete(sync, -ECANCELED);
    }
    return {write, sync};
  }

  // Linux has had the ring since 5.1, but IORING_OP_WRITE, like the list of operations, only since 5.6. And a
  // sandbox can allow the setup and still refuse all work.
  void probe() {
    const std::unique_ptr<io_uring_probe, decltype(&io_uring_free_probe)> known(
        io_uring_get_probe_ring(&ring_), io_uring_free_probe);
    if (!known || io_uring_opcode_supported(known.get(), IORING_OP_WRITE) == 0 ||
        io_uring_opcode_supported(known.get(), IORING_OP_FSYNC) == 0) {
      throw std::system_error(
          EOPNOTSUPP, std::generic_category(),
          "io_uring does not list the operations write and fsync (they need Linux 5.6, and "
          "io_uring_register)");
    }
    io_uring_sqe* entry = io_uring_get_sqe(&ring_);
    io_uring_prep_nop(entry);
    wait(submitted(ticket_for(entry)));
  }

 private:
  void make_room(unsigned entries) {
    while (io_uring_sq_space_left(&ring_) < entries) collect(false);
  }

  Ticket queue_write(Handle file, std::uint64_t offset, Bytes bytes, unsigned flags) {
    io_uring_sqe* entry = io_uring_get_sqe(&ring_);
    io_uring_prep_write(entry, file, bytes.data(), std::min(bytes.size(), kMaxWriteBytes), offset);
    io_uring_sqe_set_flags(entry, flags);
    return ticket_for(entry);
  }

  Ticket queue_sync(io_uring_sqe* entry, Handle file) {
    io_uring_prep_fsync(entry, file, IORING_FSYNC_DATASYNC);
    return ticket_for(entry);
  }

  Ticket ticket_for(io_uring_sqe* entry) {
    const Ticket ticket = new_ticket();
    io_uring_sqe_set_data64(entry, ticket);
    return ticket;
  }

  Ticket submitted(Ticket ticket) {
    submit(0);
    return ticket;
  }

  // An entry that the kernel cannot take now stays in the ring, and the next `collect` offers it again.
  void submit(unsigned completions_awaited) {
    const int result = io_uring_submit_and_wait(&ring_, completions_awaited);
    if (result >= 0 || result == -EINTR || result == -EAGAIN || result == -EBUSY) return;
    throw_refusal("io_uring_enter", result);
  }

  void collect(bool block) override {
    if (block || io_uring_sq_ready(&ring_) > 0) submit(block ? 1 : 0);
    for (io_uring_cqe* done = nullptr; io_uring_peek_cqe(&ring_, &done) == 0;
         io_uring_cqe_seen(&ring_, done)) {
      if (const Ticket ticket = io_uring_cqe_get_data64(done); ticket != kUnwanted)
        complete(ticket, done->res);
    }
  }

  void collect_within(std::chrono::microseconds timeout) override {
    __kernel_timespec span{timeout.count() / 1'000'000, timeout.count() % 1'000'000 * 1000};
    io_uring_cqe* done = nullptr;
    // A write may have a seal that somebody awaits, so its linked sync must not hold this up.
    io_uring_wait_cqe_timeout(&ring_, &done, &span);
    collect(false);
  }

  io_uring ring_{};
};

}  // namespace

std::unique_ptr<Disk> make_uring_disk() {
  auto disk = std::make_unique<UringDisk>();
  disk->probe();
  return disk;
}

}  // namespace allot::log
