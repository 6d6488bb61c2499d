#include "client/src/handle.hpp"

#include "shm/ops/quota_index.hpp"

namespace allot::detail {

Handle::Handle(std::string_view text) : name(text) {
  name.copy(short_name.data(), short_name.size());
  std::size_t start = 0;
  for (std::uint8_t& end : level_ends) {
    end = static_cast<std::uint8_t>(std::min({name.find('/', start), name.size(), kMaxNameBytes}));
    start = end + 1;
  }
}

bool Handle::look_up(const shm::Segment& segment) {
  const std::optional<shm::FoundQuota> found = shm::find_quota(segment, segment.hasher.name(name));
  if (found) binding.store(Binding::of(found->quota, found->route).bits, std::memory_order_relaxed);
  return found.has_value();
}

shm::Verdict Handle::resolve(Seat& seat, Patience& patience) {
  if (name.empty() || name.size() > shm::kMaxNameBytes) return shm::Verdict::bad_name;
  shm::Header& header = *seat.segment->header;
  if (look_up(*seat.segment)) return shm::Verdict::rerouted;
  const auto is_live = [&] { return header.live_at(seat.clock.now().ms); };
  if (!is_live()) return shm::Verdict::no_daemon;
  const std::uint64_t config = (seat.segment->identity.segment_id + header.config_version.load()) << 8;
  if (const std::uint64_t known = refusal.load(std::memory_order_relaxed);
      known != 0 && (known ^ config) >> 8 == 0) {
    return static_cast<shm::Verdict>(known);
  }

  if (const Status status = Connection::claim_lane(seat, patience); status != Status::ok) {
    return status == Status::table_full ? shm::Verdict::no_record : shm::Verdict::no_journal;
  }
  const std::optional<std::uint64_t> question = seat.journal->ask_to_open(name);
  if (!question) return shm::Verdict::no_journal;
  const shm::Lane& lane = seat.journal->lane();
  for (;;) {
    const std::uint32_t seen = header.progress.load();
    const bool passed = lane.tail.load() >= *question;
    const std::uint64_t answer = lane.answer.load();
    if (answer >> 8 == (*question << 8) >> 8) {
      const auto verdict = static_cast<shm::Verdict>(answer);
      if (verdict == shm::Verdict::ok) return shm::Verdict::rerouted;
      if (verdict != shm::Verdict::no_record)
        refusal.store(config | (answer & 0xff), std::memory_order_relaxed);
      return verdict;
    }
    if (passed) return shm::Verdict::rerouted;  // by a daemon that died before it answered
    if (!is_live()) return shm::Verdict::no_daemon;
    if (!patience.await_progress(header, seen)) return shm::Verdict::no_journal;
  }
}

}  // namespace allot::detail
