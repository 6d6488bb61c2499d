#include "tests/system/library/sandbox.hpp"

#include <sys/resource.h>

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool kSanitizerOwnsTheHeap = true;
constexpr std::uint64_t allocations = 0;
#else
constexpr bool kSanitizerOwnsTheHeap = false;
thread_local std::uint64_t allocations = 0;

// These stand in for the C library's in the whole process, so they see liballot's calls and `new` too.
#pragma GCC visibility push(default)
extern "C" {
void* __libc_malloc(std::size_t);
void* __libc_calloc(std::size_t, std::size_t);
void* __libc_realloc(void*, std::size_t);
void* __libc_memalign(std::size_t, std::size_t);
void* malloc(std::size_t size) noexcept { return ++allocations, __libc_malloc(size); }
void* calloc(std::size_t count, std::size_t size) noexcept {
  return ++allocations, __libc_calloc(count, size);
}
void* realloc(void* old, std::size_t size) noexcept { return ++allocations, __libc_realloc(old, size); }
void* aligned_alloc(std::size_t to, std::size_t size) noexcept {
  return ++allocations, __libc_memalign(to, size);
}
}
#pragma GCC visibility pop
#endif

namespace allot::harness {
namespace {

class HotPath : public testing::Test {
 protected:
  // Enough to cross many journal pages and blocks of slots, and too few to have to wait for the daemon.
  static constexpr std::uint64_t kRounds = 3000;

  void SetUp() override {
    if (kSanitizerOwnsTheHeap) GTEST_SKIP() << "a sanitizer makes its own allocations and system calls";
  }

  // Every operation that is promised to stay in shared memory, granted and refused.
  [[nodiscard]] bool run_round(std::uint64_t number) const {
    const std::string_view key(reinterpret_cast<const char*>(&number), sizeof number);
    auto keyed = client.reserve(leaf, 9, {.key = key});
    auto several = client.reserve({{leaf, 2}, {other, 1}});
    return keyed && several && client.reserve(leaf, 9, {.key = key})->replayed() && keyed->extend(1min) &&
           keyed->commit(4) && keyed->commit(4) && client.reserve(leaf, 1) && client.consume(leaf, 1) &&
           client.reserve(other, 1000).status() == Status::exhausted && several->release() &&
           client.query(leaf) && client.find(leaf, key);
  }

  Daemon daemon{kThreeLevels};
  const Client client = connect_to(daemon);
  const Quota leaf = client.quota("p/t/x");
  const Quota other = client.quota("other");
};

TEST_F(HotPath, MakesNoSystemCall) {
  const auto confined = [&](const std::function<bool()>& work) {
    return Child([&] {
             const rlimit no_core{};
             setrlimit(RLIMIT_CORE, &no_core);
             ASSERT_TRUE(run_round(0) || client.sync());
             allow_only_exit();
             _exit(work() ? 0 : 1);
           })
        .wait();
  };
  EXPECT_EQ(confined([&] {
              for (std::uint64_t round = 1; round < kRounds; ++round) {
                if (!run_round(round)) return false;
              }
              return true;
            }),
            0);
  EXPECT_TRUE(settles_at(daemon, "p", {kRounds * 5, 0}));
  EXPECT_EQ(confined([&] { return client.free(leaf, 1).has_value(); }), 128 + SIGSYS)
      << "the filter is not on";
}

TEST_F(HotPath, AllocatesNothing) {
  ASSERT_TRUE(run_round(0));
  const std::uint64_t before = allocations;
  std::uint64_t rounds = 1;
  while (rounds < kRounds && run_round(rounds)) ++rounds;
  EXPECT_EQ(allocations - before, 0);
  EXPECT_EQ(rounds, kRounds);
  const std::uint64_t before_naming = allocations;
  std::ignore = client.quota("p");
  EXPECT_GT(allocations, before_naming) << "liballot's allocations are not being counted";
}

}  // namespace
}  // namespace allot::harness
