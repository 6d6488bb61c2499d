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

  // A gateway's call: it commits a hold that was made many calls ago.
  [[nodiscard]] bool run_gateway_call(std::uint64_t number) {
    const auto& [tokens, requests, calls] = tenants[number % tenants.size()];
    std::optional<Hold>& place = in_flight[number % in_flight.size()];
    if (place && !place->commit({number % 100, 1, 1})) return false;
    auto hold = client.reserve({{tokens, 100}, {requests, 1}, {calls, 1}});
    if (!hold || hold->limits().size() != 3) return false;
    place = *std::move(hold);
    return client.consume(requests, 1) && client.consume(requests, 1'000'000).error().retry_after;
  }

  // The first calls resolve the names, and the tables grow to what the rest will need.
  [[nodiscard]] bool warm_up(std::uint64_t round) {
    std::vector<Hold> room;
    while (room.size() < 8 * kRounds) room.push_back(client.reserve(leaf, 1).value());
    room.clear();
    for (std::uint64_t number = 0; number < tenants.size(); ++number) {
      if (!run_gateway_call(number)) return false;
    }
    return run_round(round) && client.sync();
  }

  [[nodiscard]] std::array<Quota, 3> tenant(const std::string& name) const {
    return {client.quota("tokens/" + name), client.quota("requests/" + name), client.quota("calls/" + name)};
  }

  Daemon daemon{R"(quota = [
    {name = "p", limit = "1G"}, {name = "p/t", limit = "1G"}, {name = "p/t/x", limit = "1G"},
    {name = "other", limit = 1000},
    {name = "tokens", limit = "1G", window = "3650d"}, {name = "tokens/*", limit = "1G", window = "3650d"},
    {name = "requests/*", rate = "1/d", burst = "1M"}, {name = "calls/*", kind = "concurrency", limit = 100},
  ])"};
  const Client client = connect_to(daemon);
  const Quota leaf = client.quota("p/t/x");
  const Quota other = client.quota("other");
  const std::array<std::array<Quota, 3>, 3> tenants{tenant("a"), tenant("b"), tenant("c")};
  std::array<std::optional<Hold>, 100> in_flight;
};

TEST_F(HotPath, MakesNoSystemCall) {
  const auto confined = [&](std::uint64_t first_round, const std::function<bool()>& work) {
    return Child([&] {
             const rlimit no_core{};
             setrlimit(RLIMIT_CORE, &no_core);
             ASSERT_TRUE(warm_up(first_round));
             allow_only_exit();
             _exit(work() ? 0 : 1);
           })
        .wait();
  };
  EXPECT_EQ(confined(0,
                     [&] {
                       for (std::uint64_t round = 1; round < kRounds; ++round) {
                         if (!run_round(round) || !run_gateway_call(round)) return false;
                       }
                       return true;
                     }),
            0);
  EXPECT_TRUE(settles_at(daemon, "p", {kRounds * 5, 0}));
  EXPECT_EQ(confined(kRounds, [&] { return client.free(leaf, 1).has_value(); }), 128 + SIGSYS)
      << "the filter is not on";
}

TEST_F(HotPath, AllocatesNothing) {
  ASSERT_TRUE(warm_up(0));
  const std::uint64_t before = allocations;
  std::uint64_t rounds = 1;
  while (rounds < kRounds && run_round(rounds) && run_gateway_call(rounds)) ++rounds;
  EXPECT_EQ(allocations - before, 0);
  EXPECT_EQ(rounds, kRounds);
  const std::uint64_t before_naming = allocations;
  std::ignore = client.quota("p");
  EXPECT_GT(allocations, before_naming) << "liballot's allocations are not being counted";
}

}  // namespace
}  // namespace allot::harness
