// What lies below the client library, in place of client/{attachment,control,handover,process_state,
// remote}.cpp, shm/layout/mapping.cpp and three calls of the C library.
#include <sys/syscall.h>
#include <unistd.h>

#include "client/src/control.hpp"
#include "client/src/handover.hpp"
#include "client/src/remote.hpp"
#include "shm/ops/signals.hpp"
#include "tests/sim/world.hpp"

namespace allot {
namespace {

sim::World& world() { return sim::Client::current()->world; }
sim::Process& process() { return *sim::Client::current()->process; }

}  // namespace

shm::Descriptor::~Descriptor() {
  if (fd_ >= 0 && sim::Client::current() != nullptr) world().machine.close_session(process().sessions[fd_]);
}

shm::Mapping::Mapping(const Descriptor& file, const Identity& /*identity*/)
    : segment_(process().files[file.get()]->segment) {}

bool shm::is_unlinked(const Descriptor& file) { return process().files[file.get()] != world().machine.file; }

// A sleep may always end early.
void shm::futex_wait(const void* /*word*/, std::uint32_t /*expected*/,
                     std::chrono::microseconds /*timeout*/) {
  world().nap();
}

std::string control::socket_path(const std::string& socket) { return socket; }
std::string control::domain_name(const std::string& domain) { return domain; }

namespace detail {

ProcessState& ProcessState::get() { return process().state; }
ThreadLocals& ThreadLocals::get() { return process().thread; }

std::shared_ptr<Attachment> Attachment::make(const ConnectOptions& /*options*/) {
  sim::Machine& machine = world().machine;
  if (machine.served == nullptr) throw Error(Status::unavailable, "no daemon");
  const auto open_file = [&](std::uint32_t session) {
    process().files.push_back(machine.served);
    process().sessions.push_back(session);
    return shm::Descriptor(static_cast<int>(process().files.size() - 1));
  };
  const sim::Unseen unseen;
  const shm::Descriptor to_map = open_file(0);
  return std::make_shared<Attachment>(to_map, open_file(machine.open_session()), 0, 1);
}

Attachment::Attachment(const shm::Descriptor& to_map, shm::Descriptor to_lock,
                       std::int64_t daemon_less_own_ns, std::uint32_t pid)
    : mapping_(to_map, {}),
      lock_(std::move(to_lock)),
      clock_{header().clock_offset_ns.load() + daemon_less_own_ns},
      holder_{process().sessions[lock_.get()], pid} {}

void Attachment::make_way() {}

// A segment is lost only with the power or to a vandal, and no client outlives either.
bool Attachment::has_unwritten() const { return false; }
Unwritten Attachment::unwritten() const { return {}; }
Handover hand_over(const ConnectOptions& /*options*/, std::uint64_t /*segment_id*/,
                   const std::function<Unwritten()>& /*unwritten*/) noexcept {
  return Handover::not_lost;
}
void Connection::start_watcher() noexcept {}

// The oracle stands in for the daemon's search of its ledger, and a late charge is not waited for.
RemoteOutcome ask_outcome(const ConnectOptions& /*options*/, const shm::HoldId& id,
                          std::optional<std::span<const std::uint64_t>> late_commit) noexcept {
  if (world().machine.served == nullptr) return {Status::unavailable};
  sim::Hold* const hold = world().oracle.find(id);
  if (hold == nullptr) return {Status::unknown_reservation};
  world().oracle.mark("asked the ledger");
  if (late_commit && hold->state == shm::SlotState::expired)
    world().daemon.charge_late(*hold, late_commit->empty() ? hold->amounts[0] : late_commit->front());
  return {.status = Status::ok,
          .state = public_state(hold->state),
          .held = hold->amounts,
          .used = hold->state == shm::SlotState::committed ? hold->used : std::vector<std::uint64_t>()};
}

// A scenario commits only the meters that it has reserved.
RemoteOutcome ask_to_commit_usage(const ConnectOptions& options, const shm::HoldId& id,
                                  std::span<const Quantity> usage,
                                  std::span<const std::uint64_t> /*others*/) noexcept {
  RemoteOutcome outcome = ask_outcome(options, id, std::nullopt);
  outcome.asked = {sim::cost_of(usage[0].amount), usage[0].amount};
  return outcome;
}

// A scenario's frees go straight to the daemon.
Result<Balance> ask_to_free(const ConnectOptions& /*options*/, std::string_view /*quota*/,
                            std::uint64_t /*amount*/, std::string_view /*key*/) noexcept {
  return Status::unavailable;
}

}  // namespace detail
}  // namespace allot

// These replace the C library's for the whole program, so outside a simulated client they go to the kernel.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

int clock_gettime(clockid_t clock, timespec* time) noexcept {
  if (allot::sim::Client::current() == nullptr)
    return static_cast<int>(syscall(SYS_clock_gettime, clock, time));
  std::int64_t ns = allot::world().machine.monotonic_ns();
  if (clock == CLOCK_MONOTONIC_COARSE) ns -= ns % (allot::sim::kCoarseTickMs * 1'000'000);
  *time = {.tv_sec = ns / 1'000'000'000, .tv_nsec = ns % 1'000'000'000};
  return 0;
}

int nanosleep(const timespec* span, timespec* left) {
  if (allot::sim::Client::current() == nullptr) return static_cast<int>(syscall(SYS_nanosleep, span, left));
  allot::world().nap();
  return 0;
}

// A thread may be on another processor at each attempt.
int sched_getcpu() noexcept {
  return allot::sim::Client::current() == nullptr ? 0 : static_cast<int>(allot::world().machine.below(3));
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
