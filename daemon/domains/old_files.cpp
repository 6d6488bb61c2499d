#include "daemon/domains/old_files.hpp"

#include <spdlog/spdlog.h>

#include "daemon/metering_link/core_link.hpp"
#include "ledger/log/reader.hpp"
#include "ledger/upkeep/prune.hpp"

namespace allot::domains {
namespace {

// A twentieth of a core, which keeps up with about a million calls a second.
constexpr std::chrono::milliseconds kCompressingSlice(50);
constexpr std::chrono::minutes kPauseAfterCompressingFails(1);

}  // namespace

void OldFiles::tend() {
  if (core_.is_down()) return;
  const config::LedgerSettings settings = core_.config()->ledger;
  if (settings.compress) compress();
  if (settings.keep_for || settings.keep_bytes) prune(settings);
}

void OldFiles::prune(const config::LedgerSettings& settings) {
  using Bounds = std::tuple<std::uint64_t, std::uint64_t, log::Position>;
  auto [now_ms, last_key_ms, keep_from] = core_.call<Bounds>([](engine::Engine& engine, const auto& done) {
    const std::uint64_t pin = engine.context.ledger_state.cursor(server::kRetentionPin);
    done({engine.context.now.ms, engine.context.ledger_state.last_key_ms(), pin == 0 ? UINT64_MAX : pin});
  });
  // A new segment reads the keys that are still remembered from the events that have them.
  const std::int64_t keys_since_ms =
      static_cast<std::int64_t>(now_ms) - core_.config()->keys.retention.count();
  if (last_key_ms != 0 && static_cast<std::int64_t>(last_key_ms) >= keys_since_ms) {
    log::Reader reader(core_.ledger_dir());
    reader.seek_time(keys_since_ms);
    keep_from = std::min(keep_from, reader.position());
  }
  const log::Retention retention{settings.keep_for, settings.keep_bytes, settings.archive.value_or(""),
                                 keep_from};
  for (const std::string& file :
       log::prune(core_.ledger_dir(), retention, static_cast<std::int64_t>(now_ms)).files) {
    spdlog::info("{} {}", settings.archive ? "archived" : "removed", file);
  }
}

void OldFiles::compress() {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point began = Clock::now();
  if (began < compress_from_) return;
  try {
    compressor_.run([&] { return Clock::now() < began + kCompressingSlice; });
  } catch (const std::exception& error) {
    spdlog::warn("cannot compress the ledger's old files: {}", error.what());
    compress_from_ = began + kPauseAfterCompressingFails;
  }
}

}  // namespace allot::domains
