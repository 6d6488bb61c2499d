#include "client/src/handle.hpp"

#include "shm/ops/quota_index.hpp"

namespace allot::detail {

Handle::Handle(std::string_view text, Of kind)
    : name(text),
      is_well_formed(!text.empty() && text.size() <= shm::kMaxNameBytes &&
                     text.starts_with('/') == (kind == Of::price)) {
  name.copy(short_name.data(), short_name.size());
  std::size_t start = 0;
  for (std::uint8_t& end : level_ends) {
    end = static_cast<std::uint8_t>(std::min({name.find('/', start), name.size(), kMaxNameBytes}));
    start = end + 1;
  }
}

bool Handle::look_up(const shm::Segment& segment) {
  if (!is_well_formed) return false;
  const std::optional<shm::FoundQuota> found = shm::find_quota(segment, segment.hasher.name(name));
  if (found) binding.store(Binding::of(found->quota, found->plan).bits, std::memory_order_relaxed);
  return found.has_value();
}

shm::ResultCode Handle::resolve(ThreadState& thread_state, Patience& patience, std::uint32_t budget) {
  if (!is_well_formed) return shm::ResultCode::bad_name;
  return look_up(*thread_state.segment) ? shm::ResultCode::replanned : ask(thread_state, patience, budget);
}

shm::ResultCode Handle::ask(ThreadState& thread_state, Patience& patience, std::uint32_t budget) {
  shm::Header& header = *thread_state.segment->header;
  const auto is_live = [&] { return header.live_at(thread_state.clock.now().ms); };
  if (!is_live()) return shm::ResultCode::no_daemon;
  const std::uint64_t config = (thread_state.segment->identity.segment_id + header.config_version.load())
                               << 8;
  if (const std::uint64_t known = refusal.load(std::memory_order_relaxed);
      known != 0 && (known ^ config) >> 8 == 0) {
    return static_cast<shm::ResultCode>(known);
  }

  if (const Status status = Connection::claim_journal(thread_state, patience); status != Status::ok) {
    return status == Status::table_full ? shm::ResultCode::no_record : shm::ResultCode::journal_full;
  }
  const std::optional<std::uint64_t> question = thread_state.writer->ask_to_open(name, budget);
  if (!question) return shm::ResultCode::journal_full;
  const shm::Journal& journal = thread_state.writer->journal();
  for (;;) {
    const std::uint32_t seen = header.progress.load();
    const bool passed = journal.tail.load() >= *question;
    const std::uint64_t answer = journal.answer.load();
    if (answer >> 8 == (*question << 8) >> 8) {
      const auto code = static_cast<shm::ResultCode>(answer);
      if (code == shm::ResultCode::ok) return shm::ResultCode::replanned;
      if (code != shm::ResultCode::no_record)
        refusal.store(config | (answer & 0xff), std::memory_order_relaxed);
      return code;
    }
    if (passed) return shm::ResultCode::replanned;  // by a daemon that died before it answered
    if (!is_live()) return shm::ResultCode::no_daemon;
    if (!patience.await_progress(header, seen)) return shm::ResultCode::journal_full;
  }
}

}  // namespace allot::detail
