#include "shm/layout/key_archive.hpp"

#include "shm/layout/segment.hpp"

namespace allot::shm {
namespace {

const EndedKey* probe(const Segment& segment, const KeyClaim& key) {
  const KeyChunk& chunk = segment.index_chunk_of(key.high);
  for (std::uint32_t step = 0; step < kIndexEntries; ++step) {
    const IndexEntry entry{chunk.index[(key.high + step) % kIndexEntries].load()};
    if (entry.bits == 0) break;
    if (entry.hash() != key.high) continue;
    const std::uint64_t oldest = segment.header->oldest_key.load();
    if (entry.after(oldest) < 0) continue;
    const EndedKey& ended = segment.ended_key(oldest + entry.after(oldest));
    if (ended.digest_low() == key.low) return &ended;
  }
  return nullptr;
}

}  // namespace

KeyMatch EndedKey::load() const {
  const std::uint32_t last = words[6].load();
  const std::uint64_t created_ms = words[5].load() | std::uint64_t{last >> 3} << 32;
  return {
      {words[4].load(), words[3].load(), created_ms}, words[2].load(), 0, static_cast<SlotState>(last & 7)};
}

void EndedKey::store(const KeyClaim& claim, const HoldId& id, SlotState settlement) {
  const std::array<std::uint64_t, 7> values{
      claim.low,
      claim.low >> 32,
      claim.request,
      id.generation,
      id.slot,
      id.created_ms,
      id.created_ms >> 32 << 3 | static_cast<std::uint64_t>(settlement)};
  for (std::size_t word = 0; word < words.size(); ++word)
    words[word].store(static_cast<std::uint32_t>(values[word]));
}

// It goes round again only if the daemon has freed a chunk meanwhile.
std::optional<KeyMatch> find_ended_key(const Segment& segment, const KeyClaim& key) {
  for (;;) {
    const std::uint64_t freed = segment.header->key_chunks_freed.load();
    const auto is_sure = [&] {
      return segment.header->key_chunks_freed.load() == freed || !in_place(Safeguard::archive_recheck);
    };
    if (const EndedKey* const ended = probe(segment, key); ended == nullptr) {
      if (is_sure()) return std::nullopt;
    } else if (const KeyMatch match = ended->load(); is_sure()) {
      return match;
    }
  }
}

}  // namespace allot::shm
