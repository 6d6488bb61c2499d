// Preloaded into the daemon, it adds to the wall clock the seconds that the file $ALLOT_SOAK_OFFSET holds.
// libfaketime would open a file at each reading of any clock, and so hide a drift in latency.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <ctime>

namespace {

const std::atomic<std::int64_t>& map_offset() {
  const char* const path = std::getenv("ALLOT_SOAK_OFFSET");  // NOLINT(concurrency-mt-unsafe)
  const int file = path != nullptr ? open(path, O_RDONLY | O_CLOEXEC) : -1;
  void* const memory = mmap(nullptr, sizeof(std::int64_t), PROT_READ, MAP_SHARED, file, 0);
  if (memory == MAP_FAILED) std::abort();
  close(file);
  return *static_cast<const std::atomic<std::int64_t>*>(memory);
}

}  // namespace

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" [[gnu::visibility("default")]] int clock_gettime(clockid_t clock, timespec* time) noexcept {
  static const auto real = reinterpret_cast<int (*)(clockid_t, timespec*)>(dlsym(RTLD_NEXT, "clock_gettime"));
  static const std::atomic<std::int64_t>& offset = map_offset();
  const int result = real(clock, time);
  if (result == 0 && clock == CLOCK_REALTIME) time->tv_sec += offset.load();
  return result;
}
