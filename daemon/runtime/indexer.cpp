#include "daemon/runtime/indexer.hpp"

#include <spdlog/spdlog.h>

#include "daemon/clock/sleep.hpp"

namespace allot::core {
namespace {

constexpr std::chrono::milliseconds kIndexingSlice(10);
constexpr std::chrono::milliseconds kPauseWhenIndexed(500);
constexpr std::chrono::milliseconds kPauseAfterIndexingFails(60'000);
// While the ledger grows faster than this, the indexer takes a twentieth of a core and catches up later.
constexpr std::uint64_t kBusyBytesPerMs = 2000;
constexpr int kPausePerWorkWhenBusy = 19;

log::Position end_of_ledger(ledger::Index& index) {
  const log::Scanner newest = index.open(index.files().newest);
  return newest.header().first_position + newest.size();
}

}  // namespace

Indexer::Indexer(const std::string& ledger_dir, ledger::Keys keys)
    : index_(ledger_dir, std::move(keys)), thread_([this](const std::stop_token& stop) { run(stop); }) {}

void Indexer::run(const std::stop_token& stop) {
  using Clock = std::chrono::steady_clock;
  pthread_setname_np(pthread_self(), "allotd-index");
  std::string last_problem;
  for (Clock::duration pause{}; sleep_unless_stopped(stop, pause);) {
    try {
      const Clock::time_point began = Clock::now();
      const log::Position before = end_of_ledger(index_);
      const bool done = index_.catch_up(began + kIndexingSlice);
      const Clock::duration worked = Clock::now() - began;
      const auto worked_ms = static_cast<std::uint64_t>(worked / std::chrono::milliseconds(1));
      const bool busy = !done && end_of_ledger(index_) - before > worked_ms * kBusyBytesPerMs;
      pause = done ? kPauseWhenIndexed : busy ? worked * kPausePerWorkWhenBusy : worked / 10;
    } catch (const log::Pruned&) {
      pause = kPauseWhenIndexed;
    } catch (const std::exception& error) {
      if (std::exchange(last_problem, error.what()) != error.what())
        spdlog::warn("cannot index the ledger, so old ids may be slow to find: {}", error.what());
      pause = kPauseAfterIndexingFails;
    }
  }
}

}  // namespace allot::core
