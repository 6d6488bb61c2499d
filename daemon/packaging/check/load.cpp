// Spends until the file in its argument exists, and keeps one hold throughout. Prints what it committed, and
// the longest that it waited for a daemon. Any other trouble ends it with 1.
#include <allot/allot.hpp>

#include <filesystem>
#include <iostream>
#include <thread>

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

int main(int /*argc*/, char** argv) {
  const auto client = allot::Client::connect();
  const auto tokens = client.quota("tokens/acme");
  Clock::duration longest_wait{};
  const auto patiently = [&](const auto& attempt) {
    for (const auto start = Clock::now();; std::this_thread::sleep_for(1ms)) {
      auto result = attempt();
      longest_wait = std::max(longest_wait, Clock::now() - start);
      if (result) return result;
      if (result.status() == allot::Status::unavailable || result.status() == allot::Status::busy) continue;
      std::cerr << "refused: " << result.status() << "\n";
      std::exit(1);
    }
  };

  auto standing = patiently([&] { return client.reserve(tokens, 1000, {.ttl = 1h}); });
  std::uint64_t committed = 0;
  for (; !std::filesystem::exists(argv[1]); committed += 3) {
    auto hold = patiently([&] { return client.reserve(tokens, 5); });
    (void)patiently([&] { return hold->commit(3); });
    std::this_thread::sleep_for(20us);
  }
  (void)patiently([&] { return standing->commit(1000); });
  std::cout << committed + 1000 << " " << longest_wait / 1ms << "\n";
  return client.sync() ? 0 : 1;
}
