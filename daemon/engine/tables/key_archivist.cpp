#include "daemon/engine/tables/key_archivist.hpp"

namespace allot::engine {
namespace {

// A key has several reservations only if all but the last gave their units back.
bool supersedes(const shm::HoldId& id, shm::SlotState settlement, const shm::KeyMatch& known) {
  if (id == known.id) return false;
  return settlement == shm::SlotState::committed ||
         (known.state != shm::SlotState::committed && id.created_ms >= known.id.created_ms);
}

}  // namespace

void KeyArchivist::start() { build_index(0, kPlaces, {}); }

void KeyArchivist::take_up() {
  // The last daemon may have died before it said so of a chunk that will now count as free.
  segment_.header->key_chunks_freed.add(1);
  if (read_layout()) return;
  context_.report_damage("the archive of keys is broken");
  oldest_ = next_ = 0;
  ring_.clear();
  ranges_.clear();
  marks_.clear();
  start();
}

bool KeyArchivist::read_layout() {
  oldest_ = segment_.header->oldest_key.load();
  next_ = segment_.header->next_key.load();
  ranges_.resize(segment_.key_chunks.size());
  if (oldest_ > next_ || next_ > INT64_MAX) return false;
  std::vector<bool> in_use(ranges_.size());
  const auto claim = [&](std::uint32_t chunk) {
    return chunk < in_use.size() && !in_use[chunk] && (in_use[chunk] = true);
  };
  for (std::uint32_t place = 0; place < kPlaces; ++place) {
    const std::uint16_t chunk = directory_[place] = segment_.key_directory[place].load();
    if (place == 0 || chunk != directory_[place - 1]) {
      if (!claim(chunk)) return false;
      const auto is_filled = [](const auto& entry) { return entry.peek() != 0; };
      ranges_[chunk] = {
          place, 0,
          static_cast<std::uint32_t>(std::ranges::count_if(segment_.key_chunks[chunk].index, is_filled))};
    }
    ++ranges_[chunk].places;
  }
  for (std::uint64_t first = oldest_ - oldest_ % shm::kKeysPerChunk; first < next_;
       first += shm::kKeysPerChunk) {
    const shm::RingChunk& ring = segment_.ring_chunk_of(first);
    if (!claim(ring_.emplace_back(ring.chunk.load()))) return false;
    const std::uint64_t last_ms = std::min(ring.last_ended_ms.load(), context_.now.ms);
    marks_.push_back({std::min(first + shm::kKeysPerChunk, next_), 0, last_ms});
  }
  for (std::uint32_t chunk = 0; chunk < in_use.size(); ++chunk) {
    if (!in_use[chunk]) free_.push_back(chunk);
  }
  return true;
}

// A chunk of the index that cannot be split takes the rest of its entries, so not each of them needs a spare.
std::uint32_t KeyArchivist::spare_chunks_for(std::uint64_t more_keys) const {
  const std::uint64_t for_index = std::min(chunks() - ring_.size() + more_keys / (kWorthSplitting / 2),
                                           more_keys / (shm::kIndexEntries - kFull));
  return static_cast<std::uint32_t>(ring_chunks_for(more_keys) + for_index + 2);
}

void KeyArchivist::add(const shm::KeyClaim& claim, const shm::HoldId& id, shm::SlotState settlement,
                       std::uint64_t time_ms) {
  const std::uint16_t& chunk = directory_[shm::directory_place(claim.high)];
  if (ranges_[chunk].filled >= kFull) replace_index(chunk);
  shm::Shared<std::uint64_t>* place = nullptr;
  for (std::uint32_t step = 0; step < shm::kIndexEntries; ++step) {
    shm::Shared<std::uint64_t>& word =
        segment_.key_chunks[chunk].index[(claim.high + step) % shm::kIndexEntries];
    const shm::IndexEntry entry{word.peek()};
    if (!is_remembered(entry)) {
      if (place == nullptr) place = &word;
      if (entry.bits == 0) break;
    } else if (entry.hash() == claim.high) {
      const shm::EndedKey& known = segment_.ended_key(oldest_ + entry.after(oldest_));
      if (known.digest_low() != claim.low) continue;
      if (!supersedes(id, settlement, known.load())) return;
      place = &word;
      break;
    }
  }
  if (place == nullptr) return context_.report_damage("a chunk of the keys' index is full");
  if (next_ % shm::kKeysPerChunk == 0 && free_chunks() == 0)
    return context_.report_damage("more keys have ended than were let in");
  if (place->peek() == 0) ++ranges_[chunk].filled;
  place->store(shm::IndexEntry::of(claim.high, append(claim, id, settlement, time_ms)).bits);
}

// A death after this and before the index has the key leaves it in its slot, so it is added again.
std::uint64_t KeyArchivist::append(const shm::KeyClaim& claim, const shm::HoldId& id,
                                   shm::SlotState settlement, std::uint64_t time_ms) {
  constexpr std::int64_t kMarksPerRetention = 1024;
  shm::RingChunk& ring = segment_.ring_chunk_of(next_);
  if (next_ % shm::kKeysPerChunk == 0) {
    ring.chunk.store(ring_.emplace_back(take_chunk()));
    kept_for_ring_ = saturating_sub(kept_for_ring_, 1);
  }
  segment_.key_chunks[ring_.back()].keys[next_ % shm::kKeysPerChunk].store(claim, id, settlement);
  const auto mark_every_ms =
      static_cast<std::uint64_t>(context_.config->keys.retention.count() / kMarksPerRetention);
  if (!marks_.empty()) time_ms = std::max(time_ms, marks_.back().last_ms);
  if (marks_.empty() || time_ms > marks_.back().first_ms + mark_every_ms)
    marks_.push_back({.first_ms = time_ms});
  ring.last_ended_ms.put(marks_.back().last_ms = time_ms);
  segment_.header->next_key.store(marks_.back().end = ++next_);
  return next_ - 1;
}

void KeyArchivist::forget_older_than(std::uint64_t time_ms) {
  std::uint64_t oldest = oldest_;
  for (; !marks_.empty() && marks_.front().last_ms < time_ms; marks_.pop_front()) oldest = marks_.front().end;
  if (oldest == oldest_) return;
  segment_.header->oldest_key.store(oldest);
  const std::uint64_t passed =
      oldest / shm::kKeysPerChunk - std::exchange(oldest_, oldest) / shm::kKeysPerChunk;
  for (std::uint64_t count = 0; count < passed; ++count, ring_.pop_front()) free_chunk(ring_.front());
}

// By one chunk without its forgotten keys, or by two.
void KeyArchivist::replace_index(std::uint32_t chunk) {
  if (free_chunks() < kept_for_ring_ + 2) return;
  const Range range = ranges_[chunk];
  std::vector<shm::IndexEntry> entries;
  entries.reserve(shm::kIndexEntries);
  for (const shm::Shared<std::uint64_t>& word : segment_.key_chunks[chunk].index) {
    if (const shm::IndexEntry entry{word.peek()}; is_remembered(entry)) entries.push_back(entry);
  }
  const std::uint32_t lower = entries.size() > kWorthSplitting ? range.places / 2 : 0;
  if (lower != 0) build_index(range.first_place, lower, entries);
  build_index(range.first_place + lower, range.places - lower, entries);
  free_chunk(chunk);
  // All of its keys may lie in one half.
  for (const std::uint32_t place : {range.first_place, range.first_place + lower}) {
    if (lower != 0 && ranges_[directory_[place]].filled >= kFull) replace_index(directory_[place]);
  }
}

void KeyArchivist::build_index(std::uint32_t first_place, std::uint32_t places,
                               std::span<const shm::IndexEntry> entries) {
  const std::uint32_t chunk = take_chunk();
  auto& index = segment_.key_chunks[chunk].index;
  for (shm::Shared<std::uint64_t>& word : index) word.store(0);
  Range& range = ranges_[chunk] = {first_place, places};
  for (const shm::IndexEntry entry : entries) {
    if (shm::directory_place(entry.hash()) - first_place >= places) continue;
    // Bounded, since a client may be filling the chunk too.
    std::uint32_t step = 0;
    while (step < shm::kIndexEntries && index[(entry.hash() + step) % shm::kIndexEntries].peek() != 0) ++step;
    index[(entry.hash() + step) % shm::kIndexEntries].store(entry.bits);
    ++range.filled;
  }
  for (std::uint32_t place = first_place; place < first_place + places; ++place)
    segment_.key_directory[place].store(directory_[place] = static_cast<std::uint16_t>(chunk));
}

std::uint32_t KeyArchivist::take_chunk() {
  if (free_.empty()) {
    ranges_.emplace_back();
    return static_cast<std::uint32_t>(ranges_.size() - 1);
  }
  const std::uint32_t chunk = free_.back();
  free_.pop_back();
  return chunk;
}

void KeyArchivist::free_chunk(std::uint32_t chunk) {
  segment_.header->key_chunks_freed.add(1);
  free_.push_back(chunk);
}

}  // namespace allot::engine
