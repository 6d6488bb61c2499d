#include "daemon/runtime/shortages.hpp"

#include <spdlog/spdlog.h>

namespace allot::core {
namespace {

constexpr std::uint64_t kLogShortageEveryMs = 60'000;
constexpr std::uint64_t kShortageLastsMs = 10'000;

}  // namespace

void Shortages::look(const engine::Context& context, const std::string& label) {
  const auto note = [&](Table& table, bool is_short) {
    if (!is_short) return;
    table.seen_ms = context.now.ms;
    if (context.now.ms < table.logged_ms + kLogShortageEveryMs) return;
    table.logged_ms = context.now.ms;
    spdlog::warn("{}there is no room for another {}, so a client that needs one gets table_full; raise {}",
                 label, table.what, table.setting);
  };
  const auto note_count = [&](Table& table, std::uint64_t count) {
    note(table, std::exchange(table.count, count) != count);
  };
  note_count(threads_, context.tally.thread_shortages);
  note_count(quotas_, context.tally.quota_shortages);
  note(holds_, context.segment.header->holds_full.peek() != 0);
  note(keys_, context.segment.header->keys_full.peek() != 0);
}

bool Shortages::refuses_any_quota(const engine::Context& context) const {
  return context.now.ms < threads_.seen_ms + kShortageLastsMs ||
         context.segment.header->holds_full.peek() != 0;
}

}  // namespace allot::core
