#include "daemon/runtime/fault_guard.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <mutex>
#include <stdexcept>

#include "daemon/config/rules/domains.hpp"

namespace allot::core {

// `base` is stored last and cleared first, so the handler never pairs it with another range's size.
struct FaultGuard::Range {
  std::atomic<char*> base;
  std::atomic<std::size_t> bytes;
  std::atomic<std::size_t> shared_bytes;  // the rest has been replaced
};

namespace {

// Each domain has two segments while it moves to a new one.
std::array<FaultGuard::Range, 2 * (config::kMaxDomains + 1)> guarded;
std::mutex guarding;
const auto kPageBytes = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));

bool replace_with_zeros(FaultGuard::Range& range, const char* address) {
  char* const base = range.base;
  if (base == nullptr || address < base || address >= base + range.bytes || base != range.base) return false;
  const std::size_t page = static_cast<std::size_t>(address - base) / kPageBytes * kPageBytes;
  std::size_t end = range.shared_bytes;
  while (page < end && !range.shared_bytes.compare_exchange_weak(end, page)) {
  }
  // If another thread is replacing this page, the access faults again until it has.
  return page >= end || mmap(base + page, end - page, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED;
}

void on_bus_error(int, siginfo_t* fault, void*) {
  for (FaultGuard::Range& range : guarded) {
    if (fault->si_code == BUS_ADRERR && replace_with_zeros(range, static_cast<char*>(fault->si_addr))) return;
  }
  std::signal(SIGBUS, SIG_DFL);
  std::raise(SIGBUS);
}

FaultGuard::Range& guard_range(char* base, std::size_t bytes) {
  const std::scoped_lock lock(guarding);
  struct sigaction action = {};
  action.sa_sigaction = on_bus_error;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGBUS, &action, nullptr);
  for (FaultGuard::Range& range : guarded) {
    if (range.base != nullptr) continue;
    range.bytes = range.shared_bytes = bytes;
    range.base = base;
    return range;
  }
  throw std::logic_error("too many segments are mapped");
}

}  // namespace

FaultGuard::FaultGuard(void* base, std::size_t bytes)
    : range_(guard_range(static_cast<char*>(base), bytes)) {}

FaultGuard::~FaultGuard() { range_.base = nullptr; }

bool FaultGuard::tripped() const { return range_.shared_bytes != range_.bytes; }

}  // namespace allot::core
